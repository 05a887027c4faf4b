"""Finds the collections that grow while objects with ever new names come and go."""

from collections import Counter, deque
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from tests import builders as make
from tests import device_builders as dra


def sizes(*roots):
    """How many entries Berth's objects hold, by class and attribute, as far as they can be reached from the roots."""
    found, seen, left = Counter(), set(), deque((root, "root") for root in roots)
    while left:
        value, place = left.popleft()
        if id(value) in seen or isinstance(value, type | ModuleType | FunctionType):
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            found[place] += value.size
        elif isinstance(value, MethodType):
            left.append((value.__self__, place))
        elif isinstance(value, dict | list | set | frozenset | tuple | deque):
            found[place] += len(value)
            left.extend((each, place) for each in (*value, *(value.values() if isinstance(value, dict) else ())))
        elif type(value).__module__.startswith("berth.") or isinstance(value, SimpleNamespace):
            slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
            for name in (*getattr(value, "__dict__", ()), *slots):
                left.append((getattr(value, name, None), f"{type(value).__name__}.{name}"))
    return found


class Growth:
    """Call `note` after each round. The largest sizes in the first quarter of the rounds are the standard."""

    def __init__(self, *roots):
        self._roots, self._noted = roots, []

    def note(self):
        self._noted.append(sizes(*self._roots))

    def found(self):
        """The early and the last size of whatever has more than doubled, which allows for clean-ups now and then."""
        early, last = self._noted[: len(self._noted) // 4], self._noted[-1]
        most = {place: max(each[place] for each in early) for place in last}
        return {place: (most[place], size) for place, size in last.items() if size > 2 * most[place] + 2}


def tenant(number, chance):
    """A node, a workload and its storage. Every name is new, down to label keys, resources and drivers."""
    name, driver, resource = f"t{number}", f"csi.t{number}.example", f"example.com/t{number}"
    labels, stored = {"app": name}, {"creationTimestamp": "2026-01-01T00:00:00Z"}
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": make.HOSTNAME}
    spec = {
        "containers": [make.container(cpu=f"{chance.randint(1, 900)}m", **{resource: 1})],
        "affinity": {"podAntiAffinity": {make.REQUIRED: [term]}},
        "nodeSelector": {f"example.com/{name}": "yes"},
    }
    of_set = make.owner("ReplicaSet", name) | stored
    objects = make.typed(
        make.node(name, labels=spec["nodeSelector"], room={resource: 2}, meta=stored),
        make.csi_node(name, driver=driver),
        make.storage_class(name, driver),
        make.bound(name, driver=driver),
        make.attachment(name, name, driver),
        make.workload("ReplicaSet", name, replicas=1),
        make.budget(name, labels, maxUnavailable=1),
        dra.claim_template(name),
        make.pod(name, None, labels, of_set | {"uid": name}, claims=[name], schedulerName="berth", **spec),
        make.bound(f"{name}-b", driver=driver),
        make.pod(f"{name}-b", "stays", claims=[f"{name}-b"], containers=spec["containers"], **dra.from_template(name)),
    )
    return chance.sample(objects, len(objects))
