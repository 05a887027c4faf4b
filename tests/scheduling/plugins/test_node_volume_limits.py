from tests.builders import (
    EBS,
    attachment,
    bound,
    claim,
    csi_node,
    fitting,
    node,
    plan,
    pod,
    pod_spec,
    storage_class,
    verdicts,
    workload,
)
from tests.scheduling.cases import cases, waiting

FULL = ["attach-slots-full"]
INLINE = [{"name": "v", "csi": {"driver": EBS}}]
IN_TREE = [{"name": "v", "awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-old"}}]
STORAGE = [storage_class(), bound("old"), bound("new"), claim("open"), claim("open2")]


def ephemeral(*names):
    return [{"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim("x")["spec"]}}} for name in names]


@cases(
    "reported, spec, codes",
    {
        "no CSINode": ([], {"claims": ["new"]}, ["csi-node-unreported"]),
        "no CSINode, and an unbound claim": ([], {"claims": ["open"]}, ["csi-node-unreported"]),
        "no CSINode, and no volume": ([], {}, []),
        "no drivers": (csi_node("n", drivers={}), {"claims": ["new"]}, ["csi-driver-absent"]),
        "another driver": (csi_node("n", driver="efs.csi.aws.com"), {"claims": ["new"]}, ["csi-driver-absent"]),
        "no count is unlimited": (csi_node("n", None), {"claims": ["new", "old", "open"]}, []),
        "a count of 0 is no slots": (csi_node("n", 0), {"claims": ["new"]}, FULL),
        "an inline volume needs its driver": (csi_node("n", drivers={}), {"volumes": INLINE}, ["csi-driver-absent"]),
        "an inline volume takes no slot": (csi_node("n", 0), {"volumes": INLINE}, []),
        "an in-tree volume needs its driver": ([], {"volumes": IN_TREE}, ["csi-node-unreported"]),
    },
)
def test_drivers(reported, spec, codes):
    assert verdicts(node("n"), STORAGE, reported, pod("p", **spec)) == {"n": codes}


@cases(
    "provisioner, codes",
    {
        "local-path blocks nothing": ("rancher.io/local-path", []),
        "an in-tree provisioner stands for its driver": ("kubernetes.io/aws-ebs", ["csi-node-unreported"]),
    },
)
def test_provisioners(provisioner, codes):
    assert verdicts(node("n"), storage_class(provisioner=provisioner), claim("c"), pod("p", claims=["c"])) == {
        "n": codes
    }


def user(name="other", **spec):
    return pod(name, on="n", **spec)


@cases(
    "others, spec, codes",
    {
        "the last slot": ([], {"claims": ["new"]}, []),
        "two volumes for one slot": ([], {"claims": ["new", "old"]}, FULL),
        "two unbound claims": ([], {"claims": ["open", "open2"]}, FULL),
        "one claim named twice": ([], {"claims": ["new", "new"]}, []),
        "another pod's volume": (user(claims=["old"]), {"claims": ["new"]}, FULL),
        "another pod's unbound claim": (user(claims=["open"]), {"claims": ["new"]}, FULL),
        "another pod's in-tree volume": (user(volumes=IN_TREE), {"claims": ["new"]}, FULL),
        "a finished pod's volume": (user(claims=["old"], status={"phase": "Failed"}), {"claims": ["new"]}, []),
        "a shared volume": (user(claims=["old"]), {"claims": ["old"]}, []),
        "a node past its limit takes what adds nothing": (user(claims=["old", "new"]), {"claims": ["old"]}, []),
        "two volumes with one handle": (
            bound("twin", csi={"driver": EBS, "volumeHandle": "vol-new"}),
            {"claims": ["new", "twin"]},
            [],
        ),
        "an in-tree volume and its CSI twin": (user(volumes=IN_TREE), {"claims": ["old"]}, []),
        "a lingering attachment": (attachment("old", "n"), {"claims": ["new"]}, FULL),
        "the attachment of a deleted volume": (attachment("gone", "n"), {"claims": ["new"]}, FULL),
        "its own lingering attachment": (attachment("old", "n"), {"claims": ["old"]}, []),
        "another driver's volume": (
            [bound("nfs", driver="nfs.csi.k8s.io"), user(claims=["nfs"])],
            {"claims": ["new"]},
            [],
        ),
    },
)
def test_one_slot(others, spec, codes):
    assert verdicts(node("n"), csi_node("n", 1), STORAGE, others, pod("p", **spec)) == {"n": codes}


def test_a_volume_in_use_and_attached_takes_one_slot():
    in_use = [user(claims=["old"]), attachment("old", "n")]
    assert fitting(node("n"), csi_node("n", 2), STORAGE, in_use, pod("p", claims=["new"])) == {"n"}


def test_ephemeral_volumes_and_earlier_placements_take_slots():
    app = workload("StatefulSet", "s", pod_spec(volumes=ephemeral("a", "b")), replicas=3)
    assert waiting(plan(node("n"), csi_node("n", 5), storage_class(), app)) == {"s-2": FULL}
