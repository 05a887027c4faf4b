"""Whether native pod-level resources are safe to use on this cluster."""

from berth.cluster.store import Store
from berth.kube.objects.node import Node
from berth.kube.version import parse_version
from berth.reason import some_of
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import api_path

_ON_BY_DEFAULT_SINCE = (1, 34)


async def server_keeps_field(client: ApiClient, namespace: str) -> bool:
    """Whether the API server keeps `spec.resources`, which it silently drops with the PodLevelResources gate off.

    The dry run creates a PodTemplate, since no quota or pod policy refuses one.
    """
    spec = {"containers": [{"name": "probe", "image": "probe"}], "resources": {"limits": {"memory": "1Gi"}}}
    body = {"metadata": {"generateName": "berth-probe-"}, "template": {"spec": spec}}
    answer = await client.create(f"{api_path('v1', 'PodTemplate', namespace)}?dryRun=All", body)
    return bool(answer["template"]["spec"].get("resources"))


def kubelets_lacking(store: Store) -> str | None:
    """Names the kubelets that may lack pod-level resources, or returns None.

    They fail such a pod, or ignore its limits.
    """
    versions = {name: parse_version(node.status.node_info.kubelet_version) for name, node in store.all(Node).items()}
    lacking = [name for name, version in versions.items() if version < _ON_BY_DEFAULT_SINCE]
    return f"these kubelets are not known to be 1.34 or later: {some_of(sorted(lacking))}" if lacking else None
