from tests.builders import EBS, bound, csi_node, node, plan, pod, verdicts
from tests.scheduling.cases import cases, placed

NODES = [[node(name), csi_node(name, drivers={EBS: 9, "pd.csi.storage.gke.io": 9})] for name in "ab"]


@cases(
    "mode, expected",
    {
        "ReadWriteOnce keeps to its node": ("ReadWriteOnce", {"a": [], "b": ["read-write-once"]}),
        "ReadWriteOncePod bars all": ("ReadWriteOncePod", {"a": ["read-write-once-pod"], "b": ["read-write-once-pod"]}),
        "ReadWriteMany bars none": ("ReadWriteMany", {"a": [], "b": []}),
    },
)
def test_a_claim_in_use(mode, expected):
    assert verdicts(NODES, bound("c", mode), pod("other", on="a", claims=["c"]), pod("p", claims=["c"])) == expected


def test_two_waiting_users_of_a_claim_go_to_one_node():
    assert placed(plan(NODES, bound("c"), pod("p", claims=["c"]), pod("q", claims=["c"]))) == {"p": "a", "q": "a"}


@cases(
    "source, clash",
    {
        "EBS, even read-only": ({"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": True}}, True),
        "a GCE disk": ({"gcePersistentDisk": {"pdName": "d"}}, True),
        "a read-only GCE disk": ({"gcePersistentDisk": {"pdName": "d", "readOnly": True}}, False),
        "an iSCSI target": ({"iscsi": {"iqn": "iqn.x", "targetPortal": "t", "lun": 0}}, True),
        "an RBD image": ({"rbd": {"monitors": ["m"], "pool": "p", "image": "i"}}, True),
    },
)
def test_one_inline_disk_in_two_pods(source, clash):
    volumes = [{"name": "v"} | source]
    found = verdicts(NODES, pod("other", on="a", volumes=volumes), pod("p", volumes=volumes))
    attaches_to_one_node = clash and not source.keys() & {"iscsi", "rbd"}
    assert found == {"a": ["disk-conflict"] * clash, "b": ["read-write-once"] * attaches_to_one_node}
