"""A seeded cluster of any size with the pools and workloads of a production EKS cluster. Every node can be drained."""

import random
from itertools import count
from typing import NamedTuple

from benchmarks.synthetic import DRIVER, ZONE, ZONES, App, stored

HOSTNAME, POOL, ROLE = "kubernetes.io/hostname", "pool", "role"
MILLIS = 8000
POOLS = {"stateful": 0.2, "gpu": 0.05, "on-demand": 0.35, "spot": 0.4}  # each one's share of the nodes
ROLES = {"stateful": "stateful", "gpu": "gpu", "on-demand": "general", "spot": "general"}
USED = {"stateful": 0.55, "gpu": 0.5, "general": 0.6}  # the share of CPU that is requested
LARGE = ((0.5, "5%"), (0.3, "10%"), (0.2, "5%"))  # replicas for each node of the cluster, and maxUnavailable


class Workload(NamedTuple):
    replicas: int
    millis: int
    max_unavailable: int | str | None
    ready_seconds: int
    grace_seconds: int
    rule: str | None  # "apart" by host, or "spread" over zones


def objects(seed, node_count):
    chance, free, numbers = random.Random(seed), {role: {} for role in USED}, count()
    yield stored(
        "storage.k8s.io/v1", "StorageClass", "gp3", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer"
    )
    for pool, share in POOLS.items():
        for number in range(round(node_count * share)):
            name, zone = f"{pool}-{number:04}", ZONES[number % 3]
            free[ROLES[pool]].setdefault(zone, {})[name] = MILLIS
            labels = {HOSTNAME: name, ZONE: zone, POOL: pool, ROLE: ROLES[pool]}
            room = {"cpu": f"{MILLIS}m", "memory": "64Gi", "pods": 110}
            yield stored("v1", "Node", name, metadata={"labels": labels}, status={"allocatable": room})
            driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": 25}, "topologyKeys": [ZONE]}
            yield stored("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})
    for role, by_zone in free.items():
        size = sum(map(len, by_zone.values()))
        left = size * MILLIS * USED[role]
        for workload in _workloads(chance, role, node_count):
            most = size // 2 if workload.rule == "apart" else workload.replicas
            if not (replicas := min(workload.replicas, most, int(left // workload.millis))):
                break
            places = _places(chance, by_zone, workload._replace(replicas=replicas))
            left -= replicas * workload.millis
            yield from _app(App(next(numbers)), role, workload, places)


def _workloads(chance, role, node_count):
    pick = chance.choice
    for share, budget in LARGE if role == "general" else ():
        yield Workload(int(node_count * share), pick([500, 1000]), budget, pick([45, 90, 120]), 30, "apart")
    while role == "stateful":
        replicas = pick([2, 3, 3, 3, 5, 6, 9])
        grace = pick([120, 120, 600, 1800] if replicas <= 3 else [30, 120])
        yield Workload(replicas, pick([500, 1000, 2000]), 1, pick([30, 120, 240]), grace, "apart")
    while role == "gpu":
        yield Workload(pick([2, 3, 4]), 4000, 1, 400, 30, None)
    while True:
        replicas, budget = pick([1, 2, 2, 3, 3, 4, 6, 9, 12, 24, 40]), pick([None, None, 1, 1, "25%"])
        ready, grace = pick([10, 10, 45, 45, 90]), chance.choices([30, 60, 300], [75, 22, 3])[0]
        rule = pick([None, None, "spread", "spread", "apart"])
        yield Workload(replicas, pick([250, 500, 500, 1000, 1500]), budget, ready, grace, rule)


def _places(chance, by_zone, workload):
    """The node and zone of each replica. They go round the zones, and emptier nodes are likelier."""
    places, first = {}, chance.randrange(3)
    for ordinal in range(workload.replicas):
        free = by_zone[zone := ZONES[(first + ordinal) % 3]]
        taken = {node for node, _ in places.values()} if workload.rule == "apart" else ()
        if fitting := [name for name, left in free.items() if left >= workload.millis and name not in taken]:
            (node,) = chance.choices(fitting, [free[name] for name in fitting])
            free[node] -= workload.millis
            places[ordinal] = node, zone
    return list(places.values())


def _app(app, role, workload, places):
    kind, labels = "StatefulSet" if role == "stateful" else "ReplicaSet", {"app": app.name}
    selector = {"matchLabels": labels}
    yield stored("apps/v1", kind, app.name, app.namespace, spec={"selector": selector, "replicas": len(places)})
    if workload.max_unavailable:
        budget = {"selector": selector, "maxUnavailable": workload.max_unavailable}
        yield stored("policy/v1", "PodDisruptionBudget", app.name, app.namespace, spec=budget)
    container = {
        "name": "main",
        "resources": {"requests": {"cpu": f"{workload.millis}m", "memory": "1Gi"}},
        "readinessProbe": {"initialDelaySeconds": workload.ready_seconds},
    }
    spec = {
        "containers": [container],
        "nodeSelector": {ROLE: role},
        "terminationGracePeriodSeconds": workload.grace_seconds,
    }
    if workload.rule == "apart":
        term = {"labelSelector": selector, "topologyKey": HOSTNAME}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    elif workload.rule == "spread":
        even = {"labelSelector": selector, "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [even]
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": app.name, "controller": True}
    meta = {"labels": labels, "ownerReferences": [owner]}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for ordinal, (node, zone) in enumerate(places):
        name, own = f"{app.name}-{ordinal}", {"nodeName": node}
        if kind == "StatefulSet":
            yield from app.bound_volume(claim := f"data-{name}", zone)
            own["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
        yield stored("v1", "Pod", name, app.namespace, meta, spec=spec | own, status=status)
