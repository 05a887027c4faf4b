"""Time and peak memory to load and index 150,000 running pods on 5,000 nodes, beside `json.load` on the same file.

With --largest, those of `berth plan` on 30,000 nodes and 1,000,000 pods instead. That needs 3 GB of disk.
"""

import argparse
import gc
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.child import run_berth
from benchmarks.mixed_cluster import MixedCluster
from benchmarks.synthetic import ZONES, App, node_name, nodes, write_list

NODES, PODS, SHAPES = 5000, 150_000, 1000
LARGEST_NODES, LARGEST_PODS, LARGEST_MEMORY = 30_000, 1_000_000, 8 * 2**30


def objects(form):
    yield from nodes(NODES)
    apps = [App(number, spread=number % 4 == 0) for number in range(SHAPES)]
    for number in range(PODS):
        app, position = apps[number % SHAPES], (number + number // NODES) % NODES
        if form == "lean":
            yield app.lean_pod(number, node_name(position))
            continue
        claim = f"data-{number}" if number % 10 == 0 else None
        if claim:
            yield from app.bound_volume(claim, ZONES[position % 3])
        yield app.pod(number, node_name(position), claim)


def measure(reader, dump):
    """Runs in a process of its own, so that the peak is this reader's alone."""
    if reader == "berth":
        from berth.cli.source import Source
    if reader == "json-no-gc":
        gc.disable()
    start = time.process_time()
    if reader == "berth":
        loaded = Source([str(dump)]).read_cluster()
    else:
        with dump.open() as file:
            loaded = json.load(file)
    seconds = time.process_time() - start
    assert loaded
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def medians(dump, runs):
    """The readers take turns, so that a slow spell of the machine falls on all of them."""
    results = {reader: [] for reader in ("berth", "json", "json-no-gc")}
    for reader in list(results) * runs:
        command = [sys.executable, "-m", "benchmarks.loading", "--measure", reader, str(dump)]
        results[reader].append(map(float, subprocess.check_output(command).split()))
    return {reader: list(map(statistics.median, zip(*found, strict=True))) for reader, found in results.items()}


def write_largest(dump):
    write_list(dump, MixedCluster(LARGEST_NODES, seed=1, pod_count=LARGEST_PODS).objects())


def largest():
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as writer:  # a child's peak starts from its parent's
            writer.submit(write_largest, dump := Path(folder, "dump.json")).result()
        print(f"{LARGEST_NODES:,} nodes and {LARGEST_PODS:,} pods, {dump.stat().st_size / 2**20:,.0f} MiB", flush=True)
        start = time.monotonic()
        used = run_berth(["plan", "-f", dump], cpu_cap=3600, memory_cap=LARGEST_MEMORY)
    if used.status not in (0, 1):
        sys.exit(f"berth plan ended with status {used.status}:\n{used.last_words}")
    print(f"  berth plan: {used.cpu_seconds:.0f} CPU-s, {time.monotonic() - start:.0f} s, {used.peak_mib:,.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--largest", action="store_true", help="Plan the largest cluster, with 8 GiB of address space.")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], Path(arguments.measure[1]))
        return
    if arguments.largest:
        largest()
        return
    with tempfile.TemporaryDirectory() as folder:
        for form in ("full", "lean"):
            write_list(dump := Path(folder, "dump.json"), objects(form))
            print(f"{form} pods, {dump.stat().st_size / 2**20:.0f} MiB")
            for reader, (seconds, peak) in medians(dump, arguments.runs).items():
                print(f"  {reader:12}{seconds:6.2f} s {peak:6.0f} MiB")


if __name__ == "__main__":
    main()
