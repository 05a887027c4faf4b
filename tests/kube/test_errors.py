import json

import pytest

from tests.builders import as_list, container, manifest, node, node_group, pod, pod_spec, workload
from tests.kube.reading import refusal, table, yaml_node

OVER_LIMIT = [container(cpu=2, limits={"cpu": 1})]


@table(
    ("bad", "start"),
    {
        "a bad quantity": (
            pod("shop/p", memory="1GB"),
            "Pod/shop/p: spec.containers[0].resources.requests[memory]: '1GB' is not a quantity",
        ),
        "an unquoted label": (
            node("a", labels={"ok": "1", "gpu": True}),
            "Node/a: metadata.labels[gpu]: Expected `str`, got `bool`; put the value in quotes",
        ),
        "a bad value beside a null": (
            node("a", cpu="x", taints=None),
            "Node/a: status.allocatable[cpu]: 'x' is not a quantity",
        ),
        "a misspelt effect": (node("a", taints=[{"key": "k", "effect": "No"}]), "Node/a: spec.taints[0].effect: "),
        "a bad timestamp": (node("a", meta={"creationTimestamp": "today"}), "Node/a: metadata.creationTimestamp: "),
        "negative replicas": (workload("Deployment", "web", replicas=-1), "Deployment/web: spec.replicas: "),
        "a fraction of a replica": (workload("Deployment", "web", replicas=1.5), "Deployment/web: spec.replicas: "),
        "no name": (node(""), "Node: metadata.name: missing"),
        "no containers": (pod("p", containers=[]), "Pod/default/p: spec.containers: missing"),
        "a request above its limit": (
            workload("Job", "j", pod_spec(containers=OVER_LIMIT)),
            "Job/default/j: spec.template.spec.containers[0].resources.requests[cpu]: above its limit",
        ),
        "containers that ask for more than their pod": (
            pod("p", cpu=2, resources={"requests": {"cpu": 1}}),
            "Pod/default/p: spec.resources.requests[cpu]: below the sum",
        ),
        "containers that ask for more than their pod's limit": (
            pod("p", cpu=2, resources={"limits": {"cpu": 1}}),
            "Pod/default/p: spec.resources.requests[cpu]: above its limit",
        ),
        "a retired version": (
            manifest("extensions/v1beta1", "Deployment", "web"),
            "Deployment/web: apiVersion and kind: expected apps/v1 Deployment",
        ),
        "a kind in the wrong case": (manifest("v1", "pod", "p"), "pod/p: apiVersion and kind: expected v1 Pod"),
        "a Cluster API kind in the wrong case": (
            manifest("cluster.x-k8s.io/v1beta2", "Machinedeployment", "g"),
            "Machinedeployment/g: kind: expected MachineDeployment, not Machinedeployment",
        ),
        "an OpenShift kind in the wrong case": (
            manifest("machine.openshift.io/v1beta1", "machineset", "g"),
            "machineset/g: kind: expected MachineSet, not machineset",
        ),
        "a misspelt kind": (
            manifest("apps/v1", "Deploymnet", "web"),
            "Deploymnet/web: apiVersion and kind: expected apps/v1 Deployment, not apps/v1 Deploymnet",
        ),
        "a kind in look-alike letters": (manifest("v1", "P\u043ed", "p"), "P\u043ed/p: kind: must be ASCII"),
        "an unknown field in a NodeGroup": (
            node_group("g", maxsize=3),
            "NodeGroup/g: spec: Object contains unknown field `maxsize`",
        ),
        "an unknown field deep in a NodeGroup": (
            node_group("g", {"csiDrivers": [{"name": "d", "limit": 3}]}),
            "NodeGroup/g: spec.template.csiDrivers[0]: Object contains unknown field `limit`",
        ),
    },
)
def test_a_bad_object_is_named_with_its_field(tmp_path, bad, start):
    assert refusal(tmp_path, as_list(bad)).startswith(start)


@table(
    ("content", "start"),
    {
        "cut-off JSON": ('{"kind":\n"Node",\n"a', "line 3: not valid JSON"),
        "a tab in YAML": ("a:\n\tb: 1\n", "line 2: not valid YAML"),
        "a template": ("kind: Pod\nspec: {{ .Values.spec }}\n", "line 2: a key must be text"),
        "objects with no dashes between": (yaml_node("a") + yaml_node("b"), "line 5: 'apiVersion' appears twice"),
        "kubectl's table": ("NAME   STATUS\na      Ready\n", "not a Kubernetes object"),
        "a bare list": ('[{"kind": "Node"}]', "not a Kubernetes object"),
        "no kind": ("metadata: {name: a}", "an object has no kind: the one named a"),
        "no apiVersion": ("kind: Node\nmetadata: {name: a}", "an object has no apiVersion: the one named a"),
        "Latin-1": ("a: 1\nb: Zoë\n".encode("latin-1"), "line 2: not UTF-8 or UTF-16 text"),
        "cut-off UTF-16": ("a: 1".encode("utf-16")[:-1], "'utf-16-le' codec can't decode"),
    },
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, start):
    assert refusal(tmp_path, content).startswith(start)


ONLY_IF_SMALL = "not valid JSON: comments, --- and trailing commas are allowed only in JSON under 1 MiB"
REMOVE_TEXT = "remove the text before the JSON, which starts on line"


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 1}], ids=["compact", "indented"])
@pytest.mark.parametrize(
    ("form", "end"),
    [
        ("// prod\n{}", f"line 1: {REMOVE_TEXT} 2"),
        ("# prod\r\n\r\n$ kubectl get nodes -o json\r\n\r\n{}", f"line 3: {REMOVE_TEXT} 5"),
        ("Warning: v1 Endpoints is deprecated\n{}", f"line 1: {REMOVE_TEXT} 2"),
        ("{}\n// prod\n", "not valid JSON: JSON has no comments; remove this one"),
        ("{}\n# prod\n", ONLY_IF_SMALL),
        ('{{"items": [\n  # prod\n{}]}}', f"line 2: {ONLY_IF_SMALL}"),
        ('{{"kind": "List",\n  # prod\n"items": [{}]}}', f"line 2: {ONLY_IF_SMALL}"),
        ("{0}\n---\n{0}", ONLY_IF_SMALL),
        ('{{"items": [{},]}}', ONLY_IF_SMALL),
    ],
)
def test_what_was_added_to_large_json_is_named(tmp_path, layout, form, end):
    large = json.dumps(node("a") | {"padding": "x" * 2**20}, **layout)
    assert refusal(tmp_path, form.format(large)).endswith(end)


@pytest.mark.parametrize("before", ["# prod\n", "---\n", "kind: List\nitems: [\n", "kind: List\r\nitems: [\r\n"])
def test_yaml_before_json_is_not_blamed_for_a_later_fault(tmp_path, before):
    assert "not valid YAML" in refusal(tmp_path, before + '{"kind": "Node"')


def test_a_message_holds_no_values_of_an_unidentified_object(tmp_path):
    assert refusal(tmp_path, "data: {password: hunter2}") == "an object has no kind: the one with the fields data"
