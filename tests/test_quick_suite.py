"""A test that is not marked `live` cannot start or download a control plane, Helm or a browser."""

import subprocess
import sys

import pytest

from tests.chart.helm import Helm
from tests.report.browser import chromium_tab


def test_a_child_process_cannot_start_a_sandbox(tmp_path):
    command = [sys.executable, "-m", "berth", "sandbox", "up", "--dir", tmp_path / "sandbox"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "not-marked-live" in result.stderr) == (2, True)


def test_helm_is_neither_fetched_nor_run(tmp_path):
    with pytest.raises(FileNotFoundError, match="not-marked-live"):
        Helm(tmp_path).render({})


def test_starting_a_browser_fails_the_test(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="starts chromium"), chromium_tab(tmp_path / "chromium", tmp_path):
        pass
