"""Rollouts under random failures, aborts, uncordons and vanishing nodes, with and without restarts."""

import random
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from berth.kube.objects.meta import ObjectMeta
from berth.kube.objects.node import CORDON, Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import HELD_BY
from berth.progress import silent
from berth.upgrade import events
from berth.upgrade.context import RolloutContext
from berth.upgrade.instructions import Check, Cordon, Evict, Update
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Caps, Safeguards, Settings, Times
from berth.upgrade.simulation import Simulation
from berth.upgrade.stored import decode_state, encode_state
from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make
from tests.properties.test_upgrades import Scene

ORDERS = ("fastest", "skip-blocked", "least-disruption", "zone-by-zone")


class Troubled(Simulation):
    """A simulation in which things go wrong. What goes wrong follows from the seed alone."""

    def __init__(self, seed):
        chance, scene = random.Random(seed), Scene(seed, 4 + seed % 4)
        self.cap, self.total, self.replaces = chance.randint(1, 3), chance.randint(1, 4), chance.random() < 0.5
        self.settings = Settings(
            pool_label="pool",
            max_unavailable=Caps.parse([str(self.cap)]),
            max_total=Caps.parse([str(self.total)]),
            replace=self.replaces,
            times=Times(300, 60, 45, trial_cordon=chance.choice([0, 20]), quiet=float("inf")),
            safeguards=Safeguards(chance.choice([0, 0, 1, 2]), 100, None, chance.randint(1, 3)),
        )
        self.cluster, self.strategy, self.pools = (
            make.cluster_of(scene.manifests),
            STRATEGIES[ORDERS[seed % 4]],
            scene.pools,
        )
        super().__init__(self.cluster, self.settings, self.strategy)
        self.failing = {name for name in scene.zones if chance.random() < 0.15}
        self.refusing = {key for key in scene.pods if chance.random() < 0.05}
        self.given, self.deleted, self.updating, self.aborted = [], set(), set(), False
        for name in scene.zones:
            if trouble := chance.choice([None] * 5 + [self.vanish, self.uncordon]):
                self.timeline.after(chance.randint(0, 900), partial(trouble, name))
        if chance.random() < 0.25:
            self.timeline.after(chance.randint(0, 900), self.abort)

    def restore(self):
        state = decode_state(encode_state(self.rollout.state))
        self.rollout = Rollout(
            RolloutContext(self.cluster, self.settings, self.strategy, state, self.rollout.context.pools)
        )

    def abort(self):
        self.aborted = True
        self.send(events.ControlChanged(self.timeline.now, "abort"))

    def vanish(self, name):
        if name in self.cluster.all(Node) and name not in self.updating:
            for key in list(self.cluster.nodes.infos[name].pods):
                self.timeline.remove(Pod, key)
            self.timeline.remove(Node, name)

    def uncordon(self, name):
        if (node := self.cluster.get(Node, name)) and name not in self.updating | self.failing:
            taints = tuple(each for each in node.spec.taints if each != CORDON)
            self.timeline.put(replace(node, spec=replace(node.spec, unschedulable=False, taints=taints)))

    def carry_out(self, instruction):
        now = self.timeline.now
        self.given.append((now, instruction.pod.key if isinstance(instruction, Evict) else instruction))
        match instruction:
            case Evict(pod):
                assert self.cluster.get(Node, pod.node_name).spec.unschedulable
                if pod.key in self.refusing:
                    self.send(events.EvictionRefused(now, pod))
                else:
                    super().carry_out(instruction)
            case Check(node):  # it takes a while, so that things can come in between
                self.timeline.after(5, lambda: self.send(events.Checked(self.timeline.now, node, "mark")))
            case Update(node) if node not in self.updating:
                self.begin_update(node)
            case Update():
                pass  # given again after a restart, and under way
            case _:
                super().carry_out(instruction)
        if isinstance(instruction, Cordon):
            self.check_caps()

    def begin_update(self, name):
        node = self.cluster.get(Node, name)
        if node is None and name not in self.deleted:  # it vanished between the kill and the restart
            self.failing.add(name)
        elif node:
            assert (node.spec.unschedulable, self.cluster.nodes.infos[name].pods, self.aborted) == (True, {}, False)
        self.updating.add(name)
        if self.replaces and node:
            self.deleted.add(name)
            self.timeline.remove(Node, name)
        self.timeline.after(300, partial(self.end_update, name, node))

    def end_update(self, name, node):
        now, successor = self.timeline.now, f"{name}-next" if self.replaces else name
        self.updating.remove(name)
        if name in self.failing:
            self.send(events.UpdateFailed(now, name, "it broke"))
            return
        if self.replaces:
            self.deleted.remove(name)
            labels = node.metadata.labels | {make.HOSTNAME: successor}
            self.timeline.put(Node(status=node.status, metadata=ObjectMeta(successor, labels=labels)))
            self.timeline.put(*make.typed(make.csi_node(successor, 3)))
        self.send(events.SuccessorFound(now, name, successor))
        self.send(events.Updated(now, name))

    def check_caps(self):
        """Counted from the cluster, not from the rollout's state."""
        out = self.deleted | {name for name, node in self.cluster.all(Node).items() if node.spec.unschedulable}
        assert len(out) <= self.total
        assert max(Counter(self.pools[name] for name in out).values()) <= self.cap


class Restored(Troubled):
    """Its rollout is stored and made anew after every event."""

    def send(self, event):
        instructions = self.rollout.handle(event)
        self.restore()
        for instruction in instructions:
            self.carry_out(instruction)
        return bool(instructions)

    def _notice(self, old, new, now):
        super()._notice(old, new, now)
        self.restore()

    def _notice_pod(self, change, now):
        super()._notice_pod(change, now)
        self.restore()


class Killed(Troubled):
    """Its process is killed now and then, between storing the state and the last of the instructions."""

    def __init__(self, seed):
        super().__init__(seed)
        self.kills, self.chance = 6, random.Random(-seed)

    def send(self, event):
        instructions = self.rollout.handle(event)
        is_killed = instructions and self.kills and self.rollout.state.phase == "running" and self.chance.random() < 0.3
        if not is_killed or self.aborted:
            for instruction in instructions:
                self.carry_out(instruction)
            return bool(instructions)
        self.kills -= 1
        for instruction in instructions[: self.chance.randrange(len(instructions))]:
            self.carry_out(instruction)
        self.restore()
        self.send(events.Started(self.timeline.now))
        return True


@pytest.mark.parametrize("seed", range(24))
def test_a_rollout_that_is_restored_after_every_event_does_the_same_within_its_caps(seed):
    plain, restored = Troubled(seed), Restored(seed)
    for each in (plain, restored):
        each.run(silent)
    assert restored.given == plain.given
    assert restored.rollout.state == plain.rollout.state


@pytest.mark.parametrize("seed", range(60))
def test_a_rollout_that_is_killed_keeps_its_caps_and_accounts_for_every_node(seed):
    run = Killed(seed)
    run.run(silent)
    state, nodes = run.rollout.state, run.cluster.all(Node)
    failed = {name for name, entry in state.in_progress.items() if entry.failure}
    assert (state.active, run.updating) == ({}, set())
    assert run.deleted <= failed
    assert {
        name for name, node in nodes.items() if node.spec.unschedulable or HELD_BY in node.metadata.annotations
    } <= failed
    assert len(state.updated) == len(set(state.updated) - run.failing)
    assert state.phase != "complete" or set(state.updated) >= state.targets.keys() & nodes.keys()
