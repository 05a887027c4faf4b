"""What Ctrl-C needs besides KeyboardInterrupt, to stop a command without a traceback or half a result."""

import _thread
import os
import signal
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_GRACE_SECONDS = 1.0
_writing = threading.Lock()


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """Ends the process soon after Ctrl-C even inside compiled code, such as the solver, where Python cannot raise.

    That skips all cleaning up, so it is only for a command that changes nothing.
    """
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    ended = threading.Event()

    def watch() -> None:
        with signals:
            while numbers := signals.recv(64):
                if signal.SIGINT in numbers and not ended.wait(_GRACE_SECONDS):
                    with _writing:
                        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(wakeup.fileno())
    try:
        yield
    finally:
        ended.set()
        signal.set_wakeup_fd(earlier)
        wakeup.close()


def was_interrupted(error: BaseException | None) -> bool:
    """Whether Ctrl-C led to the error. A compiled module that is being imported turns it into an ImportError."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
    """The `sys.unraisablehook`. Python drops a KeyboardInterrupt that comes during a weak reference's callback."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(dropped)


@contextmanager
def whole_output() -> Iterator[None]:
    """If the output is a file, Ctrl-C takes back what the block wrote. Half a YAML List would pass for all of it."""
    sys.stdout.flush()
    size = _size_of_output()
    with _writing:
        try:
            yield
            sys.stdout.flush()
        except KeyboardInterrupt:
            if size is not None:
                sys.stdout.flush()
                os.ftruncate(sys.stdout.fileno(), size)
                os.lseek(sys.stdout.fileno(), size, os.SEEK_SET)
            raise


def _size_of_output() -> int | None:
    try:
        status = os.fstat(sys.stdout.fileno())
    except OSError:  # it has no descriptor
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
