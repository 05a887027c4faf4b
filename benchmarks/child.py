"""Runs the real command line in a child process, and reads what it used from the kernel."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    status: int  # negative if it was ended by a signal, as it is when its time is up
    cpu_seconds: float
    peak_mib: float
    last_words: str  # the end of both of its outputs
    wall_seconds: float


def run_berth(arguments, cpu_cap, stdin=os.devnull, memory_cap=resource.RLIM_INFINITY, source_folder=None):
    """A child's peak starts from its parent's, so the caller must stay small. `source_folder` holds another version."""
    environment = (
        os.environ | {"KUBECONFIG": os.devnull} | ({"PYTHONPATH": str(source_folder)} if source_folder else {})
    )
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile the source
    started = time.monotonic()

    def set_caps():
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_cap, cpu_cap))
        resource.setrlimit(resource.RLIMIT_AS, (memory_cap, memory_cap))

    with tempfile.TemporaryFile() as output, Path(stdin).open("rb") as source:
        child = subprocess.Popen(
            [sys.executable, "-m", "berth", *map(str, arguments)],
            stdin=source,
            stdout=output,
            stderr=output,
            env=environment,
            preexec_fn=set_caps,
        )
        _, ending, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(max(output.tell() - 8192, 0))
        last_words = output.read().decode(errors="replace")
        cpu_seconds, wall_seconds = used.ru_utime + used.ru_stime, time.monotonic() - started
        return Usage(child.returncode, cpu_seconds, used.ru_maxrss / 1024, last_words, wall_seconds)
