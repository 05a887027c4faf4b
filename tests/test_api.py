from datetime import timedelta

import pytest

import berth
from tests.builders import EXAMPLES


def test_a_snapshot_answers_the_same_however_often_it_is_asked():
    snapshot = berth.load(EXAMPLES / "attach-limits")
    before = berth.explain(snapshot, "default/db-100")
    plan = berth.plan(snapshot)
    assert (len(plan.placements), [(each.group, each.count) for each in plan.scale_up]) == (70, [("general", 2)])
    berth.plan_upgrade(snapshot)
    assert (berth.plan(snapshot), berth.explain(snapshot, "default/db-100")) == (plan, before)
    assert len(berth.plan(snapshot, scale_up=False).placements) == 25


def test_an_upgrade_takes_its_times_and_caps():
    snapshot = berth.load(EXAMPLES / "upgrade.yaml")
    (outcome,) = berth.plan_upgrade(snapshot, max_unavailable=1, node_time=timedelta(hours=1)).profiles
    assert {step.end - step.drained for step in outcome.steps} == {3600}


@pytest.mark.parametrize("options", [{"profiles": ["slowest"]}, {"max_unavailable": "many"}, {"pools": ["none"]}])
def test_bad_input_raises_berths_own_error(options):
    with pytest.raises(berth.InputError):
        berth.plan_upgrade(berth.load(EXAMPLES / "upgrade.yaml"), **options)


def test_every_exported_name_is_there():
    assert [name for name in berth.__all__ if not hasattr(berth, name)] == []
