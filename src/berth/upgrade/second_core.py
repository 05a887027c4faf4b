"""Shares simulations between this process and one child, which sees the cluster as it is when it is forked."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from berth.progress import Progress

T = TypeVar("T")
Job = Callable[[Progress], T]


def has_second_core() -> bool:
    """Only on Linux, since other systems' libraries are not safe to use after a fork."""
    return sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1


def run_on_two_cores(jobs: Sequence[Job[T]], progress: Progress) -> list[T]:
    """The jobs' results, in order. No job may depend on another, and the child's must need no lock of a thread's."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(jobs[1::2], receiver, sender, os.getpid()), daemon=True)
    try:
        with suppress(OSError):  # without a child, the pipe is simply found empty
            child.start()
        sender.close()
        own = [job(progress) for job in jobs[0::2]]
        progress("Waiting for the simulations on the second core", 0, None)
        try:
            theirs = receiver.recv()
        except (EOFError, OSError):  # it was killed, or met an error, which then shows here as it does on one core
            theirs = [job(progress) for job in jobs[1::2]]
    finally:
        receiver.close()
        if child.pid:
            child.kill()
            child.join()
    return [(theirs if index % 2 else own)[index // 2] for index in range(len(jobs))]


def _work(jobs: Sequence[Job[T]], receiver: Connection, sender: Connection, parent: int) -> None:
    def stop_if_orphaned(task: str, done: int, total: int | None) -> None:
        if os.getppid() != parent:
            raise BrokenPipeError

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    receiver.close()
    with suppress(Exception):
        sender.send([job(stop_if_orphaned) for job in jobs])
