"""Started-first workloads in random rollouts, with kills, aborts, uncordons and releases that fail or go unanswered."""

import random
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from berth.cluster.pdb_status import is_healthy
from berth.cluster.released_pods import release_of
from berth.disruption.policy import EvictionPolicy
from berth.disruption.start_first_rules import StartFirstFor
from berth.kube.objects.node import CORDON, Node
from berth.kube.objects.pod import Pod
from berth.progress import silent
from berth.upgrade import events
from berth.upgrade.context import RolloutContext
from berth.upgrade.instructions import StartReplacement, Update
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.simulation import Simulation
from berth.upgrade.stored import decode_state, encode_state
from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make
from tests.properties.test_rollouts import ORDERS
from tests.upgrade.scenes import deployment, nodes

CLOSED = ({"maxUnavailable": 0}, {"minAvailable": "100%"})


def random_apps(chance, names):
    """The manifests, and the fewest ready pods that each app may have."""
    manifests, floors, sharing = [], {}, []
    for app in (f"app{number}" for number in range(chance.randint(2, 5))):
        placed_on, kind = chance.choices(names, k=chance.randint(1, 3)), chance.choice(["own", "shared", "loose"])
        budget = chance.choice({"own": CLOSED, "shared": [None], "loose": [None, {"maxUnavailable": "100%"}]}[kind])
        spec = {"minReadySeconds": chance.choice([0, 0, 20])}
        manifests.append(deployment(app, *placed_on, budget=budget, spec=spec, cpu=1))
        floors[app] = 1 if kind == "loose" else len(placed_on)
        sharing += [app] * (kind == "shared")
    shared = make.budget("shared", {}, maxUnavailable=0)
    shared["spec"]["selector"] = {"matchExpressions": [{"key": "app", "operator": "In", "values": sharing or ["none"]}]}
    return [manifests, shared], floors


class Troubled(Simulation):
    """It checks the apps after every change. What goes wrong follows from the seed alone."""

    def __init__(self, seed):
        chance = self.chance = random.Random(seed)
        self.names = list("abcde"[: chance.randint(3, 5)])
        apps, self.floors = random_apps(chance, self.names)
        self.cluster, self.strategy = make.cluster_of(nodes(*self.names, cpu=16), apps), STRATEGIES[ORDERS[seed % 4]]
        self.settings = Settings(
            max_unavailable=Caps.parse([str(chance.randint(1, 3))]),
            times=Times(300, 60, 45, quiet=float("inf")),
            policy=EvictionPolicy(start_first=StartFirstFor.ALL),
        )
        super().__init__(self.cluster, self.settings, self.strategy)
        self.kills, self.updating, self.is_calm = 6, set(), seed % 2 == 0
        if not self.is_calm:
            self.timeline.after(chance.randint(0, 600), partial(self.uncordon, chance.choice(self.names)))
            self.timeline.after(chance.randint(0, 1200), self.abort)

    def abort(self):
        self.kills = 0
        self.send(events.ControlChanged(self.timeline.now, "abort"))

    def uncordon(self, name):
        node = self.cluster.get(Node, name)
        if name not in self.updating:
            taints = tuple(each for each in node.spec.taints if each != CORDON)
            self.timeline.put(replace(node, spec=replace(node.spec, unschedulable=False, taints=taints)))

    def send(self, event):
        instructions = self.rollout.handle(event)
        is_killed = instructions and self.kills and self.rollout.state.phase == "running" and self.chance.random() < 0.2
        self.kills -= bool(is_killed)
        for instruction in instructions[: self.chance.randrange(len(instructions))] if is_killed else instructions:
            self.carry_out(instruction)
        if is_killed:
            state, pools = decode_state(encode_state(self.rollout.state)), self.rollout.context.pools
            self.rollout = Rollout(RolloutContext(self.cluster, self.settings, self.strategy, state, pools))
            self.send(events.Started(self.timeline.now))
        return bool(instructions)

    def carry_out(self, instruction):
        if isinstance(instruction, StartReplacement) and self.chance.random() < 0.2:
            if self.chance.random() < 0.5:  # only the answer is lost
                super().carry_out(instruction)
            self.rollout.handle(events.EvictionRefused(self.timeline.now, instruction.pod))
            self.timeline.after(3, lambda: None)  # a live run ticks all the time
        elif not (isinstance(instruction, Update) and instruction.node in self.updating):
            self.updating |= {instruction.node} if isinstance(instruction, Update) else set()
            super().carry_out(instruction)

    def _finish(self, node, drained):
        self.updating.remove(node)
        super()._finish(node, drained)

    def _notice_pod(self, change, now):
        super()._notice_pod(change, now)
        ready = Counter(pod.metadata.labels["app"] for pod in self.cluster.all(Pod).values() if is_healthy(pod))
        assert [app for app, floor in self.floors.items() if ready[app] < floor] == []
        assert max(self.released().values(), default=0) <= 1

    def released(self):
        pods = (pod for pod in self.cluster.all(Pod).values() if release_of(pod) and not pod.terminating)
        return Counter(pod.metadata.labels["app"] for pod in pods)


@pytest.mark.parametrize("seed", range(20))
def test_ready_pods_never_fall_and_no_pod_is_left_released(seed):
    run = Troubled(seed)
    run.run(silent)
    assert (run.released(), run.rollout.state.active) == ({}, {})
    if run.is_calm:
        assert sorted(run.rollout.state.updated) == run.names
