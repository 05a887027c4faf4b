"""Puts future nodes into the cluster: new ones from a template, and booting ones as they will be."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from berth.cluster.admission.pods import PodAdmission
from berth.cluster.admission.workloads.daemons import daemon_for, daemon_prototype, wanted_on
from berth.cluster.admission.workloads.factory import ensure_ephemeral_claims
from berth.cluster.devices.bound_pods import with_new_devices
from berth.cluster.devices.local_slices import delete_slices, published_by, slices_for
from berth.cluster.owners import controller_of
from berth.cluster.state import Cluster
from berth.kube.objects.meta import ObjectMeta
from berth.kube.objects.node import HOSTNAME, ZONE, Node, NodeSpec, NodeStatus
from berth.kube.objects.pod import MIRROR, Pod
from berth.kube.objects.storage import AttachLimit, CSINode, CSINodeDriver, CSINodeSpec, CSIStorageCapacity
from berth.kube.objects.workloads import DaemonSet
from berth.kube.selectors import LabelSelector
from berth.kube.well_known import ATTACH_LIMIT_TAINT
from berth.nodegroups.local_storage import LocalStorage, new_node_storage
from berth.nodegroups.provider import SIMULATED_FOR
from berth.nodegroups.taints import startup_taints
from berth.nodegroups.template import Template
from berth.scheduling.choice import place
from berth.scheduling.engine import evaluate
from berth.scheduling.queue_sort import queue_key

_MODELS_SEARCHED = 10  # for DaemonSet pods, since any one node may be between two of them


class NodeBuilder:
    """Adds simulated nodes of these templates to a cluster, each with its CSINode, slices and DaemonSet pods."""

    def __init__(self, cluster: Cluster, templates: list[Template]) -> None:
        self._cluster = cluster
        admission = PodAdmission(cluster)
        daemon_sets = [found for found in cluster.in_order(DaemonSet) if not found.metadata.deletion_timestamp]
        declared = [daemon_prototype(admission, daemon_set, sidecars=True) for daemon_set in daemon_sets]
        self._declared = declared
        self._daemons: dict[Template, list[Pod]] = {}
        self._storage: dict[Template, dict[str, LocalStorage]] = {}
        self.learn(templates)
        self.daemons_left_out: set[tuple[str, str]] = (
            set()
        )  # a DaemonSet, and a group whose nodes lack the resources for it
        self._waiting_daemons = defaultdict(list)
        for pod in cluster.pending.values():
            self._waiting_daemons[pod.pinned_to].append(pod)

    def learn(self, templates: list[Template]) -> None:
        """Prepares to add nodes of these templates too."""
        by_models: dict[tuple[str, ...], list[Pod]] = {}
        for each in templates:
            # An offering that has no node yet runs what the group's other nodes run.
            models = (each.models or (each.group.members if each.offering else []))[:_MODELS_SEARCHED]
            if (names := tuple(node.name for node in models)) not in by_models:
                by_models[names] = sorted(self._declared + self._copied_daemons(models), key=queue_key)
            self._daemons[each], self._storage[each] = by_models[names], new_node_storage(self._cluster, each)

    def add(self, template: Template, name: str, assumed_drivers: Iterable[str] = ()) -> None:
        """Adds a node. It also lists `assumed_drivers`, with no limit, to ask what it could take if it had them."""
        meta = ObjectMeta(name, labels=template.labels_for(name), annotations={SIMULATED_FOR: template.group.name})
        status = NodeStatus(
            capacity=template.capacity,
            allocatable=template.allocatable,
            declared_features=template.declared_features or (),
        )
        self._cluster.upsert(Node(NodeSpec(template.taints), status, metadata=meta))
        self._add_drivers_and_daemons(template, name, dict.fromkeys(assumed_drivers) | template.drivers.limits)

    def remove(self, template: Template, name: str) -> None:
        cluster = self._cluster
        for key in list(cluster.nodes.infos[name].pods):
            cluster.delete(Pod, key)
        for class_name in self._storage[template]:
            cluster.delete(CSIStorageCapacity, f"default/{name}/{class_name}")
        delete_slices(cluster, name)
        cluster.delete(CSINode, name)
        cluster.delete(Node, name)

    def finish_booting(self, template: Template, node: Node, now: datetime) -> None:
        """Replaces a booting node with the node that it will become. An old node is not expected to lose its taints."""
        lifted = [*startup_taints(self._cluster, node), *template.group.startup_taints] if node.is_young(now) else []
        taints = tuple(each for each in node.spec.taints if each not in lifted and each.key != ATTACH_LIMIT_TAINT)
        reported = {name: amount for name, amount in node.allocatable.items() if amount}
        self._cluster.upsert(
            Node(
                replace(node.spec, taints=taints),
                replace(node.status, allocatable=template.allocatable | reported),
                metadata=replace(node.metadata, labels=template.labels_for(node.name) | node.metadata.labels),
            )
        )
        for plugin in list(self._cluster.nodes.infos[node.name].csi_plugins.values()):
            self._cluster.upsert(replace(plugin, host_folders=()))  # so that its state no longer counts
        limits = self._cluster.nodes.infos[node.name].attach_limits or {}
        self._add_drivers_and_daemons(template, node.name, template.drivers.limits | limits)

    def _add_drivers_and_daemons(self, template: Template, name: str, limits: dict[str, int | None]) -> None:
        cluster = self._cluster
        drivers = tuple(CSINodeDriver(driver, AttachLimit(limit), (ZONE,)) for driver, limit in limits.items())
        cluster.upsert(CSINode(CSINodeSpec(drivers), metadata=ObjectMeta(name)))
        here = LabelSelector({HOSTNAME: cluster.all(Node)[name].metadata.labels[HOSTNAME]})
        for class_name, (largest, total) in self._storage[template].items():
            meta = ObjectMeta(f"{name}/{class_name}")
            cluster.upsert(CSIStorageCapacity(class_name, here, total, largest, metadata=meta))
        self._publish_slices(template, name)
        info = cluster.nodes.infos[name]
        present = {_series(pod) for pod in (*info.pods.values(), *self._waiting_daemons[name])}
        for daemon in self._daemons[template]:
            series = (daemon.metadata.namespace, daemon.metadata.generate_name)
            wanted = series not in present and wanted_on(cluster, daemon)[info.row]
            if wanted and not self._run_daemon(daemon_for(cluster, daemon, name), info.row):
                self.daemons_left_out.add(("/".join(series).removesuffix("-"), template.group.name))

    def _publish_slices(self, template: Template, name: str) -> None:
        cluster, drivers = self._cluster, template.devices.drivers
        if lacking := template.devices.lacking(cluster, cluster.all(Node)[name]):
            delete_slices(cluster, name, keeping=published_by(cluster, name))
            for found in slices_for(name, {driver: drivers[driver] for driver in sorted(lacking)}):
                cluster.upsert(found)

    def _run_daemon(self, pod: Pod, row: int) -> bool:
        pod = replace(pod, outside_quota=True)
        ensure_ephemeral_claims(self._cluster, pod)
        fit = evaluate(self._cluster, pod)
        if fit.feasible[row]:
            place(fit, row)
            return True
        # What blocks it, such as a driver that is not known yet, may pass, so its requests are reserved.
        info = self._cluster.nodes.at(row)
        if has_resources := all(info.free(resource) >= amount for resource, amount in fit.state.requests.items()):
            self._cluster.upsert(with_new_devices(self._cluster, replace(pod, node_name=info.name, volumes=())))
        return has_resources

    def _copied_daemons(self, models: list[Node]) -> list[Pod]:
        """Static pods, and DaemonSet pods whose DaemonSet is not in the input."""
        cluster, copies = self._cluster, {}
        for node in models:
            for _, pod in sorted(cluster.nodes.infos[node.name].pods.items()):
                series = _series(pod)
                if series and series not in copies and not isinstance(controller_of(cluster, pod), DaemonSet):
                    meta = pod.metadata
                    bare = ObjectMeta(generate_name=series[1], namespace=meta.namespace, labels=meta.labels)
                    volumes = tuple(volume for volume in pod.volumes if not volume.persistent_volume_claim)
                    copies[series] = Pod(pod.shape, volumes=volumes, metadata=bare)
        return list(copies.values())


def _series(pod: Pod) -> tuple[str, str] | None:
    """Names the set of one-per-node pods that this pod belongs to, if any: a namespace and a name prefix."""
    meta, owner = pod.metadata, pod.metadata.controller
    if MIRROR in meta.annotations:
        return meta.namespace, meta.name.removesuffix(pod.node_name)
    if not pod.is_daemon:
        return None
    return meta.namespace, f"{owner.name}-" if owner else meta.generate_name or meta.name.replace(pod.node_name, "")
