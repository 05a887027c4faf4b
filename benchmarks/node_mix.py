"""The cost of the nodes bought for 10,000 mixed pods from 20 groups, beside a lower bound and a least-waste greedy."""

import argparse
import random
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.synthetic import write_list
from berth.autoscaler.plan import make_plan
from berth.cli.source import Source
from berth.cluster.load import newest_timestamp
from tests import builders
from tests.builders import EBS, HOSTNAME, REQUIRED, ZONE

GPU = "nvidia.com/gpu"
# A name, cores, GiB, GPUs, attach slots, the price an hour, and the zones that have a group of it.
MACHINES = (
    ("general-4", 4, 16, 0, 25, 0.192, "abc"),
    ("general-16", 16, 64, 0, 25, 0.768, "abc"),
    ("general-48", 48, 192, 0, 25, 2.074, "ab"),
    ("compute-8", 8, 16, 0, 25, 0.34, "abc"),
    ("compute-32", 32, 64, 0, 25, 1.232, "c"),
    ("memory-8", 8, 64, 0, 25, 0.504, "abc"),
    ("memory-32", 32, 256, 0, 25, 1.808, "bc"),
    ("gpu-1", 8, 32, 1, 23, 0.752, "ab"),
    ("gpu-4", 48, 192, 4, 23, 3.912, "c"),
)
DAEMON = (100, 200, 0, 1, 0)


class Machine(NamedTuple):
    name: str
    zone: str
    price: float
    allocatable: tuple[int, ...]  # millicores, MiB, GPUs, pods and slots


class Replica(NamedTuple):
    name: str
    app: str
    needs: tuple[int, ...]
    zone: str | None  # of its disks, if they exist
    apart: bool


GROUPS = [
    Machine(f"{name}-{zone}", zone, price, (cores * 990 - 60, int(gib * 1024 * 0.94) - 350, gpus, 110, slots))
    for name, cores, gib, gpus, slots, price, zones in MACHINES
    for zone in zones
]


def replicas(seed, count, distinct):
    """Apps of 2 to 200 replicas. With `distinct`, each pod's requests are its own."""
    rng, made = random.Random(seed), []
    while len(made) < count:
        kind = rng.choices(("plain", "cpu", "memory", "disks", "gpu"), (25, 13, 13, 47, 2))[0]
        cpu, mib_a_core = {
            "plain": ((50, 100, 150, 250, 400, 500, 750, 1000, 1500), (2048, 3072, 4096, 6144)),
            "cpu": ((500, 1000, 1500, 2000, 3000, 4000, 6000), (512, 1024, 1536)),
            "memory": ((250, 500, 1000, 2000, 3000), (8192, 10240, 12288, 16384)),
            "disks": ((50, 100, 100, 200, 250, 500, 1000), (2048, 4096, 8192)),
            "gpu": ((2000, 3000, 4000, 6000), (2048, 4096)),
        }[kind]
        cpu = rng.choice(cpu)
        memory, gpus = cpu * rng.choice(mib_a_core) // 1000, rng.choice((1, 1, 2)) * (kind == "gpu")
        disks, existing = rng.choice((1, 2, 2, 3, 4)) * (kind == "disks"), rng.random() < 0.5
        app, apart = f"{kind}-{len(made)}", rng.random() < 0.12
        for number in range(min(int(2 * 100 ** rng.random()), 40 if apart else 200, count - len(made))):
            sizes = [int(size * rng.uniform(0.8, 1.2)) if distinct else size for size in (cpu, memory)]
            zone = rng.choice("abc") if disks and existing else None
            made.append(Replica(f"{app}-{number}", app, (*sizes, gpus, 1, disks), zone, apart))
    return made


def objects(pods):
    yield builders.storage_class()
    yield builders.workload(
        "DaemonSet", "agent", builders.pod_spec(*_quantities(DAEMON), tolerations=[{"operator": "Exists"}])
    )
    for group in GROUPS:
        (cpu, memory), (gpus, count, slots) = _quantities(group.allocatable), group.allocatable[2:]
        template = {
            "labels": {ZONE: group.zone},
            "allocatable": {"cpu": cpu, "memory": memory, "pods": count} | ({GPU: gpus} if gpus else {}),
            "taints": [{"key": GPU, "effect": "NoSchedule"}] if gpus else [],
            "csiDrivers": [{"name": EBS, "attachLimit": slots}],
        }
        yield builders.node_group(group.name, template, pricePerHour=group.price, maxSize=1000)
    for pod in pods:
        claims = [f"{pod.name}-{number}" for number in range(pod.needs[4])]
        for claim in claims:
            yield from builders.bound(claim, zone=pod.zone) if pod.zone else [builders.claim(claim)]
        spec = builders.pod_spec(*_quantities(pod.needs), claims)
        if gpus := pod.needs[2]:
            spec["containers"][0]["resources"]["limits"] = {GPU: gpus}
            spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
        if pod.apart:
            term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": pod.app}}}
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        yield builders.manifest("v1", "Pod", pod.name, {"app": pod.app}, spec=spec)


def _quantities(amounts):
    return f"{amounts[0]}m", f"{amounts[1]}Mi"


@cache
def fits_group(needs, zone, group):
    has_resources = all(
        need + daemon <= free for need, daemon, free in zip(needs, DAEMON, group.allocatable, strict=True)
    )
    return has_resources and zone in (None, group.zone) and bool(needs[2]) == bool(group.allocatable[2])


def first_fit_decreasing(pods, group):
    """The node, by number, of each pod that the group can take, and how many nodes they need."""
    taken = [pod for pod in pods if fits_group(pod.needs, pod.zone, group)]
    taken.sort(key=lambda pod: -(pod.needs[0] / group.allocatable[0] + pod.needs[1] / group.allocatable[1]))
    free = np.tile(np.subtract(group.allocatable, DAEMON)[:, None], len(taken) + 1)
    hosts, nodes, placed = {}, 0, {}
    for pod in taken:
        fits = (free[:, : nodes + 1] >= np.array(pod.needs)[:, None]).all(axis=0)
        if pod.apart:
            fits[hosts.setdefault(pod.app, [])] = False
        node = int(fits.argmax())
        free[:, node] -= pod.needs
        hosts.setdefault(pod.app, []).append(node)
        nodes, placed[pod] = max(nodes, node + 1), node
    return placed, nodes


def least_waste(pods):
    """As cluster-autoscaler does it: each round grows the one group that would leave the least CPU and memory idle."""
    while pods:
        options = []
        for group in GROUPS:
            taken, nodes = first_fit_decreasing(pods, group)
            if taken:
                used = [sum(pod.needs[each] for pod in taken) / (nodes * group.allocatable[each]) for each in (0, 1)]
                options.append((2 - sum(used), group.name, group, taken))
        _, _, group, taken = min(options)
        yield group, taken
        pods = [pod for pod in pods if pod not in taken]


def least_waste_cost(pods):
    return sum(group.price * len(set(placed.values())) for group, placed in least_waste(pods))


def checked_cost(plan, pods):
    """Replays the plan with this file's own arithmetic."""
    groups = {group.name: group for group in GROUPS}
    group_of = {node: groups[entry.group] for entry in plan.scale_up for node in entry.nodes}
    node_of = {placement.pod: placement.node for placement in plan.placements}
    free = {node: np.subtract(group.allocatable, DAEMON) for node, group in group_of.items()}
    together = Counter()
    for pod in pods:
        node = node_of[f"default/{pod.name}"]
        free[node] -= pod.needs
        together[node, pod.app] += pod.apart
        assert fits_group(pod.needs, pod.zone, group_of[node]), pod
        assert free[node].min() >= 0 and together[node, pod.app] < 2, pod
    return sum(group.price for group in group_of.values())


def timed_plan(pods):
    with tempfile.TemporaryDirectory() as folder:
        write_list(dump := Path(folder, "dump.json"), objects(pods))
        cluster, _ = Source([str(dump)]).read_cluster()
    now, start = newest_timestamp(cluster), time.process_time()
    plan = make_plan(cluster, now)
    return plan, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--pods", type=int, default=10_000)
    parser.add_argument("--distinct", action="store_true", help="give every pod requests of its own")
    arguments = parser.parse_args()
    for seed in arguments.seed or range(1, 6):
        pods = replicas(seed, arguments.pods, arguments.distinct)
        plan, spent = timed_plan(pods)
        cost, baseline, mix = checked_cost(plan, pods), least_waste_cost(pods), plan.mix
        assert mix.lower_bound <= cost + 1e-6 and cost <= baseline + 1e-6
        nodes = sum(entry.count for entry in plan.scale_up)
        slots = sum(pod.needs[4] for pod in pods) / sum(
            node.attach_limits[EBS] for entry in plan.scale_up for node in entry.details
        )
        print(
            f"seed {seed}: {len({pod.needs for pod in pods})} shapes, {nodes} nodes, "
            f"cost {cost:.2f}, bound {mix.lower_bound:.2f} (+{cost / mix.lower_bound - 1:.1%}), "
            f"own greedy {mix.greedy_cost:.2f}, least waste {baseline:.2f} (saves {1 - cost / baseline:.1%}), "
            f"{slots:.0%} of slots used, {spent:.1f} CPU-s"
        )


if __name__ == "__main__":
    main()
