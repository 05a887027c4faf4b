import pytest

from tests.chart.helm import Helm, everything


@pytest.fixture(scope="session")
def helm(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="session")
def full(helm):
    return helm.render(everything())
