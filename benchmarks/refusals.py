"""CPU time and peak memory to refuse input just past each stated limit, and far past it, under a memory cap."""

import argparse
import re
import signal
import tempfile
from pathlib import Path

from benchmarks.child import run_berth
from benchmarks.oversized import LIMITS

OUT_OF_MEMORY = "Error: out of memory"


def cell(limit, size, arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = limit.write(Path(folder), size)
        stdin = command.pop() if command[-2] == "-" else "/dev/null"
        used = run_berth(command, arguments.timeout, stdin, arguments.cap * 2**20)
    figures, said = f"{used.cpu_seconds:.1f} s, {used.peak_mib:,.0f} MiB", " ".join(used.last_words.split())
    if used.status in (1, 2) and limit.words in said:
        return figures
    if used.status == 2 and OUT_OF_MEMORY in said:
        return f"{figures}, out of memory"
    if used.status == -signal.SIGKILL:
        return f"{figures} when stopped"
    raise SystemExit(f"{limit.name} at {size:,} exited {used.status} after {figures}:\n{used.last_words}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=2048, help="on the address space, in MiB")
    parser.add_argument("--only", default="", help="a regular expression for the limits' names")
    parser.add_argument("--timeout", type=int, default=600, help="in CPU-seconds, for each run")
    arguments = parser.parse_args()
    print("| Limit | Just past it | Ten times it |\n|---|---|---|")
    for limit in (each for each in LIMITS if re.search(arguments.only, each.name)):
        cells = (cell(limit, size, arguments) for size in (limit.most + 1, limit.most * 10))
        print(f"| {limit.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
