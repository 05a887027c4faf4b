"""The API server's URL paths for kinds and objects."""

from urllib.parse import quote

from berth.kube.objects.kind_spec import plural
from berth.kube.objects.machine_api import MachineApiObject
from berth.kube.objects.meta import KubeObject


def api_path(api_version: str, kind_name: str, namespace: str = "", name: str = "") -> str:
    parts = ["namespaces", namespace] if namespace else []
    parts += [plural(kind_name), name] if name else [plural(kind_name)]
    root = "apis" if "/" in api_version else "api"
    return f"/{root}/{api_version}/{'/'.join(quote(part, safe='') for part in parts)}"


def collection_path(kind: type[KubeObject]) -> str:
    """The path that lists a kind across all namespaces."""
    return api_path(kind.api_version, kind.__name__)


def object_path(found: KubeObject) -> str:
    namespace = found.metadata.namespace if found.namespaced else ""
    version = found.written_api_version if isinstance(found, MachineApiObject) else found.api_version
    return api_path(version, type(found).__name__, namespace, found.name)
