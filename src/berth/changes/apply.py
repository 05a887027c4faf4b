"""Lays a change's objects over a cluster, as `kubectl apply` and `kubectl delete` would. No controller acts yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from berth.changes.read import HELM_HOOK, Change
from berth.changes.refusals import claim_over_quota, immutable_field, invalid_selector, over_quota
from berth.changes.result import ChangedObject
from berth.changes.strategy import Strategy, strategy_of
from berth.changes.templates import Template, compare_templates
from berth.cluster.admission.claims import add_claim
from berth.cluster.admission.quota_counts import refused_workloads
from berth.cluster.admission.workloads.members import members
from berth.cluster.admission.workloads.resolve import resolve_workloads
from berth.cluster.load import as_registered
from berth.cluster.removed_nodes import replace_pods_of
from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.objects.quota import ClusterResourceQuota, Quota, ResourceQuota
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.objects.workloads import WORKLOAD_KINDS, Job, OtherWorkload, Workload
from berth.kube.read.documents import Document
from berth.kube.read.files import manifest_of
from berth.kube.read.reapply import keep_applied_state
from berth.kube.read.scope import Sourced
from berth.reason import Reason

_KINDS: tuple[type[KubeObject], ...] = (*REGISTRY.kinds, OtherWorkload)
_RECREATED_BY = (HELM_HOOK, "argocd.argoproj.io/hook")


@dataclass
class Applied:
    objects: list[ChangedObject] = field(default_factory=list)
    refusals: list[Reason] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)
    templates: dict[str, Template] = field(default_factory=dict)  # by workload, where the base has it too
    strategies: dict[str, Strategy] = field(default_factory=dict)
    new_pods: list[Pod] = field(default_factory=list)  # still to be admitted
    deleted_pods: list[Pod] = field(default_factory=list)


def apply_change(
    cluster: Cluster, change: Change, base_workloads: Mapping[str, Sourced], base_warnings: list[Reason]
) -> Applied:
    """Changes the cluster. `base_workloads` has the documents of its workloads, by reference."""
    applied, inventory = Applied(), change.inventory
    _delete(cluster, change, base_warnings, applied)
    for manifest in sorted(change.objects.values(), key=lambda each: _KINDS.index(type(each))):
        applied.objects.append(_apply(cluster, change, manifest, base_workloads, applied))
    new = {each.object: each for each in applied.objects if each.action == "created"}
    quotas: list[Quota] = [*cluster.in_order(ResourceQuota), *cluster.in_order(ClusterResourceQuota)]
    if new and quotas:
        workloads = (each for kind in WORKLOAD_KINDS for each in cluster.all(kind).values())
        inventory.superseded |= {each.ref: each for each in workloads if each.ref not in new}
        for ref, why in refused_workloads(cluster, inventory, quotas).items():
            applied.refusals.append(over_quota(ref, why))
            new[ref].action = "refused"
            cluster.delete(type(change.objects[ref]), change.objects[ref].key)
    applied.warnings += resolve_workloads(cluster, inventory)
    return applied


def _apply(
    cluster: Cluster, change: Change, manifest: KubeObject, base_workloads: Mapping[str, Sourced], applied: Applied
) -> ChangedObject:
    ref, stored = manifest.ref, cluster.get(type(manifest), manifest.key)
    entry = ChangedObject(ref, "configured" if stored else "created", change.locations[ref])
    if isinstance(stored, Job) and not manifest.metadata.annotations.keys().isdisjoint(_RECREATED_BY):
        for pod in members(cluster, stored):  # a hook's Job is deleted before it is created again
            cluster.delete(Pod, pod.key)
        stored = None
    template, written = Template.SAME, (dict[str, Any](), dict[str, Any]())
    if isinstance(manifest, Workload):
        whole = manifest_of(*change.inventory.workload_documents[ref])
        try:
            applied.strategies[ref] = strategy_of(manifest, whole)
        except ValueError as error:
            raise InputError(f"{change.inventory.locate(manifest)}: {error}") from None
        if stored:
            source, document = base_workloads[ref]
            written = manifest_of(source, document), whole
            template = compare_templates(*written, may_be_snapshot=stored.admitted and source != "the cluster")
    new = _laid_over(stored, manifest) if stored else as_registered(manifest)
    refusal = invalid_selector(manifest) or (stored and immutable_field(stored, manifest, template, written))
    if not refusal and isinstance(new, PersistentVolumeClaim):
        refusal = claim_over_quota(cluster, new, cluster.get(PersistentVolumeClaim, new.key))
    if refusal:
        applied.refusals.append(refusal)
        entry.action = "refused"
        return entry
    if stored:
        change.inventory.superseded[ref], applied.templates[ref] = stored, template
        if template is Template.SAME and _is_same(stored, new):
            entry.action = "unchanged"
            return entry
    if isinstance(new, Pod):
        applied.new_pods += [] if stored else [new]
    elif isinstance(new, PersistentVolumeClaim):
        add_claim(cluster, new)
    else:
        cluster.upsert(new)
    return entry


def _laid_over(stored: KubeObject, manifest: KubeObject) -> KubeObject:
    """An apply keeps the labels, annotations and owners that others have given the object."""
    new, old, own = keep_applied_state(stored, manifest), stored.metadata, manifest.metadata
    if isinstance(stored, Pod):
        return stored  # next to nothing of a pod can be changed
    if isinstance(stored, Node) and isinstance(new, Node):
        status = new.status if new.status.allocatable else stored.status
        new = replace(new, metadata=old, status=status)
    labels, annotations = old.labels | own.labels, old.annotations | own.annotations
    owners = own.owner_references or old.owner_references
    return replace(new, metadata=replace(new.metadata, labels=labels, annotations=annotations, owner_references=owners))


def _is_same(stored: KubeObject, new: KubeObject) -> bool:
    old, own = stored.metadata, new.metadata
    if (old.labels, old.annotations) != (own.labels, own.annotations):
        return False
    kept: dict[str, Any] = {"metadata": old}
    if hasattr(stored, "status") and not isinstance(stored, Node):
        kept["status"] = stored.status
    if isinstance(stored, Workload) and isinstance(new, Workload):
        same = {"template", "stored_template", "selector", "volume_claim_templates"} & {*new.spec.__struct_fields__}
        kept["spec"] = replace(new.spec, **{name: getattr(stored.spec, name) for name in same})
    return replace(new, **kept) == stored


def _delete(cluster: Cluster, change: Change, base_warnings: list[Reason], applied: Applied) -> None:
    if not change.without:
        return
    objects = {
        f"{number}": each for number, each in enumerate(o for kind in _KINDS for o in cluster.all(kind).values())
    }
    change.deletions.apply(((number, _outline(each)) for number, each in objects.items()), base_warnings)
    gone = [objects[number] for number, _ in change.deletions.left_out]
    refs = {each.ref for each in gone}
    for each in gone:
        cluster.delete(type(each), each.key)
        owner = each.metadata.controller
        if not (owner and f"{owner.kind}/{each.metadata.namespace}/{owner.name}" in refs):
            applied.objects.append(ChangedObject(each.ref, "deleted"))
    applied.deleted_pods = [each for each in gone if isinstance(each, Pod)]
    applied.warnings += replace_pods_of(cluster, change.deletions.removed_nodes)


def _outline(found: KubeObject) -> Document:
    """As much of the object as `--without` goes by."""
    meta = found.metadata
    identity = {"name": meta.name, "namespace": meta.namespace, "ownerReferences": meta.owner_references}
    version = found.written_version if isinstance(found, OtherWorkload) else found.api_version
    return Document(version, found.ref.partition("/")[0], msgspec.json.encode({"metadata": identity}))
