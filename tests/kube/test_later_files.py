from berth.kube.objects.node import Node
from berth.kube.objects.storage import PersistentVolume
from tests.builders import as_list, bound, claim, cluster_of, csi_node, fitting, node, pod, storage_class, volume
from tests.inventories import read_inventory
from tests.kube.reading import stored, written


def dumped_disk():
    held, disk = bound("data", zone="b")
    held["metadata"] |= stored(1)
    disk["metadata"] |= stored(2)
    disk["spec"]["claimRef"]["uid"] = held["metadata"]["uid"]
    return [held, disk]


def test_a_later_object_replaces_an_earlier_one_whole(tmp_path):
    first = written(tmp_path, as_list(node("a", cpu=1, labels={"old": "yes"})), "z.json")
    second = written(tmp_path, as_list(node("a", cpu=2)), "a.json")
    (found,) = read_inventory([first, second]).of(Node)
    assert (found.allocatable["cpu"], "old" in found.metadata.labels) == (2000, False)


def test_the_same_name_in_another_namespace_is_another_object():
    assert list(cluster_of(pod("p"), pod("shop/p"), pod("default/p")).pending) == ["default/p", "shop/p"]


def test_a_manifest_laid_over_a_bound_claim_keeps_its_volume():
    nodes = [[node(zone, zone=zone), csi_node(zone)] for zone in "ab"]
    assert fitting(nodes, storage_class(), dumped_disk(), claim("data"), pod("p", claims=["data"])) == {"b"}


def test_a_manifest_laid_over_a_bound_volume_does_not_free_it():
    assert cluster_of(dumped_disk(), volume("data")).get(PersistentVolume, "data").claim_key == "default/data"
