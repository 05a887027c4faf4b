"""Nodes that are on their way: requested from a machine API, or registered and still booting."""

from datetime import datetime

from berth.cluster.state import Cluster
from berth.kube.objects.node import Node
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.template import Template


def booting_nodes(cluster: Cluster, templates: list[Template], now: datetime) -> dict[str, Template]:
    staying = {group: {node.name for node in group.staying} for group in {each.group for each in templates}}
    booting: dict[str, Template] = {}
    for template in templates:
        for node in template.members:
            if node.name in staying[template.group] and template.is_booting(cluster, node, now):
                booting.setdefault(node.name, template)
    return booting


def add_upcoming_nodes(cluster: Cluster, builder: NodeBuilder, templates: list[Template], now: datetime) -> set[str]:
    """Puts them in the cluster as they will be, so that nothing is bought twice. Returns their names."""
    arriving = set()
    for name, template in booting_nodes(cluster, templates, now).items():
        if name not in template.group.given_up:
            arriving.add(name)
            builder.finish_booting(template, cluster.all(Node)[name])
    for template in templates:
        for name in template.group.coming:
            if name not in arriving:
                arriving.add(name)
                builder.add(template, name)
    return arriving
