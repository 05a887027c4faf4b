"""Probe nodes: one temporary node for each template, on which to run the filters."""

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
    """The attach slots that the pod takes on an empty node, by CSI driver. 0 means that it needs only the driver."""
    if not pod.volumes:
        return {}
    needs = node_volume_limits.needs(CycleState(cluster, pod))
    return {driver: int(np.max(need.slots)) for driver, need in sorted(needs.items())}


@contextmanager
def probe_nodes(
    cluster: Cluster, builder: NodeBuilder, templates: list[Template], assumed_drivers: set[str]
) -> Iterator[list[int]]:
    """Adds the probe nodes for the block, and yields their rows. Each gets the assumed drivers that it might have."""
    with cluster.what_if():
        # No real node's name has a space.
        names = [f"probe {number}" for number in range(len(templates))]
        for template, name in zip(templates, names, strict=True):
            builder.add(template, name, filter(template.drivers.is_unknown, sorted(assumed_drivers)))
        yield [cluster.nodes.infos[name].row for name in names]
