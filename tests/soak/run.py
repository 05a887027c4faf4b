"""python -m tests.soak.run --minutes 20 --seed 1"""

import argparse
import json
import shutil
import signal
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from tests.live.stage import Stage
from tests.soak.forms import SHORT, Form
from tests.soak.soak import set_up, soak


def print_counts(title, counts):
    print(f"\n{title}")
    for name, count in counts:
        print(f"{count:8}  {name}")


def print_memory(samples):
    by_process, minutes = defaultdict(dict), range(max((each.minute for each in samples), default=-1) + 1)
    for each in samples:
        by_process[each.process][each.minute] = each
    print("\nResident MiB by minute; * is a new process")
    print(f"{'':13}" + "".join(f"{minute:6} " for minute in minutes))
    for name, series in sorted(by_process.items()):
        cells, pid = [], None
        for each in map(series.get, minutes):
            cells.append(f"{each.mebibytes:6.1f}{' *'[each.pid != pid]}" if each else f"{'-':>6} ")
            pid = each.pid if each else pid
        print(f"{name:13}{''.join(cells)}")


def print_outcome(outcome):
    print_counts("Faults injected", outcome.injected.items())
    print_counts("Work done", sorted(outcome.work.items()))
    print_memory(outcome.memory)
    print(f"\n{len(outcome.changes)} changes checked, {len(outcome.gaps)} gaps, {len(outcome.violations)} violations")
    for gap in outcome.gaps:
        print(f"  not watched: {gap}")
    for violation in outcome.violations:
        print(f"  {violation.rule}: {violation.message}")


def main():
    parser = argparse.ArgumentParser(description="Run every controller under churn and faults, and check the cluster.")
    parser.add_argument("--minutes", type=float, default=20, help="0 is the short form")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unguarded", action="store_true", help="leave out the guard's webhook, so that it fails")
    parser.add_argument("--keep", action="store_true", help="keep the logs and the history even if it passes")
    parser.add_argument("--berth", help="the path of another `berth` command to test, such as a released one")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops what it has started
    stage, say = Stage(Path(tempfile.mkdtemp(prefix="berth-soak-"))), partial(print, file=sys.stderr)
    say(f"Logs are in {stage.folder}")
    try:
        set_up(stage)
        form = Form(options.minutes * 60) if options.minutes else SHORT
        form = form._replace(berth=(options.berth,)) if options.berth else form
        outcome = soak(stage, options.seed, form, not options.unguarded, say)
    finally:
        stage.close()
    print_outcome(outcome)
    failed = bool(outcome.violations or outcome.gaps)
    if failed or options.keep:
        (stage.folder / "history.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in outcome.changes))
    else:
        shutil.rmtree(stage.folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
