"""Small clusters to upgrade, and the plan as `-o json` gives it."""

import msgspec

from berth.disruption.policy import EvictionPolicy
from berth.upgrade.plan import plan_upgrade
from berth.upgrade.settings import Caps, Settings, Times
from berth.upgrade.strategies.catalog import STRATEGIES
from tests import builders as make

TIMES = Times(node=300, ready=60, volume_move=45)
CRASHING = {"conditions": [{"type": "Ready", "status": "False"}]}


def nodes(*names, **fields):
    return [make.node(name, **fields) for name in names]


def app(name, *placed_on, kind="ReplicaSet", budget=None, **pod_fields):
    """One replica on each of the nodes."""
    labels = {"app": name}
    pods = [
        make.pod(f"{name}-{number}", node, labels, make.owner(kind, name), **pod_fields)
        for number, node in enumerate(placed_on)
    ]
    return [make.workload(kind, name, replicas=len(pods)), pods, make.budget(name, labels, **budget) if budget else []]


def deployment(name, *placed_on, budget=None, meta=None, spec=None, status=None, **pod_fields):
    """A Deployment with its ReplicaSet, and one replica on each of the nodes."""
    labels, template = {"app": name, "pod-template-hash": "h"}, make.pod_spec(**pod_fields)
    owner, replicas = make.owner("ReplicaSet", f"{name}-h"), len(placed_on)
    pods = [make.pod(f"{name}-{number}", node, labels, owner, **pod_fields) for number, node in enumerate(placed_on)]
    replica_set = make.workload("ReplicaSet", name, template, make.owner("Deployment", name), replicas=replicas)
    replica_set["metadata"]["name"] += "-h"
    owners = [make.workload("Deployment", name, template, meta, status, replicas=replicas, **spec or {}), replica_set]
    return [owners, pods, make.budget(name, {"app": name}, **budget) if budget else []]


def pinned_app(name, *placed_on, budget=None):
    """A StatefulSet whose pods each have a local volume."""
    owner, pods, limit = app(name, *placed_on, kind="StatefulSet", budget=budget)
    disks = []
    for pod, node in zip(pods, placed_on, strict=True):
        claim = pod["metadata"]["name"]
        pod["spec"]["volumes"] = make.pod_spec(claims=[claim])["volumes"]
        disks += make.bound(claim, driver=None, nodeAffinity={"required": make.in_values(make.HOSTNAME, node)})
    return [owner, pods, limit, disks]


def zonal_app(name, node, zone, **fields):
    owner, (pod,), _ = app(name, node, kind="StatefulSet", **fields)
    pod["spec"]["volumes"] = make.pod_spec(claims=[name])["volumes"]
    return [
        owner,
        pod,
        make.bound(name, driver=None, nodeAffinity={"required": make.in_values("topology.kubernetes.io/zone", zone)}),
    ]


def upgrade(
    *manifests, profiles=("fastest",), cap=None, surge=None, total=None, platform=None, grace=0, rules=None, **fields
):
    caps = {"max_unavailable": cap, "max_surge": surge, "max_total": total}
    caps = {key: Caps.parse([] if value is None else [str(value)]) for key, value in caps.items()}
    settings = Settings(**caps, **{"times": TIMES, "policy": EvictionPolicy(**rules or {})} | fields)
    named = {"": platform} if isinstance(platform, str) else platform
    plan = plan_upgrade(make.cluster_of(*manifests), settings, [STRATEGIES[name] for name in profiles], named, grace)
    return msgspec.json.decode(msgspec.json.encode(plan))


def outcome(*manifests, profile="fastest", **options):
    return upgrade(*manifests, profiles=[profile], **options)["profiles"][0]


def steps(result):
    return {step["node"]: (step["start"], step["drained"], step["end"]) for step in result["steps"]}


def blocked(result):
    return {entry["node"]: [reason["code"] for reason in entry["reasons"]] for entry in result["blocked"]}
