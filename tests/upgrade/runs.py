"""A rollout that a test drives by hand, so that the races of a live run are a few synchronous lines."""

from datetime import datetime

from msgspec.structs import replace

from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.upgrade import events
from berth.upgrade.context import RolloutContext
from berth.upgrade.instructions import Check, Cordon, Release, SoftTaint
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Settings
from berth.upgrade.simulation import Simulation
from berth.upgrade.stored import decode_state, encode_state
from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make

START = "2026-01-01T00:00:00Z"  # a Thursday


class Run:
    """Cordons, taints and releases are carried out. Evictions, checks and updates are left to the test."""

    def __init__(self, *manifests, stored=None, now=0, **settings):
        self.cluster = make.cluster_of(*manifests)
        self.settings = Settings(start=datetime.fromisoformat(START), **settings)
        self._simulation = Simulation(self.cluster, self.settings, STRATEGIES["skip-blocked"])
        self.timeline = self._simulation.timeline
        self.timeline.now = now
        self.started = self.restart(stored)

    @property
    def rollout(self):
        return self._simulation.rollout

    @property
    def state(self):
        return self.rollout.state

    def restart(self, stored=None):
        """A new process takes over, knowing only what is stored. Returns its instructions, but for the soft taint."""
        state = decode_state(stored or encode_state(self.state))
        context = RolloutContext(self.cluster, self.settings, STRATEGIES["skip-blocked"], state)
        self._simulation.rollout = Rollout(context)
        return [each for each in self.send(events.Started) if not isinstance(each, SoftTaint)]

    def send(self, event, *fields):
        instructions = self.rollout.handle(event(self.timeline.now, *fields))
        for each in instructions:
            if isinstance(each, Cordon | Release | SoftTaint):
                self._simulation.carry_out(each)
        return instructions

    def tick(self, at=None):
        self.timeline.now = self.timeline.now if at is None else at
        return self.send(events.Tick)

    def put(self, *manifests):
        for found in make.typed(*manifests):
            self.timeline.put(found)

    def terminate(self, pod):
        self.timeline.put(replace(pod, metadata=replace(pod.metadata, deletion_timestamp=END_OF_TIME)))

    def remove(self, name):
        self.timeline.remove(*((Pod, name) if "/" in name else (Node, name)))

    def uncordon(self, name):
        node = self.cluster.get(Node, name)
        self.timeline.put(replace(node, spec=replace(node.spec, unschedulable=False, taints=())))

    def begin_update(self, name):
        """Of a node that is cordoned and empty."""
        assert Check(name) in self.tick()
        return self.send(events.Checked, name, f"mark of {name}")

    def update(self, name):
        """Of a node that is being checked."""
        self.send(events.Checked, name)
        self.send(events.Updated, name)

    def finish(self, name, successor=None):
        self.begin_update(name)
        self.send(events.SuccessorFound, name, successor or name)
        return self.send(events.Updated, name)

    def ending(self):
        """The phase, and the codes of each node that is left, once the run has given up waiting."""
        for _ in range(6):
            self.tick(self.timeline.now + self.settings.times.drain_timeout + 1)
        return self.state.phase, {each.node: [reason.code for reason in each.reasons] for each in self.state.blocked}
