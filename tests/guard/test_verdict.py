import random
from collections import Counter

from berth.guard.verdict import plainly_fits, rejections
from berth.kube.objects.pod import Pod
from tests.builders import EBS, attachment, bound, claim, cluster_of, csi_node, csi_plugin, node, pod, storage_class

OTHER = "other.csi.example.com"
INLINE = (
    {"name": "inline", "csi": {"driver": OTHER}},
    {"name": "in-tree", "awsElasticBlockStore": {"volumeID": "vol-1"}},
    {"name": "host", "hostPath": {"path": "/data"}},
)


def random_binding(chance):
    """Pod p, and a node n that is close to its limits."""
    disks = list("abcdef")
    waiting = pod("p", claims=chance.sample([*disks, *disks, "unbound", "missing"], chance.randint(0, 3)))
    limits = {driver: chance.choice([None, 0, 1, 2, 3, 4, 5]) for driver in (EBS, OTHER) if chance.random() < 0.85}
    if chance.random() < 0.2:
        waiting["spec"]["volumes"].append(chance.choice(INLINE))
    maybe = (
        (0.95, node("n")),
        (0.9, csi_node("n", drivers=limits)),
        (0.4, csi_plugin("n", ready=chance.random() < 0.6)),
        (0.7, pod("running", "n", claims=chance.sample(disks, 2))),
        (0.4, attachment(chance.choice(disks), "n")),
        (0.15, attachment("refused", "n", attached=False, attachError={"errorCode": 8})),
    )
    volumes = [bound(name, driver=chance.choice([EBS, EBS, OTHER, None])) for name in disks]
    present = [found for likelihood, found in maybe if chance.random() < likelihood]
    return cluster_of(storage_class(), claim("unbound"), volumes, present, waiting)


def test_the_quick_test_passes_only_bindings_that_the_filter_does():
    outcomes = Counter()
    for seed in range(400):
        cluster = random_binding(random.Random(seed))
        binding = (cluster, cluster.get(Pod, "default/p"), "n")
        is_plain, codes = plainly_fits(*binding), [reason.code for reason in rejections(*binding)]
        assert not (is_plain and codes), seed
        outcomes.update(codes or ["plain" if is_plain else "allowed"])
    refusals = {"attach-slots-full", "attach-refused", "csi-driver-absent", "csi-driver-unready", "csi-node-unreported"}
    assert outcomes.keys() >= refusals | {"allowed"}
    assert outcomes["plain"] > outcomes["allowed"]
