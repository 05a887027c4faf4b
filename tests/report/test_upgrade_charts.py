import pytest

from berth.report.html.axes import time_axis
from berth.report.html.upgrade_charts import progress, timeline
from berth.upgrade.result import Step, StrategyResult


def outcome(*times):
    steps = [Step(f"n{number}", "pool", *each) for number, each in enumerate(times)]
    return StrategyResult("fastest", max(step.end for step in steps), 0, [], steps, [], [], [], "fastest")


def test_the_curve_rises_when_a_node_is_back():
    (curve,) = progress([outcome((0, 10, 60), (60, 70, 120))], nodes=4).curves
    assert (curve.path, curve.x, curve.y) == ("M0 100H50V75H100V50", 100, 50)


def test_nodes_share_a_lane_unless_they_overlap():
    (band,) = timeline(outcome((0, 10, 60), (30, 40, 90), (60, 70, 120)), ["pool"]).bands
    assert [[step.node for step in lane] for lane in band.lanes] == [["n0", "n2"], ["n1"]]


def test_too_many_bars_become_the_number_of_nodes_out():
    idle, band = timeline(outcome(*[(0, 30, 60)] * 40, *[(60, 60, 120)] * 20), ["idle", "pool"]).bands
    assert (band.at_once, band.lanes) == (40, [])
    assert band.out == "M0 100H0V0H50V50H100V100Z"
    assert band.draining == "M0 100H0V0H25V100H100V100Z"
    assert (idle.nodes, idle.out) == (0, "")


@pytest.mark.parametrize("seconds", [0, 0.5, 59, 1650, 86400, 4e9])
def test_a_time_axis_holds_the_run_in_a_few_ticks(seconds):
    axis = time_axis(seconds)
    assert axis.end >= seconds
    assert 2 <= len(axis.ticks) <= 9
