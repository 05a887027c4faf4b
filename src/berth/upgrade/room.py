"""The room that is spoken for at one moment of an upgrade. It moves pods in the cluster, so use it in a what-if."""

from collections.abc import Iterator
from contextlib import contextmanager

from berth.cluster.state import WhatIf
from berth.disruption.simulate import Relocation, relocate
from berth.kube.objects.pod import Pod
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins import node_resources
from berth.upgrade.drain_simulator import DrainSimulator


class Room:
    """Pending pods, and those that drains under way have yet to move, come before any other node's.

    A pending pod that is too large for every node competes only for the nodes that an autoscaler could add. Trying
    those is slow, so it waits until some other pod needs one.
    """

    def __init__(self, simulator: DrainSimulator, outstanding: list[Pod], out_of_use: set[str]) -> None:
        self._simulator, self._cluster, self._out_of_use = simulator, simulator.cluster, out_of_use
        pending = list(self._cluster.pending.values())
        too_large = {shape for shape, pod in {pod.shape: pod for pod in pending}.items() if self._is_too_large(pod)}
        node_count = len(self._cluster.nodes.names)
        with self._cluster.what_if() as trial:
            simulator.relocate([*outstanding, *(pod for pod in pending if pod.shape not in too_large)], out_of_use)
            if not too_large or len(self._cluster.nodes.names) == node_count:
                trial.keep()
        self._deferred = [pod for pod in pending if trial.kept and pod.shape in too_large]
        if not trial.kept:
            simulator.relocate([*outstanding, *pending], out_of_use)

    @contextmanager
    def trial(self, pods: list[Pod], closed: set[str]) -> Iterator[tuple[WhatIf, Relocation]]:
        """Moves the pods, and moves them back unless the trial is kept."""
        if self._deferred:
            with self._cluster.what_if() as trial:
                if not (found := relocate(self._cluster, pods, closed, grow=lambda _: False)).no_room:
                    yield trial, found
                    return
            self._simulator.relocate(self._deferred, self._out_of_use)
            self._deferred = []
        with self._cluster.what_if() as trial:
            yield trial, self._simulator.relocate(pods, closed)

    def _is_too_large(self, pod: Pod) -> bool:
        nodes = self._cluster.nodes
        roomy = nodes.present & ~nodes.named(*self._out_of_use)
        for shortage in node_resources.reject(CycleState(self._cluster, pod)):
            roomy &= ~shortage.nodes
        return not roomy.any()
