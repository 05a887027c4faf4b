"""What Ctrl-C needs besides KeyboardInterrupt, to stop a command without a traceback or half a result."""

import _thread
import io
import os
import signal
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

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
        timer = threading.Timer(0.01, _thread.interrupt_main)
        timer.daemon = True  # or a process that is ending would wait for it, and be interrupted while it waits
        timer.start()
    else:
        sys.__unraisablehook__(dropped)


class _CountedFile(io.FileIO):
    written = 0

    def write(self, data: "ReadableBuffer", /) -> int:
        self.written += memoryview(data).nbytes  # first, since Ctrl-C is raised as the write returns
        return super().write(data)


@contextmanager
def whole_output() -> Iterator[None]:
    """If the output is a file, Ctrl-C or a failed write takes back what the block wrote.

    Half a YAML List would pass for all of it. A file that something else has added to meanwhile, such as a shared log,
    is left as it is.
    """
    sys.stdout.flush()
    with _writing:
        if (size := _size_of_output()) is None:
            yield
            sys.stdout.flush()
            return
        file = _CountedFile(descriptor := sys.stdout.fileno(), "w", closefd=False)
        try:
            with (
                io.TextIOWrapper(io.BufferedWriter(file), sys.stdout.encoding, sys.stdout.errors) as stream,
                redirect_stdout(stream),
            ):
                yield
        except (KeyboardInterrupt, OSError):
            if size < os.fstat(descriptor).st_size <= size + file.written:
                os.ftruncate(descriptor, size)
                os.lseek(descriptor, size, os.SEEK_SET)
            raise


def _size_of_output() -> int | None:
    try:
        status = os.fstat(sys.stdout.fileno())
    except OSError:  # it has no descriptor
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
