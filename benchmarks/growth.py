"""CPU time and peak memory of each offline command at 500 nodes with 15,000 pods, and at ten times that."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.child import run_berth
from benchmarks.fleet import hub
from benchmarks.mixed_cluster import MixedCluster
from benchmarks.synthetic import write_list

SIZES = (500, 5000)
COMMANDS = (
    "explain team-3/app-43-0",
    "plan",
    "plan -o html",
    "plan --scale-down",
    "doctor",
    "doctor -o html",
    "limits",
    "limits --render",
    "snapshot",
    "place",
    "place -o html",
    "upgrade plan --profile fastest",
    "upgrade plan --profile fastest -o html",
)


def write_inputs(folder, node_count, seed):
    """The hub has a member for every five nodes, and a workload of five instances for each node."""
    write_list(folder / f"cluster-{node_count}.json", MixedCluster(node_count, seed).objects())
    write_list(folder / f"hub-{node_count}.json", hub(node_count // 5, seed, workloads=node_count))


def measure(command, folder, node_count, timeout):
    dump = folder / f"{'hub' if command.startswith('place') else 'cluster'}-{node_count}.json"
    used = run_berth([*command.split(), "-f", dump], timeout)
    if used.status > 1:
        raise SystemExit(f"berth {command} exited {used.status}:\n{used.last_words}")
    return used


def row(command, small, large):
    cells = [
        f"{each.cpu_seconds:.1f} s, {each.peak_mib:,.0f} MiB{' when stopped' if each.status < 0 else ''}"
        for each in (small, large)
    ]
    ratios = f"{large.cpu_seconds / small.cpu_seconds:.1f} | {large.peak_mib / small.peak_mib:.1f}"
    return f"| `{command}` | {' | '.join(cells)} | {'- | -' if min(small.status, large.status) < 0 else ratios} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--command", action="append", help="without -f; defaults to all")
    parser.add_argument("--keep", type=Path, help="a folder for the dumps, which later runs use again")
    parser.add_argument("--timeout", type=int, default=3600, help="in CPU-seconds, for each run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := (arguments.keep or Path(name)) / f"seed-{arguments.seed}").mkdir(parents=True, exist_ok=True)
        for size in SIZES:
            if not (folder / f"hub-{size}.json").exists():
                write_inputs(folder, size, arguments.seed)
        print("| Command | 500 nodes | 5,000 nodes | Time ratio | Memory ratio |\n|---|---|---|---|---|")
        for command in arguments.command or COMMANDS:
            print(row(command, *(measure(command, folder, size, arguments.timeout) for size in SIZES)), flush=True)


if __name__ == "__main__":
    main()
