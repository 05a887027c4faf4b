"""CPU time, wall time and peak memory of each offline command at 500 nodes with 15,000 pods, and at ten times that."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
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
    "upgrade plan",
)
ONLY_SMALL = ("upgrade plan",)


def write_inputs(folder, node_count, seed):
    """The hub has a member for every five nodes, and a workload of five instances for each node."""
    write_list(folder / f"cluster-{node_count}.json", MixedCluster(node_count, seed).objects())
    write_list(folder / f"hub-{node_count}.json", hub(node_count // 5, seed, workloads=node_count))


def check_out(commit, folder):
    """The source of that commit, compiled, as the installed one is."""
    archive = subprocess.run(["git", "archive", commit, "src"], check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "src"], check=True)
    return folder / "src"


def measure(command, folder, node_count, timeout, source_folder=None):
    dump = folder / f"{'hub' if command.startswith('place') else 'cluster'}-{node_count}.json"
    used = run_berth([*command.split(), "-f", dump], timeout, source_folder=source_folder)
    if used.status > 1:
        raise SystemExit(f"berth {command} exited {used.status}:\n{used.last_words}")
    return used


def medians(count, *programs):
    """Runs the programs in turn, so that a slow spell of the machine hits all, and gives each one's median run."""
    rounds = [[program() for program in programs] for _ in range(count)]
    return [sorted(runs, key=lambda used: used.cpu_seconds)[count // 2] for runs in zip(*rounds, strict=True)]


def cell(used):
    stopped = " when stopped" if used.status < 0 else ""
    return f"{used.cpu_seconds:.1f} s ({used.wall_seconds:.1f}), {used.peak_mib:,.0f} MiB{stopped}"


def ratio(first, second):
    return "-" if min(first.status, second.status) < 0 else f"{first.cpu_seconds / second.cpu_seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--command", action="append", help="without -f; defaults to all")
    parser.add_argument("--against", metavar="COMMIT", help="also run this commit, after each run")
    parser.add_argument("--runs", type=int, default=1, help="show the median of this many")
    parser.add_argument("--keep", type=Path, help="a folder for the dumps, which later runs use again")
    parser.add_argument("--timeout", type=int, default=3600, help="in CPU-seconds, for each run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := (arguments.keep or Path(name)) / f"seed-{arguments.seed}").mkdir(parents=True, exist_ok=True)
        for size in SIZES:
            if not (folder / f"hub-{size}.json").exists():
                write_inputs(folder, size, arguments.seed)
        other = arguments.against and check_out(arguments.against, Path(name))
        subprocess.run([sys.executable, "-m", "compileall", "-q", "src"], check=True)
        heads = ["Command", "Nodes", "CPU (wall), memory", "Growth"]
        heads += [arguments.against, "Times as fast"] if other else []
        print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
        for command in arguments.command or COMMANDS:
            runs = []
            for size in SIZES[:1] if command in ONLY_SMALL else SIZES:
                run = partial(measure, command, folder, size, arguments.timeout)
                used, *theirs = medians(arguments.runs, run, *[partial(run, other)] if other else [])
                runs.append(used)
                cells = [f"`{command}`", f"{size:,}", cell(used), ratio(used, runs[0]) if runs[1:] else ""]
                if theirs:
                    cells += [cell(theirs[0]), ratio(theirs[0], used)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
