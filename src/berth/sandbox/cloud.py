"""A simulated cloud with its CSI controller, which provisions, attaches and detaches volumes within attach limits."""

from functools import partial

from berth.cluster.state import Cluster
from berth.kube.objects.node import HOSTNAME, ZONE, Node
from berth.kube.objects.storage import (
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from berth.kube.read.decode import decode_object
from berth.runtime.client.api import ApiClient, ApiError, timestamp
from berth.runtime.client.paths import collection_path, object_path
from berth.runtime.node_edits import node_path
from berth.sandbox.delayed_actions import DelayedAction
from berth.sandbox.settings import Delays, installed_drivers

_FINALIZER = "sandbox.berth.dev/attacher"
_PROVISIONED = "sandbox.berth.dev/provisioned"
_NO_DRIVER = "the node's CSINode does not list the driver"
_NO_SLOT = "rpc error: code = Internal desc = attachment limit exceeded"


class Cloud:
    def __init__(self, client: ApiClient, cluster: Cluster, delays: Delays) -> None:
        self._client = client
        self._cluster = cluster
        self._delays = delays
        self._granted: dict[str, set[str]] = {}  # by node, the UIDs of attachments whose status may not show it yet
        self._reported: dict[str, dict[str, int | None]] = {}  # by node, the last limits in its CSINode

    def attachment_chores(self, name: str, attachments: list[VolumeAttachment]) -> list[DelayedAction]:
        limits = self._true_limits(name)
        before = self._granted.get(name, set())
        using_slots = [found for found in attachments if found.status.attached or found.metadata.uid in before]
        actions = []
        for found in sorted(attachments, key=lambda found: (found.created, found.name)):
            uid, limit = found.metadata.uid, limits.get(found.spec.attacher)
            if found.metadata.deletion_timestamp:
                actions.append(DelayedAction(("detach", uid), self._delays.detach, partial(self._detach, found)))
            elif not found.status.attached and found.spec.attacher not in limits:
                if found.status.attach_error is None:
                    actions.append(DelayedAction(("refuse", uid), 0, partial(self._refuse, found, _NO_DRIVER)))
            elif not found.status.attached:
                taken = sum(other.spec.attacher == found.spec.attacher for other in using_slots)
                if uid not in before and (limit is None or taken < limit):
                    using_slots.append(found)
                if found in using_slots:
                    actions.append(DelayedAction(("attach", uid), 0, partial(self._attach, found)))
                elif found.status.attach_error is None:
                    actions.append(DelayedAction(("refuse", uid), 0, partial(self._refuse, found, _NO_SLOT)))
        self._granted[name] = {found.metadata.uid for found in using_slots}
        return actions

    def claim_chores(self, claim: PersistentVolumeClaim) -> list[DelayedAction]:
        catalog = self._cluster.volumes
        storage_class = catalog.class_of(claim)
        if claim.spec.volume_name or catalog.volume_of(claim) or not (storage_class and storage_class.can_provision):
            return []
        selected = claim.metadata.annotations.get(SELECTED_NODE, "")
        node = self._cluster.get(Node, selected)
        if node is None and storage_class.volume_binding_mode != "Immediate":
            look_up = partial(self._look_up_node, claim, storage_class, selected)
            return [DelayedAction(("look up", claim.metadata.resource_version), 0, look_up)] if selected else []
        return [
            DelayedAction(("provision", claim.metadata.uid), 0, partial(self._provision, claim, storage_class, node))
        ]

    def volume_chores(self, volume: PersistentVolume) -> list[DelayedAction]:
        if volume.status.phase != "Released" or _PROVISIONED not in volume.metadata.annotations:
            return []
        return [DelayedAction(("delete", volume.metadata.uid), 0, partial(self._client.delete, object_path(volume)))]

    def _true_limits(self, name: str) -> dict[str, int | None]:
        """The attach limits that the cloud enforces on the node, by driver.

        A driver that has never registered cannot attach. One that is restarting still can.
        """
        node, info = self._cluster.get(Node, name), self._cluster.nodes.infos.get(name)
        reported = self._reported.setdefault(name, {})
        reported |= (info and info.attach_limits) or {}
        installed = installed_drivers(node) if node else {}
        return {driver: installed.get(driver, limit) for driver, limit in reported.items()}

    async def _attach(self, attachment: VolumeAttachment) -> None:
        await self._client.patch(object_path(attachment), {"metadata": {"finalizers": [_FINALIZER]}})
        await self._client.patch(
            f"{object_path(attachment)}/status", {"status": {"attached": True, "attachError": None}}
        )

    async def _refuse(self, attachment: VolumeAttachment, message: str) -> None:
        status = {"attached": False, "attachError": {"message": message, "time": timestamp()}}
        await self._client.patch(f"{object_path(attachment)}/status", {"status": status})

    async def _detach(self, attachment: VolumeAttachment) -> None:
        await self._client.patch(
            object_path(attachment), {"metadata": {"uid": attachment.metadata.uid, "finalizers": None}}
        )

    async def _look_up_node(self, claim: PersistentVolumeClaim, storage_class: StorageClass, name: str) -> None:
        """Gets a selected node that the watch may not show yet, and provisions for it.

        If the node is gone, it removes the selected-node annotation, so that the scheduler chooses again.
        """
        try:
            node = decode_object(Node, await self._client.request("GET", node_path(name)))
        except ApiError as error:
            if error.status != 404:
                raise
            unselected = {"resourceVersion": claim.metadata.resource_version, "annotations": {SELECTED_NODE: None}}
            await self._client.patch(object_path(claim), {"metadata": unselected})
        else:
            await self._provision(claim, storage_class, node)

    async def _provision(self, claim: PersistentVolumeClaim, storage_class: StorageClass, node: Node | None) -> None:
        name, meta = f"pvc-{claim.metadata.uid}", claim.metadata
        is_csi = self._cluster.volumes.is_csi_driver(storage_class.driver, storage_class)
        spec: dict[str, object] = {
            "accessModes": claim.spec.access_modes,
            "capacity": {"storage": str(claim.size)},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
            },
            "storageClassName": storage_class.name,
            "volumeMode": claim.spec.volume_mode,
        }
        spec |= (
            {"csi": {"driver": storage_class.driver, "volumeHandle": name}}
            if is_csi
            else {"hostPath": {"path": f"/{name}"}}
        )
        key = ZONE if is_csi else HOSTNAME
        if node and key in node.metadata.labels:
            requirement = {"key": key, "operator": "In", "values": [node.metadata.labels[key]]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}
        metadata = {"name": name, "annotations": {_PROVISIONED: "true"}}
        await self._client.create(collection_path(PersistentVolume), {"metadata": metadata, "spec": spec})
