"""The custom kinds that a sandbox has: Berth's own, and the machine APIs' without their schemas."""

import asyncio

from berth.kube import cluster_api
from berth.kube.crd import definitions
from berth.kube.kinds import MACHINE_KINDS
from berth.kube.machine_api import BaseMachine
from berth.kube.meta import KubeObject
from berth.live.client import ApiClient, ApiError
from berth.live.paths import api_path, plural
from berth.sandbox.recreate import Manifest

_ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


async def install_definitions(client: ApiClient) -> None:
    wanted = [*definitions(), *map(_without_schema, MACHINE_KINDS)]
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


def _without_schema(kind: type[KubeObject]) -> Manifest:
    (group, version), name = kind.api_version.split("/"), plural(kind.__name__)
    subresources: Manifest = {"status": {}} | ({} if issubclass(kind, BaseMachine) else {"scale": _SCALE})
    versions = [
        {"name": each, "served": True, "storage": each == version, "schema": _ANY_FIELDS, "subresources": subresources}
        for each in ((version, "v1beta1") if group == cluster_api.GROUP else (version,))
    ]
    names = {"kind": kind.__name__, "plural": name}
    return {
        "metadata": {"name": f"{name}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
    }
