from berth.upgrade.settings import Safeguards
from berth.upgrade.waits import describe_waits
from tests.upgrade.runs import Run
from tests.upgrade.scenes import app, nodes


def waits(run, now):
    run.tick(now)
    return list(describe_waits(run.rollout.context, now))


def test_a_replacement_is_named_once_it_is_a_minute_late():
    run = Run(nodes("a", "spare"), app("web", "a", "a"), only=frozenset("a"))
    run.tick()
    run.remove(run.tick()[0].pod.key)
    assert waits(run, 59) == []
    (said,) = waits(run, 60)
    assert said.startswith("Waiting: ReplicaSet/default/web has 1 of the 2 ready pods")
    assert waits(run, 120) == [said]


def test_the_canaries_soak_is_announced_with_its_end():
    run = Run(nodes("a", "b"), safeguards=Safeguards(canaries=1, soak=600))
    run.tick()
    run.finish("a")
    assert waits(run, 1) == ["The canaries are updated. No node starts before 00:10:00 UTC."]
