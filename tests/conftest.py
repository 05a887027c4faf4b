import pytest


@pytest.fixture(autouse=True, scope="session")
def no_real_cluster(tmp_path_factory):
    """No test, and no program that a test starts, may find the user's own cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        yield
