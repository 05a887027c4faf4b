import pytest

from tests.nodes.cluster import Cluster
from tests.nodes.csi import CsiDriver
from tests.nodes.isolation import NotIsolatedError


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, request):
    """A cluster for a whole file, with the nodes that the file names in NODES."""
    try:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    except NotIsolatedError as error:
        pytest.exit(str(error))
    request.addfinalizer(cluster.close)
    try:
        cluster.start(*request.module.NODES)
    except Exception:
        print(cluster.describe() if cluster.nodes else "The control plane did not start.")
        raise
    return cluster


@pytest.fixture(scope="module")
def driver(cluster):
    with CsiDriver(cluster) as driver:
        yield driver


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown" and (cluster := item.funcargs.get("cluster")):
        report.sections.append(("The cluster", cluster.describe()))
    return report
