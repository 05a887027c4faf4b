"""Drives a rollout through simulated time."""

from functools import partial

from msgspec.structs import replace

from berth.cluster.state import Cluster
from berth.disruption.policy import must_leave
from berth.kube.objects.meta import ObjectMeta
from berth.kube.objects.node import CORDON, HOSTNAME, Node, Taint
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSINode
from berth.kube.well_known import OUTDATED
from berth.progress import Progress
from berth.upgrade.instructions import Cordon, Evict, Instruction, Provision, RollBack, SoftTaint, Update
from berth.upgrade.result import Step
from berth.upgrade.rollout import Rollout
from berth.upgrade.settings import Settings
from berth.upgrade.simulated_pods import SimulatedPods
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.timeline import Timeline

_OUTDATED = Taint(OUTDATED, "PreferNoSchedule")


class Simulation:
    """Changes the cluster, so run it in a what-if."""

    def __init__(self, cluster: Cluster, settings: Settings, profile: Strategy) -> None:
        self._cluster, self._times, self._profile = cluster, settings.times, profile
        self._retire = settings.retire
        self.rollout = Rollout(cluster, settings, profile)
        self._timeline = Timeline(cluster, self.rollout.notice)
        self.pods = SimulatedPods(self._timeline, settings.times, self.rollout.simulator.headroom)
        self.steps: list[Step] = []
        self._cordoned_at: dict[str, float] = {}
        self._provisioned: set[str] = set()

    def run(self, progress: Progress) -> None:
        rollout, timeline, total = self.rollout, self._timeline, len(self.rollout.state.left)
        while True:
            progress(f"Simulating {self._profile.name}", len(self.steps), total)
            self.pods.schedule()
            while instructions := rollout.step(timeline.now):
                for instruction in instructions:
                    self._carry_out(instruction)
                self.pods.schedule()
            if not timeline.advance(rollout.wake_at(timeline.now)):
                return

    def _carry_out(self, instruction: Instruction) -> None:
        timeline = self._timeline
        match instruction:
            case SoftTaint(node):
                self._mark(node, outdated=True)
            case Provision(node):
                timeline.after(0 if node in self._provisioned else self._times.node, partial(self._add_successor, node))
            case Cordon(node):
                self._cordoned_at[node] = timeline.now
                self._mark(node, outdated=True, cordoned=True)
            case Evict(pod, forced):
                self.pods.evict(pod, forced)
            case Update(node, has_successor):
                self.pods.absent.add(node)
                finish = partial(self._finish, node, timeline.now, has_successor)
                timeline.after(0 if has_successor or self._retire else self._times.node, finish)
            case RollBack(node):
                self._mark(node, outdated=True, cordoned=False)

    def _mark(self, name: str, outdated: bool, cordoned: bool | None = None) -> None:
        node = self._cluster.all(Node)[name]
        cordoned = node.spec.unschedulable if cordoned is None else cordoned
        others = [taint for taint in node.spec.taints if taint not in (_OUTDATED, CORDON)]
        taints = (*others, *[_OUTDATED] * outdated, *[CORDON] * cordoned)
        self._timeline.put(replace(node, spec=replace(node.spec, taints=taints, unschedulable=cordoned)))

    def _finish(self, node: str, drained: float, has_successor: bool) -> None:
        timeline, pool = self._timeline, self.rollout.state.in_progress[node].pool
        self.steps.append(Step(node, pool.name, self._cordoned_at[node], drained, timeline.now))
        self.pods.absent.discard(node)
        if has_successor:
            for key in list(self._cluster.nodes.infos[node].pods):
                timeline.remove(Pod, key)
            timeline.remove(Node, node)
        else:
            self._mark(node, outdated=False, cordoned=self._retire)
        self.rollout.updated(node)

    def _add_successor(self, name: str) -> None:
        """A copy of the node, with its drivers and its DaemonSet pods."""
        cluster, timeline, new = self._cluster, self._timeline, f"{name}-new"
        if name not in self._provisioned:
            self._provisioned.add(name)
            node = cluster.all(Node)[name]
            own_names = (name, node.metadata.labels.get(HOSTNAME))
            labels = {key: new if value in own_names else value for key, value in node.metadata.labels.items()}
            timeline.put(replace(node, metadata=ObjectMeta(new, labels=labels)))
            self._mark(new, outdated=False)
            if drivers := cluster.get(CSINode, name):
                timeline.put(replace(drivers, metadata=ObjectMeta(new)))
            for pod in [pod for pod in cluster.nodes.infos[name].pods.values() if not must_leave(cluster, pod)]:
                metadata = replace(pod.metadata, name=f"{pod.name}~new")
                timeline.put(replace(pod, metadata=metadata, node_name=new, volumes=()))
        self.rollout.provisioned(name, timeline.now)
