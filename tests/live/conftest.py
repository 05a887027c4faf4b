import os

import pytest

from berth.sandbox.binaries import unavailable_because
from tests.live.stage import Stage


def require_sandbox():
    """Skips the test on a platform that has no control plane, except in CI, where it fails."""
    if reason := unavailable_because():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def staged(folder):
    require_sandbox()
    stage = Stage(folder)
    yield stage
    stage.close()


@pytest.fixture
def stage(tmp_path):
    """A stage for one test that changes the whole cluster. Call `up` to start its sandbox."""
    yield from staged(tmp_path)


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    """A stage for a whole file. Its tests use objects of their own, or call `clear` when they end."""
    yield from staged(tmp_path_factory.mktemp("stage"))
