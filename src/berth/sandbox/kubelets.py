"""Simulated kubelets: nodes become ready, drivers register, and pods start and stop."""

from functools import partial

from berth.cluster.state import Cluster
from berth.kube.objects.node import ZONE, Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import CSIDriver, CSINode, PersistentVolumeClaim, VolumeAttachment
from berth.kube.objects.volume_sources import VolumeId
from berth.runtime.client.api import STRATEGIC_MERGE, ApiClient, timestamp
from berth.runtime.client.paths import collection_path, object_path
from berth.sandbox.delayed_actions import DelayedAction
from berth.sandbox.settings import Delays, driver_delay, installed_drivers

_MANAGED_ATTACH = "volumes.kubernetes.io/controller-managed-attach-detach"
_NODE_INFO = {"kubeletVersion": "v1.34.3"}
_CONDITIONS_OF_A_STARTED_POD = ("Initialized", "ContainersReady", "Ready")


class Kubelets:
    def __init__(self, client: ApiClient, cluster: Cluster, delays: Delays) -> None:
        self._client = client
        self._cluster = cluster
        self._delays = delays

    def actions(self, node: Node, attachments: list[VolumeAttachment]) -> list[DelayedAction]:
        """What the node's kubelet has left to do."""
        info, actions = self._cluster.nodes.infos[node.name], []
        if _MANAGED_ATTACH not in node.metadata.annotations or node.condition("Ready") is None:
            actions.append(DelayedAction(("register", node.metadata.uid), 0, lambda: self._register_node(node)))
        if installed_drivers(node).keys() - (info.attach_limits or {}).keys():
            delay, known = driver_delay(node, self._delays), self._cluster.get(CSINode, node.name)
            # The CSINode's resourceVersion tells a second driver restart from the first, if both arrive at once.
            identity = ("drivers", node.metadata.uid, delay, known and known.metadata.resource_version)
            actions.append(DelayedAction(identity, delay, lambda: self._register_drivers(node)))
        if node.condition("Ready") != "True":
            return actions
        attached = {self._cluster.volumes.attachment_id(found) for found in attachments if found.status.attached}
        for pod in info.pods.values():
            if pod.terminating:
                actions.append(
                    DelayedAction(("stop", pod.metadata.uid), self._delays.pod_stop, partial(self._stop, pod))
                )
            elif pod.phase == "Pending" and self._can_mount(pod, attached):
                actions.append(
                    DelayedAction(("start", pod.metadata.uid), self._delays.pod_start, partial(self._start, pod))
                )
        return actions

    def _can_mount(self, pod: Pod, attached: set[VolumeId]) -> bool:
        cluster = self._cluster
        registered = cluster.nodes.infos[pod.node_name].attach_limits or {}
        for key in pod.claim_keys:
            claim = cluster.get(PersistentVolumeClaim, key)
            volume = cluster.volumes.volume_of(claim) if claim and claim.bound else None
            if volume is None:
                return False
            if driver := volume.id.driver:
                settings = cluster.get(CSIDriver, driver)
                if driver not in registered or not (
                    volume.id in attached or (settings and not settings.spec.attach_required)
                ):
                    return False
        return all(volume.csi.driver in registered for volume in pod.volumes if volume.csi)

    async def _register_node(self, node: Node) -> None:
        await self._client.patch(object_path(node), {"metadata": {"annotations": {_MANAGED_ATTACH: "true"}}})
        if not node.status.node_info.kubelet_version:
            await self._client.patch(f"{object_path(node)}/status", {"status": {"nodeInfo": _NODE_INFO}})
        if node.condition("Ready") is None:
            ready = {
                "type": "Ready",
                "status": "True",
                "lastHeartbeatTime": timestamp(),
                "lastTransitionTime": timestamp(),
            }
            await self._client.patch(
                f"{object_path(node)}/status", {"status": {"conditions": [ready]}}, STRATEGIC_MERGE
            )

    async def _register_drivers(self, node: Node) -> None:
        known = self._cluster.get(CSINode, node.name)
        drivers = [
            {"name": name, "nodeID": node.name, "topologyKeys": [ZONE] if ZONE in node.metadata.labels else []}
            | ({} if limit is None else {"allocatable": {"count": limit}})
            for name, limit in installed_drivers(node).items()
            if not (known and name in known.limits)
        ]
        if known:
            await self._client.patch(object_path(known), {"spec": {"drivers": drivers}}, STRATEGIC_MERGE)
        else:
            owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.metadata.uid}
            metadata = {"name": node.name, "ownerReferences": [owner]}
            await self._client.create(collection_path(CSINode), {"metadata": metadata, "spec": {"drivers": drivers}})

    async def _start(self, pod: Pod) -> None:
        now = timestamp()
        status = {
            "phase": "Running",
            "startTime": now,
            "conditions": [
                {"type": name, "status": "True", "lastTransitionTime": now} for name in _CONDITIONS_OF_A_STARTED_POD
            ],
            "containerStatuses": [
                {"name": each.name, "image": each.image, "ready": True, "state": {"running": {"startedAt": now}}}
                for each in pod.shape.spec.containers
            ],
        }
        body = {"metadata": {"uid": pod.metadata.uid}, "status": status}
        await self._client.patch(f"{object_path(pod)}/status", body, STRATEGIC_MERGE)

    async def _stop(self, pod: Pod) -> None:
        await self._client.delete(object_path(pod), pod.metadata.uid, gracePeriodSeconds=0)
