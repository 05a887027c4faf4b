import pytest

ON_A_SANDBOX = ("soak", "oracle", "live")


def pytest_collection_modifyitems(items):
    """The long files start first, so that short ones keep every worker busy to the end."""
    items.sort(key=lambda item: item.path.parent.name not in ON_A_SANDBOX)


@pytest.fixture(autouse=True, scope="session")
def thrifty_go_programs():
    """Several control planes share the cores, so each trades memory for CPU."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"GOGC": "600", "GOMEMLIMIT": "1GiB", "GOMAXPROCS": "1"}.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_real_cluster(tmp_path_factory):
    """No test, and no program that a test starts, may find the user's own cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield
