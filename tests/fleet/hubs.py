"""The objects of a hub, and short ways to place on it."""

from datetime import UTC, datetime

import msgspec

from berth.fleet.hub import hub_from
from berth.fleet.locate import Locator
from berth.fleet.members import find_members
from berth.fleet.placer import decide, geography_of
from berth.fleet.summary import summarize
from berth.kube.objects.fleet import FleetWorkload
from tests import builders as make
from tests.limits.pods import documents

OWN, ADMIN, TEAM = "berth.dev/v1alpha1", "berth-system", "team-a"
NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


def place_labels(region, provider="aws"):
    return {"berth.dev/provider": provider, "topology.kubernetes.io/region": region}


def profile(name, region, provider="aws", labels=None, down_since=None, meta=None):
    health = {"type": "ControlPlaneHealthy", "status": "False", "lastTransitionTime": down_since}
    return make.manifest(
        "multicluster.x-k8s.io/v1alpha1",
        "ClusterProfile",
        f"{ADMIN}/{name}",
        place_labels(region, provider) | (labels or {}),
        meta,
        spec={"clusterManager": {"name": "berth"}},
        status={"conditions": [health] if down_since else []},
    )


def region(name, *locations, **values):
    places = [dict(zip(("provider", "region"), each.split("/"), strict=True)) for each in locations]
    return make.manifest(OWN, "Region", name, spec={"locations": places, "values": values})


def policy(*regions, name="standard", level="Region", mode="Required", **spec):
    listed = [{"name": each} if isinstance(each, str) else {"name": each[0], "weight": each[1]} for each in regions]
    return make.manifest(
        OWN, "PlacementPolicy", name, spec={"regions": listed, "colocation": {"level": level, "mode": mode}} | spec
    )


def table(**spec):
    return make.manifest(OWN, "LocationTable", "table", spec=spec)


def ref(found):
    return {"apiVersion": found["apiVersion"], "kind": found["kind"], "name": found["metadata"]["name"]}


def workload(*uses, name="shop", namespace=TEAM, replicas=1, **spec):
    """A use is a Secret's name, or an object."""
    named = [
        {"name": each, "secretRef": {"name": each}}
        if isinstance(each, str)
        else {"name": each["metadata"]["name"], "resourceRef": ref(each)}
        for each in uses
    ]
    return make.manifest(
        OWN,
        "FleetWorkload",
        f"{namespace}/{name}",
        spec={"policyName": "standard", "replicas": replicas, "uses": named} | spec,
    )


def owned_by(found):
    return {
        "ownerReferences": [
            ref(found) | {"controller": True} | ({"uid": uid} if (uid := found["metadata"].get("uid")) else {})
        ]
    }


def managed(name, kind="Instance", group="rds.aws.m.upbound.io", meta=None, status=None, spec=None, **for_provider):
    namespaced = name if "/" in name or ".m." not in group else f"{TEAM}/{name}"
    return make.manifest(
        f"{group}/v1beta1",
        kind,
        namespaced,
        None,
        meta,
        spec={"forProvider": for_provider} | (spec or {}),
        status=status or {},
    )


def secret(name, owner=None, **fields):
    return make.manifest(
        "v1", "Secret", name if "/" in name else f"{TEAM}/{name}", None, owner and owned_by(owner), **fields
    )


def app(name="shop-${ordinal}", replicas=1, **pod):
    found = make.workload("Deployment", "x", make.pod_spec(**pod), replicas=replicas)
    found["metadata"] = {"name": name}
    return found


MEMBERS = [profile("fra", "eu-central-1"), profile("dub", "eu-west-1"), profile("iad", "us-east-1")]
REGIONS = [
    region("europe", "aws/eu-central-1", "aws/eu-west-1", tier="a"),
    region("america", "aws/us-east-1", tier="b"),
]


def read(*objects, states=None):
    hub = hub_from(documents(*objects), ADMIN, ADMIN)
    members = find_members(hub, geography_of(hub), [])
    for name, state in (states or {}).items():
        members[name].state = make.cluster_of(state)
    return hub, members


def outcomes(*objects, **options):
    hub, members = read(*objects, **options)
    return decide(hub, geography_of(hub), members, NOW), members


def place(*objects, **options):
    """As `-o json` gives it."""
    return msgspec.json.decode(msgspec.json.encode(summarize(*outcomes(*objects, **options))))


def find(use, *objects):
    hub, members = read(*objects, workload(use))
    (typed,) = hub.all(FleetWorkload).values()
    return Locator(hub, geography_of(hub), members).find(TEAM, typed.spec.uses[0])


def clusters(result):
    return [each["cluster"] for each in result["decisions"]]


def codes(result):
    return [each["reasons"][-1]["code"] for each in result["pending"]]
