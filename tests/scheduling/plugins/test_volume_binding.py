from tests.builders import (
    EBS,
    ZONE,
    bound,
    claim,
    csi_node,
    manifest,
    node,
    plan,
    pod,
    stateful_set,
    storage_class,
    verdicts,
    volume,
)
from tests.scheduling.cases import cases, placed, waiting

NODES = [[node(zone, zone=zone), csi_node(zone)] for zone in "ab"]
SELECTED = "volume.kubernetes.io/selected-node"
# A hand-written claim is bound on loading, as its controller would bind it. A dumped one is taken as it is.
DUMPED = {"uid": "1", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
NONE = ["no-volume-to-bind"]
LOCAL = storage_class("local", "kubernetes.io/no-provisioner")


def outcome(*manifests, claims=("c",)):
    found = verdicts(NODES, *manifests, pod("p", claims=claims))
    return found["a"], found["b"]


def disk(name, size="1Gi", zone="a", **fields):
    return volume(name, "local", size, driver=None, zone=zone, **fields)


@cases(
    "objects, code",
    {
        "it is missing": ([], "claim-missing"),
        "it is lost": (bound("c")[0] | {"status": {"phase": "Lost"}}, "claim-lost"),
        "it is being deleted": (claim("c", meta={"deletionTimestamp": "2026-01-01T00:00:00Z"}), "claim-deleted"),
        "its class binds at once": ([storage_class(mode="Immediate"), claim("c")], "claim-unbound"),
        "its class is missing": (claim("c"), "claim-unbound"),
        "its binding is not complete": (
            [storage_class(), claim("c", meta=DUMPED, volumeName="v"), volume("v")],
            "claim-unbound",
        ),
        "its volume is missing": (bound("c")[0], "volume-missing"),
    },
)
def test_a_claim_bars_every_node(objects, code):
    assert outcome(objects) == ([code], [code])


def only_in(zone):
    return [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]


@cases(
    "objects, expected",
    {
        "a bound volume's affinity": (bound("c", zone="a"), ([], ["volume-node-affinity"])),
        "provisioning anywhere": ([storage_class(), claim("c")], ([], [])),
        "allowed topologies": ([storage_class(allowedTopologies=only_in("b")), claim("c")], (NONE, [])),
        "a selected node": ([storage_class(), claim("c", meta={"annotations": {SELECTED: "b"}})], (NONE, [])),
        "a free volume where none can be made": (
            [storage_class(allowedTopologies=only_in("b")), claim("c"), volume("v", zone="a")],
            ([], []),
        ),
        "a reserved volume": (
            [
                storage_class(),
                claim("c", meta=DUMPED),
                volume("v", zone="a", claimRef={"namespace": "default", "name": "c"}),
            ],
            ([], NONE),
        ),
    },
)
def test_reach(objects, expected):
    assert outcome(objects) == expected


@cases(
    "offered, asked, fits",
    {
        "it suits": (disk("v"), {}, True),
        "it is too small": (disk("v"), {"size": "2Gi"}, False),
        "it lacks the access mode": (disk("v"), {"mode": "ReadWriteMany"}, False),
        "it has another volume mode": (disk("v", volumeMode="Block"), {}, False),
        "it has another class": (volume("v", "other", zone="a"), {}, False),
        "it misses the selector": (disk("v"), {"selector": {"matchLabels": {"fast": "yes"}}}, False),
        "it meets the selector": (
            disk("v", labels={"fast": "yes"}),
            {"selector": {"matchLabels": {"fast": "yes"}}},
            True,
        ),
        "it is another claim's": (disk("v", claimRef={"namespace": "default", "name": "other"}), {}, False),
        "it is released": (disk("v") | {"status": {"phase": "Released"}}, {}, False),
    },
)
def test_a_static_volume(offered, asked, fits):
    assert outcome(LOCAL, offered, claim("c", "local", **asked)) == ([] if fits else NONE, NONE)


@cases(
    "disks, fits",
    {
        "one volume serves one claim": ([disk("v", "9Gi")], False),
        "a volume for each": ([disk("v", "5Gi"), disk("w", "5Gi")], True),
        "the small claim leaves the large volume": ([disk("v", "5Gi"), disk("w", "1Gi")], True),
        "the volumes are in two zones": ([disk("v", "5Gi"), disk("w", "5Gi", "b")], False),
        "both are too small for one claim": ([disk("v"), disk("w")], False),
    },
)
def test_several_claims_on_one_pod(disks, fits):
    claims = [claim("large", "local", "5Gi"), claim("small", "local")]
    assert outcome(LOCAL, disks, claims, claims=["large", "small"]) == ([] if fits else NONE, NONE)


def test_a_plan_uses_each_static_volume_once():
    result = plan(NODES, LOCAL, disk("v"), disk("w", zone="b"), stateful_set("s", 3, "local"))
    assert (placed(result), waiting(result)) == ({"s-0": "a", "s-1": "b"}, {"s-2": NONE})


IN_A = {"nodeTopology": {"matchLabels": {ZONE: "a"}}}


@cases(
    "tracked, published, expected",
    {
        "enough in one zone": (True, IN_A | {"capacity": "5Gi"}, "a"),
        "too little": (True, IN_A | {"capacity": "4Gi"}, ""),
        "the largest volume wins over the total": (True, IN_A | {"capacity": "9Gi", "maximumVolumeSize": "4Gi"}, ""),
        "no topology selects no node": (True, {"capacity": "9Gi"}, ""),
        "the driver has not opted in": (False, IN_A | {"capacity": "1Gi"}, "ab"),
    },
)
def test_storage_capacity(tracked, published, expected):
    driver = manifest("storage.k8s.io/v1", "CSIDriver", EBS, spec={"storageCapacity": tracked})
    capacity = manifest("storage.k8s.io/v1", "CSIStorageCapacity", "x", storageClassName="gp3", **published)
    found = outcome(storage_class(), driver, capacity, claim("c", size="5Gi"))
    assert found == tuple([] if zone in expected else ["storage-capacity"] for zone in "ab")
