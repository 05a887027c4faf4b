"""Tells whether a CSI driver is running on a node, from the state of its node plugin's pod.

A CSINode cannot tell: it keeps its entry when the driver is killed, and over a reboot. Where no such pod is found, as
with a driver that runs outside Kubernetes or a dump without DaemonSet pods, the CSINode is believed.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.objects.storage import CSINode
from berth.kube.read.decode import decode_object

_UNREADY_CONTAINERS = re.compile(r"containers with unready status: \[(.+)\]")
# Sidecars that take no part in a mount, such as liveness-probe, log-collector, csi-addons and kube-rbac-proxy.
_AUXILIARY = re.compile(r"(^|-)(liveness|livenessprobe|metrics|log|logs|addons|rbac)(-|$)")


def drivers_served_by(pod: Pod) -> frozenset[str]:
    """The CSI drivers whose node plugin this pod is. For nearly every pod there are none.

    A node plugin mounts the kubelet's `plugins_registry`, and `plugins/DRIVER` beside it. Its registrar's arguments
    name the same folder, but snapshots leave arguments out. A Job or a debugging pod may mount both too, so only a
    DaemonSet's pod or a static pod counts.
    """
    may_be_plugin = pod.host_folders and (pod.is_daemon or MIRROR in pod.metadata.annotations)
    return _drivers_in(pod.host_folders) if may_be_plugin else frozenset()


@lru_cache(maxsize=256)
def _drivers_in(host_folders: tuple[str, ...]) -> frozenset[str]:
    paths = [re.sub(r"[/\\]+", "/", f"{path}/") for path in host_folders]
    roots = {path.removesuffix("/plugins_registry/") for path in paths if path.endswith("/plugins_registry/")}
    split = (path.partition("/plugins/") for path in paths)
    folders = {below.partition("/")[0] for root, _, below in split if root in roots}
    return frozenset(folders - {"", "kubernetes.io"})  # the kubelet's own, where volumes are staged


def is_serving(plugin: Pod) -> bool:
    """Whether a node plugin's pod can mount volumes. One that Berth simulates has no phase, and is taken to."""
    if plugin.finished or plugin.terminating:
        return False
    if plugin.ready or not plugin.phase:
        return True
    named = plugin.unready and _UNREADY_CONTAINERS.fullmatch(plugin.unready.message)
    return all(map(_AUXILIARY.search, named[1].split())) if named else False


def unready_drivers(plugins: Iterable[Pod]) -> frozenset[str]:
    """The drivers that have a node plugin among one node's pods, but none that is serving."""
    found: set[str] = set()
    serving: set[str] = set()
    for pod in plugins:
        (serving if is_serving(pod) else found).update(drivers_served_by(pod))
    return frozenset(found - serving)


def drivers_not_back(
    drivers: Iterable[str], csi_node: CSINode | None, pods: Iterable[dict[str, Any]], since: datetime | None
) -> list[str]:
    """Those of the drivers that cannot mount volumes on a node yet, after its update.

    `pods` are the node's pods, as the API server lists them. A Node does not say when it booted, so `since` is a time
    before the boot, such as when the update began, or None if there was no reboot. For some seconds after a boot a
    pod still has its old status, so only a node plugin whose containers all started after `since` counts.
    """
    found: set[str] = set()
    back: set[str] = set()
    for document in pods:
        pod = decode_object(Pod, msgspec.json.encode(document))
        if served := drivers_served_by(pod):
            is_back = is_serving(pod) and (since is None or _started_since(document, since))
            (back if is_back else found).update(served)
    listed = csi_node.limits if csi_node else {}
    return sorted(driver for driver in drivers if driver not in listed or driver in found - back)


def _started_since(document: dict[str, Any], since: datetime) -> bool:
    states = (each.get("state", {}) for each in document.get("status", {}).get("containerStatuses", ()))
    starts = [datetime.fromisoformat(at) for state in states if (at := state.get("running", {}).get("startedAt"))]
    return bool(starts) and min(starts) >= since.replace(microsecond=0)  # Kubernetes keeps whole seconds
