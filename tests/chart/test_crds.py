from berth.cli.crds import crds
from tests.chart.helm import CHART


def test_the_crds_are_current(capsysbinary):
    crds()
    assert (CHART / "crds" / "berth.yaml").read_bytes() == capsysbinary.readouterr().out, "run `make crds`"
