"""Nodes that are on their way: requested from a machine API, or registered and still booting."""

from datetime import datetime

from berth.scale.builder import NodeBuilder
from berth.scale.templates import Template


def add_arrivals(builder: NodeBuilder, templates: list[Template], now: datetime) -> set[str]:
    """Puts them in the cluster as they will be, so that nothing is bought twice. Returns their names."""
    arriving: set[str] = set()
    for template in templates:
        for node in template.members:
            if node.name not in arriving and builder.is_booting(template, node, now):
                arriving.add(node.name)
                builder.finish_booting(template, node)
        for name in template.group.coming:
            if name not in arriving:
                arriving.add(name)
                builder.add(template, name)
    return arriving
