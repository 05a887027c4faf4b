"""Drives a rollout through simulated time, playing the API server and the updater."""

import math
from functools import partial

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.disruption.drain import unused_attachments
from berth.disruption.pod_change import PodChange
from berth.disruption.policy import Fate
from berth.kube.objects.meta import KubeObject, ObjectMeta
from berth.kube.objects.node import CORDON, HOSTNAME, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from berth.kube.well_known import HELD_BY, OUTDATED, SHIELDED, is_karpenter_node
from berth.progress import Progress
from berth.upgrade import events
from berth.upgrade.context import RolloutContext
from berth.upgrade.instructions import (
    Check,
    Cordon,
    Evict,
    Instruction,
    Provision,
    Release,
    SoftTaint,
    StartReplacement,
    Update,
)
from berth.upgrade.node_copy import copy_drivers_and_daemons
from berth.upgrade.result import FailedDrain, Step
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Settings
from berth.upgrade.simulated_operators import SimulatedOperators
from berth.upgrade.simulated_pods import SimulatedPods
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.timeline import Timeline

_OUTDATED = Taint(OUTDATED, "PreferNoSchedule")


class Simulation:
    """One simulated upgrade, in which every update succeeds. It changes the cluster, so run it in a what-if."""

    def __init__(self, cluster: Cluster, settings: Settings, strategy: Strategy) -> None:
        self._cluster, self._times, self._name = cluster, settings.times, strategy.name
        self.rollout = Rollout(RolloutContext(cluster, settings, strategy))
        self.timeline = Timeline(cluster, self._notice, self._notice_pod)
        self.pods = SimulatedPods(self.timeline, settings.times, self._add_node, self.rollout.state.moment)
        self._operators = SimulatedOperators(self.timeline, self.pods, self.rollout.context.simulator)
        self.steps: list[Step] = []
        self._cordoned_at: dict[str, float] = {}
        self._provisioned: set[str] = set()
        self._rolled_back: list[FailedDrain] = []

    def run(self, progress: Progress, limit: float = math.inf) -> bool:
        """Goes on until nothing more can happen. It gives up, with False, once an update ends at `limit` or later."""
        timeline, total = self.timeline, len(self.rollout.context.left)
        self.pods.schedule()
        self.send(events.Started(0))
        while True:
            progress(f"Simulating {self._name}", len(self.steps), total)
            self.pods.schedule()
            while self.send(events.Tick(timeline.now)):
                self.pods.schedule()
            self._operators.react()
            if not timeline.advance(self.rollout.wake_at(timeline.now, timeline.next_event)):
                return True
            if self.steps and self.steps[-1].end >= limit:
                return False

    def send(self, event: events.Event) -> bool:
        """Carries out what the rollout makes of the event. False if that is nothing."""
        instructions = self.rollout.handle(event)
        for instruction in instructions:
            self.carry_out(instruction)
        return bool(instructions)

    def carry_out(self, instruction: Instruction) -> None:
        timeline = self.timeline
        match instruction:
            case Evict(pod, forced):
                self._operators.evicting(pod)
                self.pods.evict(pod, forced)
            case SoftTaint(nodes):
                for node in nodes:
                    self._edit(node, outdated=True)
            case Provision(node):
                timeline.after(0 if node in self._provisioned else self._times.node, partial(self._add_successor, node))
            case Cordon(node):
                self._cordoned_at[node] = timeline.now
                self._edit(node, outdated=True, cordoned=True, owned=True)
                self._operators.cordoned(node)
                for attachment in unused_attachments(self._cluster, node):  # it is taken to be detaching already
                    timeline.remove(VolumeAttachment, attachment.name)
            case StartReplacement(pod, released):
                self.pods.start_replacement(pod, released)
            case Check(node):
                self.send(events.Checked(timeline.now, node))
            case Update(node):
                self.pods.absent.add(node)
                fate = self.rollout.state.in_progress[node].fate
                is_instant = fate is Fate.SURGED or fate.ends_its_service
                timeline.after(0 if is_instant else self._times.node, partial(self._finish, node, timeline.now))
            case Release(node, updated, keep_cordon) if node in self._cluster.all(Node):
                self._note_release(node, updated)
                self.pods.give_back(node)
                self._edit(node, outdated=not updated, cordoned=keep_cordon, owned=False)
                self._operators.released(node, None if keep_cordon else node)

    def failed_drains(self) -> list[FailedDrain]:
        """Those that were rolled back, and those that have not ended, by when they began."""
        active = self.rollout.state.active
        stuck = [
            FailedDrain(node, active[node].pool, at, None) for node, at in self._cordoned_at.items() if node in active
        ]
        return sorted(self._rolled_back + stuck, key=lambda each: (each.start, each.node))

    def _note_release(self, node: str, updated: bool) -> None:
        if (start := self._cordoned_at.pop(node, None)) is not None and not updated:
            pool, reason = self.rollout.context.pool_of[node].name, self.rollout.state.rollback_reasons.get(node)
            self._rolled_back.append(FailedDrain(node, pool, start, self.timeline.now, reason))

    def _notice(self, old: KubeObject | None, new: KubeObject | None, now: float) -> None:
        self.rollout.notice(old, new, now)

    def _notice_pod(self, change: PodChange, now: float) -> None:
        self.rollout.notice_pod(change, now)

    def _add_node(self, pod: Pod) -> str | None:
        return self.rollout.context.headroom.add_node(pod)

    def _edit(self, name: str, outdated: bool, cordoned: bool | None = None, owned: bool | None = None) -> None:
        """None leaves the cordon, or the owner, as it is."""
        node = self._cluster.all(Node)[name]
        metadata = node.metadata
        if owned is not None:
            others = {key: value for key, value in metadata.annotations.items() if key not in (HELD_BY, SHIELDED)}
            own = {HELD_BY: self.rollout.context.owner, SHIELDED: ""} if owned else {}
            metadata = replace(metadata, annotations=others | own)
        cordoned = node.spec.unschedulable if cordoned is None else cordoned
        kept = [taint for taint in node.spec.taints if taint not in (_OUTDATED, CORDON)]
        taints = (*kept, *[_OUTDATED] * (outdated and not is_karpenter_node(node)), *[CORDON] * cordoned)
        spec = replace(node.spec, taints=taints, unschedulable=cordoned)
        self.timeline.put(replace(node, metadata=metadata, spec=spec))

    def _finish(self, node: str, drained: float) -> None:
        timeline, entry = self.timeline, self.rollout.state.in_progress[node]
        self.steps.append(Step(node, entry.pool, self._cordoned_at[node], drained, timeline.now))
        self.pods.absent.discard(node)
        if entry.fate is Fate.SURGED:
            for key in list(self._cluster.nodes.infos[node].pods):
                timeline.remove(Pod, key)
            timeline.remove(Node, node)
            self._operators.released(node, f"{node}-new")
            self.send(events.SuccessorFound(timeline.now, node, f"{node}-new"))
        self.send(events.Updated(timeline.now, node))

    def _add_successor(self, name: str) -> None:
        """Adds a copy of the node, with its drivers and its DaemonSet pods."""
        cluster, timeline, new = self._cluster, self.timeline, f"{name}-new"
        if name not in self._provisioned:
            self._provisioned.add(name)
            node = cluster.all(Node)[name]
            own_names = (name, node.metadata.labels.get(HOSTNAME))
            labels = {key: new if value in own_names else value for key, value in node.metadata.labels.items()}
            timeline.put(replace(node, metadata=ObjectMeta(new, labels=labels)))
            self._edit(new, outdated=False, cordoned=False)
            copy_drivers_and_daemons(cluster, name, new, timeline.put)
        self.send(events.Provisioned(timeline.now, name))
