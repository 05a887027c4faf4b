import pytest

from tests.live.conftest import require_sandbox
from tests.oracle.differential import Comparison, compare_cluster

pytestmark = pytest.mark.live

EVERY_FILTER = {
    *("node-unschedulable", "taint", "node-affinity", "host-port", "insufficient-resource", "too-many-pods"),
    *("disk-conflict", "read-write-once-pod", "attach-slots-full", "claim-missing", "claim-unbound"),
    *("volume-missing", "volume-node-affinity", "no-volume-to-bind", "storage-capacity", "volume-zone"),
    *("topology-spread", "topology-label-missing", "pod-affinity", "pod-anti-affinity", "existing-pod-anti-affinity"),
}
EVERY_SCORE = {
    *("TaintToleration", "NodeAffinity", "PodTopologySpread", "InterPodAffinity", "ImageLocality"),
    *("NodeResourcesFit", "NodeResourcesBalancedAllocation"),
}


def test_berth_and_kube_scheduler_agree_on_nodes_scores_and_wording(tmp_path):
    require_sandbox()
    result = Comparison()
    for seed in (3, 8):
        compare_cluster(tmp_path / f"plane-{seed}", seed, 250, result)
    assert result.differences == []
    assert result.counts["pods"] == 500
    assert result.counts["messages"] > 20
    assert result.agreed_codes >= EVERY_FILTER
    assert result.varied_scores == EVERY_SCORE
