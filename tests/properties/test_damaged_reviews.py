"""Whatever is sent to a webhook, it answers the review or says that it is not one."""

import asyncio
import base64
import json
from types import SimpleNamespace

from msgspec import inspect

from berth.cluster.assumptions import Assumptions
from berth.cluster.state import Cluster
from berth.guard.live.gate import Gate
from berth.kube.objects.pod import PodDocument
from berth.limits.live.controller import Limits
from tests import builders as make
from tests.limits import pods as sharing
from tests.properties.fuzzing import as_json, damaged, fuzzed, misspelt, stretched

BINDING = make.manifest("v1", "Binding", "default/p", meta={"uid": "1"}, target={"kind": "Node", "name": "a"})
SHARING = sharing.pod(init=[sharing.container("side", sharing.LIMITED, sidecar=True)])
POD_SHAPE = inspect.type_info(PodDocument)


def review(found, **fields):
    request = {
        "uid": "705ab4f5",
        "kind": {"group": "", "version": "v1", "kind": found["kind"]},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": "default",
        "operation": "CREATE",
        "userInfo": {"username": "someone", "groups": ["system:authenticated"]},
        "object": found,
        "oldObject": None,
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request | fields}


def controller_context(*manifests):
    """A leader whose API server has no such pod. Its cache is not current, so nothing waits for it."""

    async def read(*_, **__):
        return None

    assumptions = Assumptions(cluster := Cluster())
    for found in make.typed(*manifests):
        assumptions.observe(type(found), found.key, found)
    return SimpleNamespace(
        settings=SimpleNamespace(guard=SimpleNamespace(enforce=True), limits_mode="native"),
        cache=SimpleNamespace(cluster=cluster, assumptions=assumptions, current=asyncio.Event()),
        client=SimpleNamespace(read=read),
        may_act=lambda: True,
    )


def posted(body):
    async def read():
        return body

    return SimpleNamespace(read=read)


def validate(body):
    waiting = make.pod("p", meta={"uid": "1"}, claims=["d"])
    gate = Gate(controller_context(make.node("a"), make.csi_node("a", 0), make.bound("d"), waiting))
    gate.on_refusal = lambda pod, node: None
    return asyncio.run(gate.handle(posted(body)))


def mutate(body):
    async def post():
        limits = Limits(controller_context(sharing.limit_range(type="Pod", max={"cpu": "8", "memory": "8Gi"})))
        leading = asyncio.create_task(limits.lead())
        try:
            return await limits.webhooks()[0].handler(posted(body))
        finally:
            leading.cancel()

    return asyncio.run(post())


def damaged_body(chance, sent):
    if chance.random() < 0.8:
        return as_json(damaged(chance, sent))
    return misspelt(chance, json.dumps(sent)).encode(errors="surrogateescape")


def verdict(response, body):
    """None if the body was refused."""
    if response.status == 400:
        assert response.text.startswith("not ")
        return None
    answer = json.loads(response.body)["response"]
    assert answer["uid"] == json.loads(body.decode(errors="replace"), strict=False, parse_int=str)["request"]["uid"]
    return answer


def test_the_reviews_are_valid_before_the_damage():
    assert json.loads(validate(json.dumps(review(BINDING)).encode()).body)["response"]["status"]["code"] == 403
    assert json.loads(mutate(json.dumps(review(SHARING)).encode()).body)["response"]["patchType"] == "JSONPatch"


@fuzzed(200)
def test_a_damaged_binding_is_answered_or_refused(chance):
    body = damaged_body(chance, review(BINDING, subResource="binding"))
    answer = verdict(validate(body), body)
    assert answer is None or answer["allowed"] or answer["status"]["message"]


@fuzzed(300)
def test_a_damaged_pod_is_never_refused(chance):
    odd = json.dumps(review(stretched(chance, SHARING, POD_SHAPE))).encode()
    body = chance.choice([odd, damaged_body(chance, review(SHARING))])
    if answer := verdict(mutate(body), body):
        steps = json.loads(base64.b64decode(answer.get("patch", "W10=")))
        assert answer["allowed"] and all(step["path"].endswith(("/resources", "/annotations")) for step in steps)
