"""Installs the sandbox's CRDs: Berth's own, and schemaless ones for ClusterProfile and the other optional kinds."""

import asyncio
from collections.abc import Sequence

from berth.fleet.hub import CLUSTER_PROFILE
from berth.kube.objects.crd import definitions
from berth.kube.objects.kind_spec import KindSpec, plural
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.machine_api import BaseMachine
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path
from berth.sandbox.recreate import Manifest

_ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


async def install_definitions(client: ApiClient) -> None:
    third_party = [spec for spec in REGISTRY if spec.optional and spec.load_step and not spec.is_berths_own]
    wanted = [*definitions(), *map(_definition_of, third_party), without_schema(*CLUSTER_PROFILE)]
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


def _definition_of(spec: KindSpec) -> Manifest:
    subresources = {"scale": _SCALE} if spec.is_machine_api and not issubclass(spec.type, BaseMachine) else {}
    definition = without_schema(spec.type.api_version, spec.name, spec.older_versions, **subresources)
    definition["spec"]["scope"] = "Namespaced" if spec.type.namespaced else "Cluster"
    return definition
