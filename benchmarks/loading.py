"""Time and peak memory to load and index 150,000 running pods on 5,000 nodes, beside `json.load` on the same file."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic import ZONES, App, node_name, nodes, write_list

NODES, PODS, SHAPES = 5000, 150_000, 1000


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
        from berth.cli.source import read_cluster
        from berth.progress import silent
    start = time.process_time()
    if reader == "berth":
        loaded = read_cluster([str(dump)], silent)
    else:
        with dump.open() as file:
            loaded = json.load(file)
    seconds = time.process_time() - start
    assert loaded
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def medians(reader, dump, runs):
    command = [sys.executable, "-m", "benchmarks.loading", "--measure", reader, str(dump)]
    results = [map(float, subprocess.check_output(command).split()) for _ in range(runs)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], Path(arguments.measure[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        for form in ("full", "lean"):
            write_list(dump := Path(folder, "dump.json"), objects(form))
            (ours, our_peak), (theirs, their_peak) = (medians(each, dump, arguments.runs) for each in ("berth", "json"))
            print(
                f"{form} pods, {dump.stat().st_size / 2**20:.0f} MiB: Berth {ours:.2f} s and {our_peak:.0f} MiB; "
                f"json.load {theirs:.2f} s and {their_peak:.0f} MiB; {ours / theirs:.2f} times the time"
            )


if __name__ == "__main__":
    main()
