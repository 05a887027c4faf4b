"""The state of pods, what they request and what nodes can allocate, by the checker's own arithmetic."""

import re
from collections import Counter
from fractions import Fraction

_UNITS = {"": 1, "m": Fraction(1, 1000), "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
RESOURCES = ("cpu", "memory", "pods")


def amount(quantity):
    number, unit = re.fullmatch(r"([\d.]+(?:e\d+)?)(\D*)", str(quantity)).groups()
    return Fraction(number) * _UNITS[unit]


def node_of(pod):
    return pod["spec"].get("nodeName") if pod else None


def is_healthy(pod):
    conditions = {(each["type"], each["status"]) for each in pod["status"].get("conditions", ())} if pod else ()
    return ("Ready", "True") in conditions and "deletionTimestamp" not in pod["metadata"]


def was_evicted(pod):
    return any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"].get("conditions", ()))


def is_driver(pod):
    return pod["metadata"]["name"].startswith("csi-node-")


def matches(selector, pod):
    return selector["matchLabels"].items() <= pod["metadata"].get("labels", {}).items()


def needs(pod):
    """The soak's pods have no init containers and share no disk, and all their claims are of one driver."""
    spec, total = pod["spec"], Counter(pods=1)
    for name in ("cpu", "memory"):
        whole = spec.get("resources", {}).get("requests", {}).get(name)
        parts = [each["resources"].get("requests", {}).get(name, 0) for each in spec["containers"]]
        total[name] = sum(map(amount, [whole] if whole else parts))
    total["disks"] = sum("persistentVolumeClaim" in each or "ephemeral" in each for each in spec.get("volumes", ()))
    return total


def taken(state, node):
    """Sums the requests of the pods on the node, terminating ones included."""
    return sum((needs(pod) for pod in state["Pod"].values() if node_of(pod) == node), Counter())


def allocatable(node):
    return {name: amount(node["status"]["allocatable"][name]) for name in RESOURCES}


def reported_slots(csi_node):
    drivers = csi_node and csi_node["spec"].get("drivers")
    return drivers[0]["allocatable"]["count"] if drivers else None
