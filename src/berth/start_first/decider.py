"""Decides which pods to release, evict and give back on the nodes that someone other than Berth is draining."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from berth.cluster.owners import owner_ref
from berth.cluster.pdb_status import is_healthy, pods_under
from berth.cluster.released_pods import Release, as_given_back, as_safe_to_evict, release_of
from berth.cluster.state import Cluster
from berth.config.start_first import StartFirstSettings
from berth.disruption.availability import Availability
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.pod_change import as_pod_change
from berth.disruption.policy import EvictionPolicy, pods_to_drain
from berth.disruption.start_first_rules import StartFirstFor, is_asked_for, refused_because
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node, untolerated
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import PodDisruptionBudget
from berth.kube.well_known import TO_BE_DELETED, deletion_taints, drain_owner
from berth.reason import Reason
from berth.start_first.orders import RELEASER, Cause, GiveBack, Orders
from berth.start_first.refusals import Refusals
from berth.start_first.room import Room

_LONGEST_BACK_OFF = timedelta(hours=1)
_EVICT_AGAIN = timedelta(seconds=1)  # a budget's status follows its pods within moments
_GIVE_BACK_AGAIN = timedelta(seconds=10)


class _BackOff(NamedTuple):
    until: datetime
    length: timedelta


def is_drained_by_others(node: Node) -> bool:
    """Whether the node is cordoned or has an autoscaler's deletion taint, and Berth is not its owner."""
    return bool(node.spec.unschedulable or deletion_taints(node)) and drain_owner(node) is None


class StartFirstDecider:
    """Tell `notice` of each change to the cluster. All that it remembers is backoffs, and what it has reported."""

    def __init__(self, cluster: Cluster, settings: StartFirstSettings, now: datetime) -> None:
        self._cluster, self._settings = cluster, settings
        self._scope = StartFirstFor.ALL if settings.all_workloads else StartFirstFor.ANNOTATED
        simulator = self._simulator = DrainSimulator(cluster, EvictionPolicy(start_first=self._scope), now)
        self._start_first = simulator.start_first
        self._availability = Availability(cluster, simulator.pdbs, {}, settings.timeout)
        self._refusals = Refusals()
        self._back_offs: dict[str, _BackOff] = {}  # by workload
        self._retry_at: dict[str, datetime] = {}  # by released pod, after a write to it has failed
        self._drained = {name for name, node in cluster.all(Node).items() if is_drained_by_others(node)}
        self._released = {key: mark for key, pod in cluster.all(Pod).items() if (mark := _live_release(pod))}

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if change := as_pod_change(self._simulator.cluster, old, new):
            self._simulator.notice_pod(change)
            self._availability.notice(change)
            if change.new and (mark := _live_release(change.new)):
                self._released[change.key] = mark
            else:
                self._released.pop(change.key, None)
                self._retry_at.pop(change.key, None)
            return
        self._simulator.notice(old, new)
        if isinstance(found := new or old, Node):
            (self._drained.add if new and is_drained_by_others(found) else self._drained.discard)(found.name)

    def step(self, now: datetime) -> Orders:
        """Call it again only once the cluster shows the writes that followed from the last orders."""
        self._simulator.now, orders = now, Orders()
        self._back_offs = {key: each for key, each in self._back_offs.items() if now < each.until + _LONGEST_BACK_OFF}
        for key, mark in sorted(self._released.items()):
            with _alone(pod := self._cluster.all(Pod)[key], orders):
                self._follow(pod, mark, now, orders)
        pods = self._pods_in_turn()
        wanted, refused = self._sort_out(pods, now, orders)
        refused += self._release(wanted, now, orders)
        self._refusals.report(refused, {pod.key for pod in pods}, now, orders)
        return orders

    def back_off(self, pod: Pod, now: datetime) -> timedelta:
        """Leaves the pod's workload alone for a while, which is twice as long each time. Returns how long."""
        last = self._back_offs.get(workload := self._workload(pod))
        first = timedelta(seconds=self._settings.back_off)
        length = max(first, min(2 * last.length, _LONGEST_BACK_OFF)) if last else first
        self._back_offs[workload] = _BackOff(now + length, length)
        return length

    def not_evicted(self, pod: Pod, now: datetime) -> None:
        self._retry_at[pod.key] = now + _EVICT_AGAIN

    def not_given_back(self, pod: Pod, now: datetime) -> None:
        self._retry_at[pod.key] = now + _GIVE_BACK_AGAIN

    def _follow(self, pod: Pod, mark: Release, now: datetime, orders: Orders) -> None:
        """Evicts a released pod, gives it back, or lets it wait for its replacement."""
        node = self._cluster.get(Node, pod.node_name)
        owner = drain_owner(node) if node else None
        if mark.by == RELEASER:
            may_go = not self._start_first.holds(pod, now) and self._simulator.pdbs.may_evict(pod)
            ending = self._ending(pod, mark, bool(owner), may_go, now)
        elif mark.by != owner:
            may_go, ending = False, (Cause.RELEASER_GONE, f"{mark.by}, which released it, no longer drains its node")
        else:
            return
        orders.released += not ending
        if now < (retry_at := self._retry_at.get(pod.key, now)):
            orders.wake_by(retry_at)
        elif ending:
            orders.give_back.append(GiveBack(pod, *ending))
        elif may_go:
            orders.evict.append(pod)
        else:
            orders.wake_by(mark.at + timedelta(seconds=self._timeout(pod)))
            if (available_at := self._start_first.available_at(pod)) and now < available_at:
                orders.wake_by(available_at)

    def _timeout(self, pod: Pod) -> float:
        return self._settings.timeout + self._start_first.min_ready_seconds(pod)

    def _ending(self, pod: Pod, mark: Release, is_owned: bool, may_go: bool, now: datetime) -> tuple[Cause, str] | None:
        """Why a pod that this controller has released must not stay so."""
        if not (is_owned or pod.node_name in self._drained):
            return Cause.DRAIN_ENDED, f"node {pod.node_name} is no longer being drained"
        original = as_given_back(pod, mark)
        if why := self._start_first.why_give_back(pod):
            return Cause.NO_LONGER_ALLOWED, why
        if reason := self._protection(original, now):
            return Cause.NO_LONGER_ALLOWED, reason.message
        if not is_asked_for(self._cluster, original, self._scope):
            return Cause.NO_LONGER_ALLOWED, "its workload no longer opts in"
        # A pod's owner can write the mark, so a time in the future must not keep it for ever.
        is_overdue = abs((now - mark.at).total_seconds()) >= self._timeout(pod)
        # After a long outage of the controller, a replacement that is ready by now is not wasted.
        if is_overdue and (not may_go or pod.key in self._retry_at):
            is_held = self._start_first.holds(pod, now)
            late = "its replacement was not ready" if is_held else "its eviction was not allowed"
            return Cause.TIMED_OUT, f"{late} within --start-first-timeout"
        return None

    def _pods_in_turn(self) -> list[Pod]:
        """The pods of the drained nodes. Of many cordoned nodes, the one that is being emptied has the fewest left."""
        if not (self._drained and self._start_first.in_use):
            return []
        on_nodes = (pods_to_drain(self._cluster, name) for name in sorted(self._drained))
        running = ([pod for pod in pods if not pod.terminating] for pods in on_nodes)
        return [pod for pods in sorted(running, key=len) for pod in pods]

    def _sort_out(self, pods: list[Pod], now: datetime, orders: Orders) -> tuple[list[Pod], list[tuple[Pod, Reason]]]:
        """The pods that may be released if there is room, and those that are refused."""
        start_first, wanted, refused = self._start_first, [], []
        for pod in pods:
            with _alone(pod, orders):
                applies = start_first.applies(pod)
                if reason := self._obstacle(pod, now) if applies else start_first.refusal(pod):
                    refused.append((pod, reason))
                elif applies and start_first.may_release_now(pod):
                    back_off = self._back_offs.get(self._workload(pod))
                    if back_off and now < back_off.until:
                        orders.waiting += 1
                        orders.wake_by(back_off.until)
                    else:
                        wanted.append(pod)
        return wanted, refused

    def _obstacle(self, pod: Pod, now: datetime) -> Reason | None:
        return (
            self._protection(pod, now)
            or _returns_to(self._cluster.all(Node)[pod.node_name], pod)
            or self._shares_budget(pod)
            or next(iter(self._start_first.blockers([pod])), None)
            or self._availability.lasting_trouble(pod, now)
        )

    def _shares_budget(self, pod: Pod) -> Reason | None:
        """The other drain would spend the disruption that the replacement brings on whichever pod it tries first."""
        pdbs, workload = self._simulator.pdbs, self._workload(pod)
        for key in (key for key in pdbs.of(pod) if not pdbs.allowed(key)):
            pods = pods_under(self._cluster, self._cluster.all(PodDisruptionBudget)[key])
            exposed = {self._workload(each) for each in pods if each.node_name in self._drained and is_healthy(each)}
            if others := exposed - {workload}:
                cause = f"budget {key} also covers {min(others)}, whose pod the drain could then evict instead"
                return refused_because(pod, cause, "Use `berth drain --start-first`, or give each its own budget.")
        return None

    def _protection(self, pod: Pod, now: datetime) -> Reason | None:
        """The do-not-disrupt mark of the pod or its node."""
        policy, node = self._simulator.policy, self._cluster.all(Node)[pod.node_name]
        return next(iter([*policy.node_blockers(node), *policy.pod_blockers(self._cluster, pod, now)]), None)

    def _release(self, pods: list[Pod], now: datetime, orders: Orders) -> list[tuple[Pod, Reason]]:
        """Orders the release of one pod of each workload, up to the cap. Returns those that have no room."""
        free = self._settings.most_released - orders.released
        if not pods or free <= 0:
            orders.waiting += len(pods)
            return []
        forms, refused = {}, []
        chosen: set[str] = set()
        for pod in pods:  # before the what-if, in which pods have moved
            with _alone(pod, orders):
                forms[pod.key] = self._released_form(pod, now)
        self._simulator.read_before_moving(set())
        with self._cluster.what_if():
            room = Room(self._simulator, self._drained)
            for pod in (pod for pod in pods if pod.key in forms):
                with _alone(pod, orders):
                    if (workload := self._workload(pod)) in chosen:
                        continue
                    if len(chosen) >= free:
                        orders.waiting += 1
                    elif reason := room.take(pod):
                        refused.append((pod, reason))
                    else:
                        chosen.add(workload)
                        orders.release.append((pod, forms[pod.key]))
        orders.lacks_room = bool(refused)
        return refused

    def _released_form(self, pod: Pod, now: datetime) -> Pod:
        released, node = self._start_first.released(pod, RELEASER, now), self._cluster.all(Node)[pod.node_name]
        return as_safe_to_evict(released) if any(each.key == TO_BE_DELETED for each in node.spec.taints) else released

    def _workload(self, pod: Pod) -> str:
        return owner_ref(self._cluster, pod) or pod.ref


def _live_release(pod: Pod) -> Release | None:
    return None if pod.terminating else release_of(pod)


def _returns_to(node: Node, pod: Pod) -> Reason | None:
    """A replacement that could start on the same node would be released in turn, without end."""
    if node.spec.unschedulable or untolerated(deletion_taints(node), pod.shape.spec.tolerations):
        return None
    return refused_because(pod, "it tolerates its node's taint", f"Cordon node {node.name}.")


@contextmanager
def _alone(pod: Pod, orders: Orders) -> Iterator[None]:
    """Keeps a fault in judging one tenant's pod from stopping the controller for all the others."""
    try:
        yield
    except Exception as error:
        orders.faults[pod.key] = error
