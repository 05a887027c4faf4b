import json

from berth.limits.shared_limit import OPT_IN
from tests import builders as make
from tests.limits.meshes import MAIN, MESH, PROXY, app, running
from tests.limits.pods import BARE


def test_suggest_prints_the_gain_its_method_and_a_patch(berth):
    out = berth("limits -f - --suggest", MESH, running(app([MAIN], notes={}), PROXY)).out
    assert "Each pod's memory limit stays at 1536Mi, and the app gains 896Mi of headroom." in out
    assert "Berth reads no usage" in out
    assert "kubectl patch deployment web -n default --type strategic" in out


def test_render_names_every_workload_whose_pods_would_be_refused(berth):
    status, out, err = berth("limits -f - --render -o json", MESH, [app([MAIN, BARE], name=name) for name in "abcde"])
    assert (status, len(json.loads(out)["items"]), err.count("would refuse its pods")) == (0, 6, 5)


def test_render_keeps_each_pods_own_order_of_annotations(berth):
    orders = [["x", "z", OPT_IN], [OPT_IN, "z", "x"]]
    pods = [make.pod(f"p{n}", meta={"annotations": dict.fromkeys(keys, "true")}) for n, keys in enumerate(orders)]
    rendered = json.loads(berth("limits -f - --render -o json", pods).out)["items"]
    assert [list(each["metadata"]["annotations"]) for each in rendered] == orders
