"""Plans rolling upgrades, and prints a table of their times beside their lower bounds.

The uniform cluster has 500 nodes in five pools, with 5,000 small pods that fill about 60% of the CPU, and mixed
budgets. The production clusters have large workloads under tight budgets, anti-affinity, zonal disks and slow starts.
Their StatefulSets take longest, so `stateless` updates only the two pools that hold the Deployments.
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from benchmarks import production_cluster
from benchmarks.synthetic import ZONE, ZONES, node_name, stored, write_list
from berth.cli.source import Source
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.strategies.catalog import STRATEGIES

NODES, PODS, POOLS, CORES = 500, 5000, 5, 16
BUDGETS = {None: 30, 1: 35, "25%": 33, 0: 2}  # maxUnavailable, and its share of the apps
POOLS_TO_UPDATE = {"uniform": (), "production": (), "stateless": ("on-demand", "spot")}  # none means all


def objects(seed):
    chance, free = random.Random(seed), dict.fromkeys(map(node_name, range(NODES)), CORES * 1000)
    for number, name in enumerate(free):
        labels = {"kubernetes.io/hostname": name, ZONE: ZONES[number % 3], "pool": f"pool-{number % POOLS}"}
        room = {"cpu": CORES, "memory": "64Gi", "pods": 110}
        yield stored("v1", "Node", name, metadata={"labels": labels}, status={"allocatable": room})
    made = 0
    while made < PODS:
        app, budget = f"app-{made}", chance.choices(list(BUDGETS), list(BUDGETS.values()))[0]
        replicas = min(chance.choice([1, 2] if budget == 0 else [2, 3, 3, 5, 10, 20, 40]), PODS - made)
        millis, labels = chance.choice([250, 500, 1000, 2000]), {"app": app}
        spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": f"{millis}m", "memory": "1Gi"}}}]}
        selector = {"selector": {"matchLabels": labels}}
        yield stored("apps/v1", "ReplicaSet", app, "default", spec=selector | {"replicas": replicas})
        if budget is not None:
            yield stored("policy/v1", "PodDisruptionBudget", app, "default", spec=selector | {"maxUnavailable": budget})
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": True}
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for number in range(replicas):
            node = chance.choice([name for name, left in free.items() if left >= millis])
            free[node] -= millis
            meta = {"labels": labels, "ownerReferences": [owner]}
            yield stored("v1", "Pod", f"{app}-{number}", "default", meta, spec=spec | {"nodeName": node}, status=status)
        made += replicas


def cluster_of(found):
    with tempfile.TemporaryDirectory() as folder:
        write_list(dump := Path(folder, "dump.json"), found)
        return Source([str(dump)]).read_cluster()[0]


def measure(cluster, settings, profile):
    """The cells of a row, from the profile on."""
    start = time.process_time()
    plan = plan_upgrade(cluster, settings, [STRATEGIES[profile]])
    spent, (result,) = time.process_time() - start, plan.profiles
    bound, drainable = result.lower_bound_seconds, sum(node.verdict != "blocked" for node in plan.nodes)
    taken = (f"{result.seconds:,.0f} s", f"{result.seconds / bound:.3f}") if result.seconds else ("stalls", "-")
    updated = f"{len(result.steps):,} of {drainable:,}"
    return profile, updated, f"{len(result.evictions):,}", f"{bound:,.0f} s", *taken, f"{spent:.1f} s"


def _caps(cap):
    return Caps.parse([] if cap == "auto" else [cap])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", nargs="+", choices=POOLS_TO_UPDATE, default=list(POOLS_TO_UPDATE))
    parser.add_argument("--nodes", nargs="+", type=int, default=[120, 500], help="of the production clusters")
    parser.add_argument("--seed", nargs="+", type=int, help="default: 1, and 1 to 3 for production clusters")
    parser.add_argument("--cap", nargs="+", help="for each pool, or auto; default: 1 5 10 20, and auto for production")
    parser.add_argument("--profile", nargs="+", choices=STRATEGIES, default=["fastest"])
    arguments = parser.parse_args()
    print("| Cluster | Nodes | Seed | Cap | Profile | Updated | Pod moves | Bound | Time | Times the bound | CPU |")
    print("|---" * 11 + "|")
    for kind in arguments.cluster:
        is_uniform = kind == "uniform"
        sizes, seeds = [NODES] if is_uniform else arguments.nodes, arguments.seed or ([1] if is_uniform else [1, 2, 3])
        caps = arguments.cap or (["1", "5", "10", "20"] if is_uniform else ["auto"])
        settings = Settings(pool_label="pool", pools=POOLS_TO_UPDATE[kind], times=Times(ready=60 if is_uniform else 30))
        for size, seed in product(sizes, seeds):
            cluster = cluster_of(objects(seed) if is_uniform else production_cluster.objects(seed, size))
            for cap, profile in product(caps, arguments.profile):
                cells = measure(cluster, replace(settings, max_unavailable=_caps(cap)), profile)
                print("|", " | ".join((kind, f"{size:,}", str(seed), cap, *cells)), "|", flush=True)


if __name__ == "__main__":
    main()
