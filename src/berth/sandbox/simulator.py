"""Simulates the kubelets, the storage cloud and the machine APIs. Run as `python -m berth.sandbox.simulator`."""

import asyncio
import sys

import msgspec
import structlog

from berth.cluster.index.grouped import Grouped
from berth.config.target import Target
from berth.kube.objects.kind_spec import Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.runtime.informer.cache import InformerCache
from berth.sandbox.cloud import Cloud
from berth.sandbox.delayed_actions import DelayedAction, DelayedActions
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.machines import Machines
from berth.sandbox.settings import Delays

_PAUSE_SECONDS = 0.02
_log = structlog.get_logger()


class Simulator:
    def __init__(self, client: ApiClient, delays: Delays) -> None:
        self._cache = InformerCache(client, REGISTRY.watched_by(Reader.SANDBOX))
        self._cluster = self._cache.cluster
        self._kubelets = Kubelets(client, self._cluster, delays)
        self._cloud = Cloud(client, self._cluster, delays)
        self._machines = Machines(client, self._cache, delays)
        self._attachments: Grouped[str, str, VolumeAttachment] = Grouped()
        self._touched: set[tuple[type[KubeObject], str]] = set()
        self._work = asyncio.Event()
        self._cache.assumptions.listeners.append(self._note)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cache.run())
            tasks.create_task(self._machines.run())
            actions = DelayedActions(tasks)
            while True:
                await self._work.wait()
                await self._cache.current.wait()
                self._work.clear()
                while self._touched:
                    subject = self._touched.pop()
                    try:
                        actions.set(subject, self._due(*subject))
                    except ValueError as error:
                        _log.error("bad annotation", node=subject[1], error=str(error))
                await asyncio.sleep(_PAUSE_SECONDS)

    def _note(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if isinstance(old, VolumeAttachment):
            self._attachments.drop(old.spec.node_name, old.name)
        if isinstance(new, VolumeAttachment):
            self._attachments.put(new.spec.node_name, new.name, new)
        found = new or old
        match found:
            case Node() | CSINode():
                self._touched.add((Node, found.name))
            case Pod() if found.node_name:
                self._touched.add((Node, found.node_name))
            case VolumeAttachment():
                self._touched.add((Node, found.spec.node_name))
            case PersistentVolumeClaim() | PersistentVolume():
                self._touched.add((type(found), found.key))
                volume = found.id if isinstance(found, PersistentVolume) else self._cluster.volumes.claim_id(found)
                if users := self._cluster.slots.mounted.get(volume):
                    self._touched.update((Node, info.name) for info in self._cluster.nodes.each(users.rows))
            case StorageClass():
                self._touched.update((PersistentVolumeClaim, key) for key in self._cluster.all(PersistentVolumeClaim))
        self._work.set()

    def _due(self, kind: type[KubeObject], key: str) -> list[DelayedAction]:
        found = self._cluster.get(kind, key)
        if isinstance(found, PersistentVolumeClaim):
            return self._cloud.claim_chores(found)
        if isinstance(found, PersistentVolume):
            return self._cloud.volume_chores(found)
        if kind is not Node:
            return []
        attachments = list(self._attachments.get(key, {}).values())
        on_node = self._kubelets.actions(found, attachments) if isinstance(found, Node) else []
        return on_node + self._cloud.attachment_chores(key, attachments)


async def _simulate(kubeconfig: str, delays: str) -> None:
    async with ApiClient(find_context(Target(kubeconfig))) as client:
        await Simulator(client, msgspec.json.decode(delays, type=Delays)).run()


if __name__ == "__main__":
    asyncio.run(_simulate(*sys.argv[1:]))
