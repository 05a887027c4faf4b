"""berth sandbox"""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from berth.cli.options import duration, written
from berth.errors import InputError

sandbox = typer.Typer(
    no_args_is_help=True,
    help="Run a real Kubernetes control plane on loopback, with simulated nodes.\n\nExample: berth sandbox up",
)

Folder = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        help="The folder for the sandbox's data and logs. Defaults to ~/.local/state/berth-sandbox.",
    ),
]


@sandbox.command()
def up(
    files: Annotated[
        list[str] | None,
        typer.Option("-f", "--filename", metavar="FILE|DIR|-", help="Objects to create in the sandbox. Repeatable."),
    ] = None,
    folder: Folder = None,
    no_scheduler: Annotated[bool, typer.Option("--no-scheduler", help="Do not start kube-scheduler.")] = False,
    pod_start: Annotated[float, duration("How long a pod takes to be Ready once its volumes are attached.")] = written(
        "1s"
    ),
    pod_stop: Annotated[float, duration("How long a deleted pod takes to terminate.")] = written("1s"),
    driver_delay: Annotated[float, duration("How long a node's CSI driver takes to register.")] = written("10s"),
    detach_delay: Annotated[float, duration("How long a volume takes to detach.")] = written("1s"),
    machine_delay: Annotated[float, duration("How long a new Machine takes to get a node.")] = written("5s"),
) -> None:
    """Start a sandbox, and print the path of its kubeconfig. Exits 1 if its API server refused some objects.

    Example: sandbox=$(berth sandbox up -f cluster.json) && berth plan --kubeconfig "$sandbox"
    """
    folder = _prepare(folder)
    from berth.report.text import print_warnings
    from berth.sandbox.load import read_manifests
    from berth.sandbox.settings import Delays
    from berth.sandbox.up import start_sandbox

    manifests, warnings = read_manifests(files or ())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-started sandbox is removed
    print("Starting the control plane.", file=sys.stderr)
    started = start_sandbox(
        folder, manifests, Delays(pod_start, pod_stop, driver_delay, detach_delay, machine_delay), not no_scheduler
    )
    print_warnings(warnings + started.warnings + started.refused)
    print(started.plane.kubeconfig)
    raise typer.Exit(1 if started.refused else 0)


@sandbox.command()
def down(folder: Folder = None) -> None:
    """Stop the sandbox and delete its folder.

    Example: berth sandbox down
    """
    folder = _prepare(folder)
    from berth.sandbox.control_plane import remove_sandbox

    print("The sandbox is gone." if remove_sandbox(folder) else f"There is no sandbox in {folder}.", file=sys.stderr)


def _prepare(folder: Path | None) -> Path:
    if not all(map(find_spec, ("cryptography", "psutil", "rattler"))):
        raise InputError("The sandbox needs Berth's sandbox extra. In a checkout: pip install '.[sandbox]'")
    return folder or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "berth-sandbox")
