"""Limits on the size of the whole cluster."""

from collections.abc import Iterable

from berth.kube.quantity import parse_quantity, scheduler_units

NODES = "nodes"

ClusterCaps = dict[str, int]
"""The most nodes, and the most of each resource that they may offer in all, in scheduler units."""


def parse_caps(written: Iterable[str]) -> ClusterCaps:
    """From entries such as `nodes=100` and `cpu=400,memory=2Ti`. Raises ValueError."""
    amounts = {}
    for entry in ",".join(written).split(",") if written else ():
        name, equals, amount = (part.strip() for part in entry.partition("="))
        if not equals or not ("/" in name or name in (NODES, "cpu", "memory", "ephemeral-storage")):
            raise ValueError(f"{entry[:60]!r} is not a cap; write it like nodes=100, cpu=400 or nvidia.com/gpu=8")
        amounts[name] = parse_quantity(amount)
    return scheduler_units(amounts)
