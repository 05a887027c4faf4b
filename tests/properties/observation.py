"""All that a decider can see of a cluster, in a form that does not depend on which row a node has."""

from msgspec.structs import replace

from berth.fit.engine import evaluate
from berth.fit.resources import Scoring
from berth.kube.kinds import KINDS
from berth.schedule.choice import best_row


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
