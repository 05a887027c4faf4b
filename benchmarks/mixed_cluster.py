"""A seeded cluster with some of everything, and 30 pods a node at any size."""

import random
from itertools import count

from benchmarks.synthetic import DRIVER, ZONE, ZONES, App, node_name, nodes, stored

PODS_PER_NODE, POOLS, GPU = 30, 5, "nvidia.com/gpu"
REPLICAS = [2, 3, 3, 5, 10, 20, 40, 100]
BUDGETS = {None: 30, 1: 30, "25%": 40}  # maxUnavailable, and its share of the apps
OWN, POOL = "berth.dev/v1alpha1", "agentpool"


class MixedCluster:
    def __init__(self, node_count, seed, pod_count=None):
        self.pod_count = pod_count or node_count * PODS_PER_NODE
        self.chance, self.node_count = random.Random(seed), node_count
        self.free_millis = {}

    def objects(self):
        yield from self._nodes()
        yield from self._groups()
        yield from self._daemon_set()
        left = self.pod_count - self.node_count
        for number in count():
            replicas = min(self.chance.choice(REPLICAS), left)
            yield from self._app(number, replicas)
            if not (left := left - replicas):
                return

    def _nodes(self):
        for found in nodes(self.node_count):
            if found["kind"] == "Node":
                number = len(self.free_millis)
                # A pool has one machine type.
                room = {"cpu": str(cores := _cores(number % POOLS)), "memory": f"{cores * 4}Gi", "pods": "110"}
                found["status"] |= {"capacity": room, "allocatable": room}
                found["metadata"]["labels"][POOL] = f"pool-{number % POOLS}"
                self.free_millis[number] = cores * 1000 - 100
            yield found

    def _groups(self):
        for pool in range(POOLS):
            spec = {"nodeSelector": {"matchLabels": {POOL: f"pool-{pool}"}}, "pricePerHour": 0.048 * _cores(pool)}
            yield stored(OWN, "NodeGroup", f"pool-{pool}", spec=spec | {"maxSize": self.node_count // POOLS * 2})
        template = {
            "labels": {POOL: "gpu", ZONE: ZONES[0]},
            "allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110", GPU: "4"},
            "csiDrivers": [{"name": DRIVER, "attachLimit": 25}],
        }
        spec = {"nodeSelector": {"matchLabels": {POOL: "gpu"}}, "pricePerHour": 4, "template": template}
        yield stored(OWN, "NodeGroup", "gpu", spec=spec | {"maxSize": self.node_count})

    def _daemon_set(self):
        app = App(0)
        app.name, app.labels, app.requests = "agent", {"app": "agent"}, {"cpu": "100m", "memory": "64Mi"}
        yield _workload("DaemonSet", app, app.pod(0))
        for number in range(self.node_count):
            yield _owned(app.pod(number, node_name(number)), "DaemonSet")

    def _app(self, number, replicas):
        """Of 100 apps, 10 have disks, 10 keep apart, 5 share limits, 2 are pending, and 1 waits for GPUs."""
        app, millis = App(number, spread=number % 10 == 3), self.chance.choice([100, 250, 500, 1000, 2000])
        app.requests = {"cpu": f"{millis}m", "memory": f"{millis * 2 + number % 16 * 32}Mi"}
        app.requests |= {GPU: "1"} if number % 100 == 7 else {}
        kind = "StatefulSet" if number % 10 == 5 else "ReplicaSet"
        yield from self._controllers(kind, app, replicas)
        # One app in 200 allows no disruption.
        budget = 0 if number % 200 == 9 else self.chance.choices(list(BUDGETS), list(BUDGETS.values()))[0]
        if budget is not None:
            spec = {"selector": {"matchLabels": {"app": app.name}}, "maxUnavailable": budget}
            yield stored("policy/v1", "PodDisruptionBudget", app.name, app.namespace, spec=spec)
        taken = set()
        for ordinal in range(replicas):
            node = None if number % 100 in (7, 43, 55) else self._node_for(millis, ordinal % 3, taken)
            claim = f"data-{app.name}-{ordinal}" if kind == "StatefulSet" else None
            if claim:
                yield from app.bound_volume(claim, ZONES[ordinal % 3])
            pod = _owned(app.pod(ordinal, node, claim), kind)
            yield _sharing_limits(pod) if number % 20 == 1 else pod

    def _controllers(self, kind, app, replicas):
        found = _workload(kind, app, app.pod(0), replicas=replicas)
        if kind == "ReplicaSet":
            yield (deployment := _workload("Deployment", app, app.pod(0), replicas=replicas))
            found["metadata"]["ownerReferences"] = [_reference(deployment)]
        yield found

    def _node_for(self, millis, zone, taken):
        while True:
            number = self.chance.randrange(zone, self.node_count, 3)
            if number not in taken and self.free_millis[number] * self.chance.random() >= 5000:  # emptier ones first
                self.free_millis[number] -= millis
                taken.add(number)
                return node_name(number)


def _cores(pool):
    return (32, 32, 48, 48, 64)[pool]


def _workload(kind, app, pod, **spec):
    template = {"metadata": {"labels": app.labels}, "spec": pod["spec"]}
    spec |= {"selector": {"matchLabels": app.labels}, "template": template}
    return stored("apps/v1", kind, app.name, app.namespace, spec=spec)


def _reference(owner):
    meta = owner["metadata"]
    return {
        "apiVersion": "apps/v1",
        "kind": owner["kind"],
        "name": meta["name"],
        "uid": meta["uid"],
        "controller": True,
    }


def _owned(pod, kind):
    meta = pod["metadata"]
    meta["ownerReferences"] = [_reference(stored("apps/v1", kind, meta["labels"]["app"], meta["namespace"]))]
    return pod


def _sharing_limits(pod):
    main = pod["spec"]["containers"][0]
    main["resources"] = main["resources"] | {"limits": main["resources"]["requests"]}
    pod["spec"]["containers"].append({"name": "debug", "image": "example.com/debug:1"})
    pod["metadata"]["annotations"] = {"berth.dev/share-burstable-limits": "true"}
    return pod
