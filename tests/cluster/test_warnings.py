from tests.builders import EBS, bound, claim, csi_node, node, pod, pod_spec, prepare, storage_class, workload
from tests.kube.reading import stored, table

DUMPED = workload("Deployment", "web", meta=stored())


@table(
    ("manifests", "codes"),
    {
        "a whole dump": ([csi_node("a"), bound("c"), pod("p", on="a", claims=["c"])], []),
        "a CSI volume and no CSINode": ([bound("c")], ["no-csinodes"]),
        "a claim for a CSI driver and no CSINode": ([storage_class(), claim("c")], ["no-csinodes"]),
        "an inline volume and no CSINode": ([pod("p", volumes=[{"csi": {"driver": EBS}}])], ["no-csinodes"]),
        "another node's CSINode is enough": ([bound("c"), node("b"), csi_node("b")], []),
        "local-path needs no CSINode": ([storage_class(provisioner="rancher.io/local-path"), claim("c")], []),
        "a pod on an absent node": ([pod("p", on="gone")], ["nodes-missing"]),
        "a running pod's absent claim": ([pod("p", on="a", claims=["gone"])], ["claims-missing"]),
        "more volumes than slots": (
            [csi_node("a", 1), bound("c"), bound("d"), pod("p", on="a", claims=["c", "d"])],
            ["node-past-attach-limit"],
        ),
        "a new template": ([DUMPED, workload("Deployment", "web", pod_spec(cpu=4))], ["rollout-not-planned"]),
        "more replicas of the same template": ([DUMPED, workload("Deployment", "web", replicas=3)], []),
    },
)
def test_warns_of(manifests, codes):
    assert [warning.code for warning in prepare(node("a"), manifests)[1]] == codes


def test_the_warning_about_csinodes_gives_the_line_that_fetches_them():
    (warning,) = prepare(node("a"), bound("c"))[1]
    assert "kubectl get csinodes,csidrivers,volumeattachments,csistoragecapacities -A -o json" in warning.fix
