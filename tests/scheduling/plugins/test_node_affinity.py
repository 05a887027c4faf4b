from tests.builders import PREFERRED, REQUIRED, fitting, node, pod, pod_spec, verdicts, workload
from tests.scheduling.cases import cases, scores

NODES = [node("a", labels={"gen": "4", "disk": "ssd"}), node("b", labels={"gen": "10"}), node("c")]


def has(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def named(operator, name):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]}


def required(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


@cases(
    "spec, expected",
    {
        "a selector needs every label": ({"nodeSelector": {"gen": "10", "disk": "ssd"}}, ""),
        "a selector matches": ({"nodeSelector": {"gen": "10"}}, "b"),
        "In": (required(has("gen", "In", "4", "10")), "ab"),
        "NotIn takes nodes without the label": (required(has("gen", "NotIn", "4")), "bc"),
        "Exists": (required(has("disk", "Exists")), "a"),
        "DoesNotExist": (required(has("disk", "DoesNotExist")), "bc"),
        "Gt compares numbers": (required(has("gen", "Gt", "4")), "b"),
        "Lt compares numbers": (required(has("gen", "Lt", "10")), "a"),
        "any term will do": (required(has("disk", "Exists"), named("In", "c")), "ac"),
        "all of a term must hold": (required(has("gen", "Exists") | named("NotIn", "a")), "b"),
        "an empty term matches nothing": (required({}), ""),
        "a name pins the pod": (required(named("In", "b")), "b"),
        "selector and affinity must both hold": (
            required(has("gen", "Exists")) | {"nodeSelector": {"disk": "ssd"}},
            "a",
        ),
    },
)
def test_filter(spec, expected):
    assert fitting(NODES, pod("p", **spec)) == set(expected)


def test_a_template_that_names_a_node_goes_only_there():
    app = workload("StatefulSet", "s", pod_spec(nodeName="b"), replicas=1)
    assert verdicts(NODES, app, key="default/s-0") == {"a": ["node-name"], "b": [], "c": ["node-name"]}


def test_preferences_add_up_and_are_scaled_to_the_best():
    terms = [{"weight": 10, "preference": has("gen", "Exists")}, {"weight": 20, "preference": has("disk", "Exists")}]
    choosy = pod("p", affinity={"nodeAffinity": {PREFERRED: terms}})
    assert scores("NodeAffinity", NODES, choosy) == {"a": 200, "b": 66, "c": 0}
