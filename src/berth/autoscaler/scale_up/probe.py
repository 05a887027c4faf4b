"""Asks the fit engine what one new node of each template could take."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.template import Template
from berth.scheduling.cycle_state import CycleState
from berth.scheduling.plugins import node_volume_limits


def slots_needed(cluster: Cluster, pod: Pod) -> dict[str, int]:
    """By driver, on a node that has none of the pod's volumes. 0 means that only the driver is needed."""
    if not pod.volumes:
        return {}
    needs = node_volume_limits.needs(CycleState(cluster, pod))
    return {driver: int(np.max(need.slots)) for driver, need in sorted(needs.items())}


@contextmanager
def probe_nodes(
    cluster: Cluster, builder: NodeBuilder, templates: list[Template], assumed_drivers: set[str]
) -> Iterator[list[int]]:
    """Yields each template's row. Of the assumed drivers, each node gets those that its group might have."""
    with cluster.what_if():
        # No real node's name has a space.
        names = [f"probe {number}" for number in range(len(templates))]
        for template, name in zip(templates, names, strict=True):
            builder.add(template, name, filter(template.drivers.is_unknown, sorted(assumed_drivers)))
        yield [cluster.nodes.infos[name].row for name in names]
