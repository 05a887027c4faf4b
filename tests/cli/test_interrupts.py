"""Ctrl-C ends a command with status 130, no traceback and no half-written file. Long work shows progress."""

import os
import queue
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from berth.cli.interrupts import interrupt_again, was_interrupted
from berth.report.progress_line import ProgressLine
from tests import builders as make
from tests.fleet import hubs

CLUSTER = [make.node("a"), make.node("b"), make.pod("p"), make.workload("Deployment", "web")]
COMMANDS = [
    "plan",
    "plan --scale-down",
    "explain p",
    "doctor",
    "what-if --lose node=a",
    "capacity deploy/web",
    "check --without node/b",
    "cost",
    "limits",
    "limits --render",
    "snapshot",
    "drain a --dry-run",
    "upgrade plan",
    "place",
]
# A market split problem, which branching does not finish. HiGHS prints its log from inside the solve.
ENDLESS_SOLVE = """
import highspy, numpy as np, berth.autoscaler.plan

def solve(*_, **__):
    highs, columns = highspy.Highs(), np.arange(90, dtype=np.int32)
    highs.addVars(90, np.zeros(90), np.ones(90))
    highs.changeColsIntegrality(90, columns, np.ones(90, dtype=np.uint8))
    for row in np.random.default_rng(0).integers(0, 100, (10, 90)).astype(float):
        highs.addRow(row.sum() // 2, row.sum() // 2, 90, columns, row)
    highs.run()

berth.autoscaler.plan.make_plan = solve
"""


def start(line, before="", **streams):
    program = f"{before}\nfrom berth.__main__ import main\nmain()"
    environment = os.environ | {"KUBECONFIG": os.devnull}
    command = [sys.executable, "-c", program, *line.split()]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, **{"stdout": subprocess.PIPE} | streams)


def ending(process):
    try:
        return process.communicate(timeout=120)[1], process.returncode
    finally:
        process.kill()


@pytest.fixture
def dump(tmp_path):
    (path := tmp_path / "dump.json").write_text(make.as_list(*CLUSTER))
    return path


def test_during_a_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "dump.json")
    process = start(f"snapshot -f {pipe}")
    with pipe.open("w"):  # this returns once Berth has opened it
        process.send_signal(signal.SIGINT)
    error, status = ending(process)
    assert (status, b"Traceback" in error) == (130, False)


def test_inside_the_solver(dump):
    process = start(f"plan -f {dump}", ENDLESS_SOLVE)
    assert any(b"Solving MIP" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    error, status = ending(process)
    assert (status, b"Traceback" in error) == (130, False)


def test_while_the_program_is_imported():
    interrupt = "import sys, signal; sys.addaudithook(lambda _, a: a and a[0] == 'typer' and signal.raise_signal(2))"
    assert ending(start("--help", interrupt)) == (b"", 130)


def test_half_a_snapshot_is_taken_back_and_what_the_file_held_stays(dump, tmp_path):
    interrupt = """
import signal, berth.report.snapshot
berth.report.snapshot.scrubbed = lambda found: signal.raise_signal(2) if found["kind"] == "Pod" else found
"""
    (output := tmp_path / "out.yaml").write_text("# earlier\n")
    with output.open("a") as stream:
        assert ending(start(f"snapshot -o yaml -f {dump}", interrupt, stdout=stream))[1] == 130
    assert output.read_text() == "# earlier\n"


def test_what_another_program_appended_meanwhile_stays(dump, tmp_path):
    (output := tmp_path / "shared.log").write_text("# earlier\n")
    interrupt = f"""
import signal, berth.report.snapshot

def append_and_interrupt(_):
    with open({str(output)!r}, "a") as log:
        log.write("# meanwhile")
    signal.raise_signal(2)

berth.report.snapshot.scrubbed = append_and_interrupt
"""
    with output.open("a") as stream:
        assert ending(start(f"snapshot -o yaml -f {dump}", interrupt, stdout=stream))[1] == 130
    assert output.read_text().startswith("# earlier\n")
    assert "# meanwhile" in output.read_text()


def test_an_import_that_was_interrupted_is_no_bug():
    error = ImportError("initialization failed")
    assert not was_interrupted(error)
    error.__cause__ = KeyboardInterrupt()
    assert was_interrupted(error)


def test_a_dropped_interrupt_is_repeated_by_a_thread_that_the_process_does_not_wait_for(monkeypatch):
    threads = queue.SimpleQueue()
    monkeypatch.setattr("_thread.interrupt_main", lambda: threads.put(threading.current_thread()))
    interrupt_again(SimpleNamespace(exc_type=KeyboardInterrupt))
    assert threads.get(timeout=60).daemon


@pytest.mark.parametrize("line", COMMANDS)
def test_every_command_reports_progress_and_stops_there(berth, monkeypatch, tmp_path, line):
    (path := tmp_path / "dump.json").write_text(make.as_list(*CLUSTER, *([hubs.policy()] if line == "place" else [])))
    tasks = []
    monkeypatch.setattr(ProgressLine, "__call__", lambda _, task, *counts: tasks.append(task))
    assert berth(f"{line} -f {path}").status in (0, 1)
    assert f"Reading {path}" in tasks
    assert not tasks[-1].startswith("Reading")

    monkeypatch.setattr(ProgressLine, "__call__", lambda _, task, *counts: task == tasks[-1] and signal.raise_signal(2))
    assert berth(f"{line} -f {path}").status == 130


def test_a_step_that_reports_nothing_still_shows_progress(monkeypatch):
    shown, lines = threading.Event(), []
    monkeypatch.setattr("berth.report.progress_line._TICK_SECONDS", 0.001)
    monkeypatch.setattr("time.monotonic", lambda: 0)
    monkeypatch.setattr("sys.stderr.write", lambda text: (lines.append(text), shown.set()))
    with ProgressLine() as progress:
        progress("Solving")
        monkeypatch.setattr("time.monotonic", lambda: 7)
        assert shown.wait(60)
    assert lines == ["Solving (7 s)\n"]
