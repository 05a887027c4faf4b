"""Samples the resident memory of each replica's processes."""

import asyncio
import contextlib
import itertools
import time
from typing import NamedTuple

import psutil


class Sample(NamedTuple):
    minute: int
    process: str
    pid: int
    mebibytes: float


async def sample_each_minute(replicas, samples):
    started = time.monotonic()
    for minute in itertools.count():
        await asyncio.sleep(started + minute * 60 - time.monotonic())
        for replica in replicas:
            for name, process in replica.processes().items():
                with contextlib.suppress(psutil.NoSuchProcess):
                    resident = process.memory_info().rss / 2**20
                    samples.append(Sample(minute, f"{name} {replica.name}", process.pid, resident))
