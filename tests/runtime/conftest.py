import pytest

from tests.runtime.logins import login_server


@pytest.fixture
def server(tmp_path_factory):
    with login_server(tmp_path_factory.mktemp("server")) as running:
        yield running
