"""Pods that exactly fill every node's free slots and CPU. A reservation that has leaked keeps one of them out."""

from tests import builders as make
from tests.soak.resources import allocatable, reported_slots, taken
from tests.soak.scene import NEW_DISK, in_lane


def filling(state):
    pods = []
    for name, node in state["Node"].items():
        used, lane = taken(state, name), "own" if "own" in name.split("-") else "stock"
        here = in_lane(lane, **{make.HOSTNAME: name})
        free_slots = (reported_slots(state["CSINode"].get(name)) or 0) - used["disks"]
        pods += [make.pod(f"probe-{name}-{slot}", cpu=0, volumes=[NEW_DISK], **here) for slot in range(free_slots)]
        pods.append(make.pod(f"probe-{name}", cpu=f"{(allocatable(node)['cpu'] - used['cpu']) * 1000}m", **here))
    return pods
