"""Keeps every test from the user's own cluster, and those of `make test` from a control plane, Helm and Chromium."""

import os
import signal
import sys
from pathlib import Path

import pytest

LIVE_FOLDER = Path(__file__).with_name("live")
LIVE_PROGRAMS = {
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "helm",
    "chromium",
    "firefox-esr",
}
SLOWEST_FOLDERS = ("upgrade", "soak", "oracle")
NOT_LIVE = "/this-test-is-not-marked-live"


def pytest_configure():
    sys.addaudithook(refuse_live_programs)
    # A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def refuse_live_programs(event, arguments):
    if event == "subprocess.Popen" and os.environ.get("KUBEBUILDER_ASSETS") == NOT_LIVE:
        for name in LIVE_PROGRAMS & {Path(os.fsdecode(word)).name for word in arguments[1]}:
            pytest.fail(f"A test that starts {name} belongs in tests/live, or needs the marker `live`.")


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Keeps the files of `--exec` commands out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
        yield folder


def pytest_itemcollected(item):
    if item.path.is_relative_to(LIVE_FOLDER):
        item.add_marker("live")


def pytest_collection_modifyitems(items):
    """Starts the slowest files first, so that short ones keep every worker busy to the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOWEST_FOLDERS)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Sets the environment for a test, for its fixtures of every scope, and for the programs that they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", "/no-kubeconfig")
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        patch.setattr(sys, "unraisablehook", sys.unraisablehook)  # Berth's main() replaces pytest's
        # Dependencies are installed uncompiled, so without a cache each child process would compile them again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        if item.get_closest_marker("live"):
            # Several control planes share the cores, so each trades memory for CPU.
            for name, value in {"GOGC": "600", "GOMEMLIMIT": "1GiB", "GOMAXPROCS": "1"}.items():
                patch.setenv(name, value)
        else:
            # With these set, nothing is downloaded, and not even a child process can start a sandbox.
            for name in ("KUBEBUILDER_ASSETS", "BERTH_HELM"):
                patch.setenv(name, NOT_LIVE)
        return (yield)
