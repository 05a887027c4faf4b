"""Plays the operators that react to a drain, in a simulated upgrade."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from berth.cluster.operators.operator import Reaction
from berth.disruption.drain_facts import facts_of
from berth.disruption.drain_simulator import DrainSimulator
from berth.disruption.policy import pods_to_drain
from berth.kube.objects.pod import Pod
from berth.upgrade.simulated_pods import SimulatedPods
from berth.upgrade.timeline import Timeline

_REACTION_SECONDS = 30


class SimulatedOperators:
    """Where an operator would delete or replace a budget, this evicts the pod that the budget held."""

    def __init__(self, timeline: Timeline, pods: SimulatedPods, simulator: DrainSimulator) -> None:
        self._timeline, self._pods, self._simulator = timeline, pods, simulator
        self._cluster, self._operators = timeline.cluster, simulator.operators
        self._cordoned: dict[str, None] = {}  # only nodes that have operators' pods
        self._due: set[str] = set()  # pods that an operator is about to act on
        self._to_recreate: defaultdict[str, list[Pod]] = defaultdict(list)  # by node

    def cordoned(self, node: str) -> None:
        if self._simulator.to_evict(node).of_operators:
            self._cordoned[node] = None

    def evicting(self, pod: Pod) -> None:
        """Call it before the pod starts to terminate."""
        if (operator := facts_of(self._cluster, pod).operator) and operator.bound_to_node:
            self._to_recreate[pod.node_name].append(pod)
        if pod.node_name in self._cordoned:
            others = [each for each in self._simulator.to_evict(pod.node_name).of_operators if each.key != pod.key]
            keys = self._simulator.pdbs.of(pod)
            for each in self._operators.following([pod, *others]):
                if self._simulator.pdbs.of(each) == keys:
                    self._soon(each)

    def released(self, node: str, schedulable: str | None) -> None:
        """`schedulable` is the node that takes pods from now on: the same one, its successor, or none."""
        self._cordoned.pop(node, None)
        for pod in self._to_recreate.pop(node, ()):
            if schedulable:
                self._pods.recreate(pod, schedulable)

    def react(self) -> None:
        for node in self._cordoned:
            for pod in filter(self._is_due, self._simulator.to_evict(node).of_operators):
                self._soon(pod)

    def _is_due(self, pod: Pod) -> bool:
        operators = self._operators
        if operators.awaits(pod, Reaction.DELETE_BUDGET_ON_CORDON):
            pods = pods_to_drain(self._cluster, pod.node_name)
            return not any(each.claim_keys for each in pods)
        is_primary = operators.awaits(pod, Reaction.SWITCHOVER_ON_CORDON)
        return is_primary and operators.releases_now(pod) and not operators.shares_node_with_peer(pod)

    def _soon(self, pod: Pod) -> None:
        if pod.key not in self._due:
            self._due.add(pod.key)
            self._timeline.after(_REACTION_SECONDS, partial(self._act, pod.key))

    def _act(self, key: str) -> None:
        self._due.remove(key)
        pod = self._cluster.get(Pod, key)
        if pod is None or pod.terminating or pod.node_name not in self._cordoned:
            return
        operator = self._cluster.operators.of(pod)
        if operator is None or operator.reaction is not Reaction.SWITCHOVER_ON_CORDON:
            self.evicting(pod)
            self._pods.evict(pod, forced=False)
        elif self._is_due(pod) and (peer := self._operators.next_primary(pod)):
            for one, other in ((pod, peer), (peer, pod)):
                labels = one.metadata.labels | {operator.role_label: other.metadata.labels.get(operator.role_label, "")}
                self._timeline.put(replace(one, metadata=replace(one.metadata, labels=labels)))
