import pytest

from berth.scheduler.affected import affected_refs
from tests.builders import attachment, csi_node, node, pod, typed, volume

HOLDER = {"namespace": "default", "name": "data"}
POD, NODE, CLAIM = "Pod/default/p", "Node/n", "PersistentVolumeClaim/default/data"


@pytest.mark.parametrize(
    ("old", "new", "refs"),
    [
        pytest.param(None, pod("p", on="n", claims=["data"]), [POD, NODE, CLAIM], id="another scheduler's binding"),
        pytest.param(pod("p", on="n"), pod("p", on="n", cpu="2"), [POD, NODE], id="a resize"),
        pytest.param(pod("p", on="n"), pod("p", on="n", labels={"a": "b"}), [POD], id="no more room taken"),
        pytest.param(pod("p", on="n"), None, [POD], id="room given back"),
        pytest.param(node("n"), None, [NODE], id="a node goes"),
        pytest.param(csi_node("n"), csi_node("n", 1), [NODE], id="a limit falls"),
        pytest.param(None, attachment("disk", "n"), [NODE], id="a slot is taken"),
        pytest.param(None, volume("disk", claimRef=HOLDER), [CLAIM], id="a volume is provisioned"),
    ],
)
def test_the_decisions_that_a_change_affected_refs(old, new, refs):
    assert affected_refs(*(found and typed(found)[0] for found in (old, new))) == refs
