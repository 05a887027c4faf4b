"""The custom kinds that a sandbox has: Berth's own, and ClusterProfile and the machine APIs' without their schemas."""

import asyncio
from collections.abc import Sequence

from berth.fleet.hub import CLUSTER_PROFILE
from berth.kube.objects import cluster_api
from berth.kube.objects.crd import definitions
from berth.kube.objects.kinds import MACHINE_KINDS, api_group, plural
from berth.kube.objects.machine_api import BaseMachine
from berth.kube.objects.meta import KubeObject
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.sandbox.recreate import Manifest

_ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


async def install_definitions(client: ApiClient) -> None:
    wanted = [*definitions(), *map(_of_machine_api, MACHINE_KINDS), without_schema(*CLUSTER_PROFILE)]
    for found in wanted:
        await client.create(api_path("apiextensions.k8s.io/v1", "CustomResourceDefinition"), found)
    async with asyncio.timeout(60):
        for spec in (found["spec"] for found in wanted):
            while not await _is_served(client, f"{spec['group']}/{spec['versions'][0]['name']}", spec["names"]["kind"]):
                await asyncio.sleep(0.1)


async def _is_served(client: ApiClient, api_version: str, kind: str) -> bool:
    try:
        await client.get(api_path(api_version, kind))
    except ApiError:
        return False
    return True


def without_schema(api_version: str, kind: str, older: Sequence[str] = (), **subresources: Manifest) -> Manifest:
    (group, version), name = api_version.split("/"), plural(kind)
    common = {"served": True, "schema": _ANY_FIELDS, "subresources": {"status": {}} | subresources}
    versions = [common | {"name": each, "storage": each == version} for each in (version, *older)]
    return {
        "metadata": {"name": f"{name}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": name}, "versions": versions},
    }


def _of_machine_api(kind: type[KubeObject]) -> Manifest:
    older = ["v1beta1"] if api_group(kind.api_version) == cluster_api.GROUP else []
    return without_schema(
        kind.api_version, kind.__name__, older, **{} if issubclass(kind, BaseMachine) else {"scale": _SCALE}
    )
