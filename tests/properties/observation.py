"""Random changes to a cluster, and a view of its state that does not depend on the order of its nodes' rows."""

import random

from msgspec.structs import replace

from berth.cluster.scheduler_config import Scoring
from berth.kube.objects.kinds import KINDS
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.scheduling.choice import best_row
from berth.scheduling.engine import evaluate
from tests.builders import typed
from tests.random_cluster import RandomCluster


def versions(seed, nodes=12):
    """Objects of two clusters with the same names, so that upserts are often real changes."""
    chance = random.Random(seed)
    objects = typed(RandomCluster(seed, nodes=nodes).objects, RandomCluster(seed + 1000, nodes=nodes).objects)
    for found in list(objects):
        if isinstance(found, Pod) and chance.random() < 0.4:
            ending = replace(found.metadata, deletion_timestamp=END_OF_TIME)
            changes = [{"phase": "Succeeded"}, {"metadata": ending}, {"node_name": "n1"}, {"nominated_node": "n2"}]
            objects.append(replace(found, **chance.choice(changes)))
        elif isinstance(found, Namespace):
            objects.append(replace(found, metadata=replace(found.metadata, labels={"team": "blue"})))
    return objects, chance.sample([found for found in objects if isinstance(found, Pod)], 15)


def observe(cluster, probes):
    nodes = cluster.nodes
    return {
        "objects": {kind: dict(cluster.all(kind)) for kind in KINDS},
        "pending": dict(cluster.pending),
        "nominees": {node: set(pods) for node, pods in cluster.nominees.items()},
        "priorities": dict(cluster.occupancy.priorities),
        "names": list(nodes.names),
        "nodes": {name: _use(info) for name, info in nodes.infos.items()},
        "verdicts": [_verdict(cluster, replace(pod, node_name="")) for pod in probes],
    }


def _use(info):
    requested = {resource: amount for resource, amount in info.requested.items() if amount}
    slots = {driver: (use.taken, use.attached, use.refused) for driver, use in info.slots.items() if use.taken}
    return set(info.pods), requested, slots, info.attach_limits


def _verdict(cluster, pod):
    fit, nodes = evaluate(cluster, pod), cluster.nodes
    best = best_row(fit, Scoring.SPREAD)
    ranking = None if best is None else fit.ranking(Scoring.SPREAD)
    rows = {name: nodes.infos[name].row for name in nodes.names}
    by_node = {
        name: int(ranking[row]) - int(ranking[best]) if fit.feasible[row] else set(fit.reasons_on(row))
        for name, row in rows.items()
    }
    return by_node, best is not None and nodes.at(best).name
