"""Whatever a real API server accepts, the commands and an informer cache read. The objects are mutated with a seed."""

import asyncio
import contextlib
import copy
import json
import os
import random

import pytest

from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.pod import Pod
from berth.runtime.client.paths import api_path
from berth.runtime.informer.cache import InformerCache
from berth.sandbox.up import client_of
from tests import builders as make
from tests.api import HANG_SECONDS, RefusedError
from tests.live.stage import csi_node

ODD = {
    int: [-1, 0, 2 * 10**9, 2**31 - 1, -(2**31), 2**40 + 1, 2**62, 2**63 - 1, -(2**63)],
    str: ["", "0", "-1", "1e2000", "1e-2000", "9" * 60, "8Ei", "100%", "0000-01-01T00:00:00Z", "9999-12-31T23:59:59Z"],
}
TRIES = 400 * int(os.environ.get("FUZZ_TIMES", "1"))
# A controller would act on these, and make billions of pods. The server only says what it would store.
DRY_RUN = ("DaemonSet", "Job", "ReplicaSet", "StatefulSet")


def pod_spec(**more):
    term = {"topologyKey": make.HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
    above = {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["1"]}]}
    main = make.container(cpu="1m", memory="1Mi", limits={"ephemeral-storage": "1"}) | {
        "ports": [{"containerPort": 80}]
    }
    return {
        "containers": [main, make.container("second", {"memory": "1Mi", "cpu": "1m"})],
        "initContainers": [make.container("side", cpu="1m") | {"restartPolicy": "Always"}],
        "terminationGracePeriodSeconds": 30,
        "affinity": {
            "nodeAffinity": {make.PREFERRED: [{"weight": 1, "preference": above}]},
            "podAntiAffinity": {make.PREFERRED: [{"weight": 1, "podAffinityTerm": term}]},
        },
        "topologySpreadConstraints": [term | {"maxSkew": 1, "minDomains": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    } | more


def originals():
    amounts = ("min", "max", "default", "defaultRequest", "maxLimitRequestRatio")
    ranges = [{"limits": [{"type": "Container", field: {"memory": "1"}}]} for field in amounts]
    shared = {"annotations": {"berth.dev/share-burstable-limits": "true", "karpenter.sh/do-not-disrupt": "0"}}
    images = {"images": [{"names": ["app:latest"], "sizeBytes": 1}]}
    return [
        *(
            make.pod("x", on, {"app": "web"}, shared | make.owner("Thing", "t"), **pod_spec())
            for on in (None, "a", "b")
        ),
        *(make.manifest("v1", "LimitRange", "ranged/x", spec=spec) for spec in ranges),
        make.workload("Deployment", "ranged/x", pod_spec(), replicas=1, paused=True),
        make.workload("ReplicaSet", "x", pod_spec(), replicas=1),
        make.workload("StatefulSet", "x", pod_spec(), replicas=1, ordinals={"start": 1}),
        make.workload("DaemonSet", "x", pod_spec()),
        make.workload("Job", "x", pod_spec(restartPolicy="Never"), parallelism=1, backoffLimit=1, manualSelector=True),
        make.budget("x", {"app": "x"}, maxUnavailable=1),
        make.budget("x", {"app": "x"}, minAvailable="1%"),
        make.claim("x"),
        make.volume("x"),
        make.node("x", cpu="1", room={"pods": "110"}, status=images),
        make.manifest("node.k8s.io/v1", "RuntimeClass", "x", handler="h", overhead={"podFixed": {"memory": "1"}}),
    ]


def leaves(value, field=""):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from leaves(item, key)
        elif type(item) is int or (type(item) is str and (item[0].isdigit() or field in ("requests", "limits"))):
            yield value, key


def mutated(rng, original, name):
    found = copy.deepcopy(original)
    found["metadata"]["name"] = name
    for owner in found["metadata"].get("ownerReferences", ()):
        owner["uid"] = "unknown"
    holder, key = rng.choice(list(leaves(found)))
    holder[key] = rng.choice(ODD[type(holder[key])])
    return found


@pytest.fixture(scope="module")
def stored(shared_stage):
    """The mutated objects that the server accepted, as it returned them."""
    api = shared_stage.up(csi_node("a", 4), csi_node("b", 4), make.storage_class(), scheduler=False)
    api.create(make.manifest("v1", "Namespace", "ranged"))
    rng, choices, accepted = random.Random(1), originals(), []
    for number in range(TRIES):
        found = mutated(rng, rng.choice(choices), f"odd-{number}")
        is_namespaced = REGISTRY.find(found["apiVersion"], found["kind"]).namespaced
        path = api_path(
            found["apiVersion"], found["kind"], found["metadata"].get("namespace", "default") * is_namespaced
        )
        with contextlib.suppress(RefusedError):
            accepted.append(api.call("POST", path + "?dryRun=All" * (found["kind"] in DRY_RUN), found))
    assert {each["kind"] for each in accepted} == {each["kind"] for each in choices}
    return accepted


def test_an_informer_cache_holds_every_object(shared_stage, stored):
    async def synced():
        async with client_of(shared_stage.plane) as client, asyncio.TaskGroup() as tasks:
            cache = InformerCache(client, [kind for kind in REGISTRY.kinds if not REGISTRY[kind].optional])
            running = tasks.create_task(cache.run())
            await asyncio.wait_for(cache.current.wait(), HANG_SECONDS)
            running.cancel()
        return cache.cluster

    cluster = asyncio.run(synced())
    held = {(kind.__name__, found.name) for kind in REGISTRY.kinds for found in cluster.all(kind).values()}
    assert held >= {(each["kind"], each["metadata"]["name"]) for each in stored if each["kind"] not in DRY_RUN}
    on_a = {f"default/{each['metadata']['name']}" for each in stored if each.get("spec", {}).get("nodeName") == "a"}
    assert cluster.nodes.infos["a"].pods.keys() == on_a
    assert any(cluster.get(Pod, key).metadata.unreadable for key in on_a)


@pytest.mark.parametrize(
    ("command", "source"),
    [("plan", "dump"), ("limits", "dump"), ("doctor", "live"), ("upgrade plan --profile fastest", "live")],
)
def test_a_command_answers_and_warns(shared_stage, stored, tmp_path, command, source):
    (dump := tmp_path / "dump.json").write_text(make.as_list(stored, make.node("a", 1000), make.node("b", 1000)))
    done = shared_stage.berth(*command.split(), "-o", "json", *(["-f", dump] if source == "dump" else []))
    assert done.returncode in (0, 1), done.stderr
    assert "field-unreadable" in {each["code"] for each in json.loads(done.stdout)["warnings"]}
