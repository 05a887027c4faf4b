import pytest

from berth.sandbox.binaries import unavailable_because
from tests.live.stage import Stage


def staged(folder):
    if reason := unavailable_because():
        pytest.skip(reason)
    stage = Stage(folder)
    yield stage
    stage.close()


@pytest.fixture
def stage(tmp_path):
    """Call `stage.up` to start its sandbox."""
    yield from staged(tmp_path)


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    yield from staged(tmp_path_factory.mktemp("stage"))
