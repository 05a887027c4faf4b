"""The entry point of a controller process that the supervisor starts."""

import os
import signal
import sys
import threading

import msgspec

from berth.config.run import RunSettings
from berth.errors import BerthError
from berth.runtime.runner import run_controller


def _stop_with_supervisor() -> None:
    """Stops this process when the supervisor dies. Standard input closes then, even after kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        run_controller(sys.argv[1], msgspec.json.decode(sys.argv[2], type=RunSettings))
    except BerthError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
