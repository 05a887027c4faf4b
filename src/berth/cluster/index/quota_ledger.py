"""Keeps the usage of each ResourceQuota current as pods and claims come and go, as the quota controller does."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from berth.cluster.index.grouped import Grouped
from berth.cluster.index.memo import Memo
from berth.cluster.index.pod_search import PodSearch
from berth.cluster.store import Store
from berth.kube.objects.device_quota import belongs_to_pod, claim_usage, is_about_devices
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.policy import Namespace
from berth.kube.objects.quota import ClusterResourceQuota, Quota, ResourceQuota, Scopes
from berth.kube.objects.quota_usage import Counted, Usage, in_scopes, usage_of
from berth.kube.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from berth.kube.objects.storage import PersistentVolumeClaim
from berth.kube.selectors import compile_selector, matches

CLAIM_REFUSED = "claim-over-quota"


class _Totals(NamedTuple):
    staying: Counter[str]
    terminating: Counter[str]
    # The claims that pods have from each ResourceClaimTemplate, by its key and whether the pod is terminating.
    generated: Counter[tuple[str, bool]]

    def add(self, found: Counted, change: int) -> None:
        total = self.terminating if isinstance(found, Pod) and found.terminating else self.staying
        for name, amount in usage_of(found).items():
            total[name] += amount * change
            if not total[name]:
                del total[name]
        if isinstance(found, Pod) and found.shape.spec.resource_claims and not found.refusal:
            for key in _templates_of(found):
                self.generated[key, found.terminating] += change
                if not self.generated[key, found.terminating]:
                    del self.generated[key, found.terminating]


def _templates_of(pod: Pod) -> list[str]:
    names = (each.resource_claim_template_name for each in pod.shape.spec.resource_claims)
    return [] if pod.finished else [f"{pod.metadata.namespace}/{name}" for name in names if name]


def is_charged(found: Counted) -> bool:
    """Whether quotas count the object. A pod that the API server refuses is in the cluster only to be reported."""
    if not isinstance(found, Pod):
        return True
    exists = found.refusal is None or found.admitted or found.refusal.code == CLAIM_REFUSED
    return exists and not found.outside_quota


class QuotaLedger:
    """Finds the quotas of a namespace and their usage. A namespace is counted from when it is first asked about."""

    def __init__(self, store: Store, pods: PodSearch) -> None:
        self._store, self._pods = store, pods
        self._quotas: Grouped[str, str, ResourceQuota] = Grouped()  # by namespace
        self._selected: dict[str, frozenset[str]] = {}  # the namespaces of each ClusterResourceQuota
        self._claims: Grouped[str, str, PersistentVolumeClaim] | None = None  # by namespace
        self.totals: dict[str, dict[Scopes, _Totals]] = {}  # by namespace
        # By a quota's reference: its `status.used`, less what the input's own pods and claims came to when it was read.
        self.unseen: dict[str, Usage] = {}
        self._named_claims = Memo(1)

    def __bool__(self) -> bool:
        """Whether the cluster has any quota."""
        return bool(self._quotas or self._store.all(ClusterResourceQuota))

    def of(self, namespace: str) -> list[Quota]:
        """The quotas that apply in the namespace, by name."""
        by_key = self._quotas.get(namespace)
        own: list[Quota] = [by_key[key] for key in sorted(by_key)] if by_key else []
        if not self._store.all(ClusterResourceQuota):
            return own
        return own + [each for each in self._store.in_order(ClusterResourceQuota) if namespace in self.namespaces(each)]

    def namespaces(self, quota: Quota) -> Iterable[str]:
        if isinstance(quota, ResourceQuota):
            return (quota.metadata.namespace,)
        if quota.name not in self._selected:
            # A snapshot keeps few annotations, so the namespaces in the status count too.
            listed = (each.namespace for each in quota.status.namespaces or ())
            matching = (name for name, found in self._store.all(Namespace).items() if self._selects(quota, found))
            self._selected[quota.name] = frozenset((*listed, *matching))
        return self._selected[quota.name]

    def used(self, quota: Quota, with_terminating: bool = True) -> dict[str, int]:
        """The usage of each resource that the quota limits: now, or once the terminating pods are gone."""
        scopes, unseen = quota.terms.all_scopes, self.unseen.get(quota.ref, {})
        totals = [self._totals(namespace, scopes) for namespace in self.namespaces(quota)]
        if not scopes and any(map(is_about_devices, quota.terms.hard)):
            totals += [self._of_resource_claims(namespace) for namespace in self.namespaces(quota)]
        used = {}
        for name in quota.terms.hard:
            # The controller stops counting a pod that is stuck terminating, which makes `unseen` negative.
            others = unseen.get(name, 0) + with_terminating * sum(each.terminating[name] for each in totals)
            used[name] = sum(each.staying[name] for each in totals) + max(others, 0)
        return used

    def devices_of(self, found: Counted, quota: Quota) -> Usage:
        """What the ResourceClaims that are made for a pod count for. A quota that has scopes counts no claim."""
        if not (isinstance(found, Pod) and found.shape.spec.resource_claims) or quota.terms.all_scopes:
            return {}
        return sum(map(self._of_template, _templates_of(found)), Counter[str]())

    def usage_in(self, found: Counted, quota: Quota) -> Usage:
        """What an object within the quota's scopes counts for, with the claims that are made for it."""
        devices = self.devices_of(found, quota)
        return {**usage_of(found), **devices} if devices else usage_of(found)

    def count(self, found: Counted, change: int) -> None:
        if (by_scopes := self.totals.get(found.metadata.namespace)) and is_charged(found):
            for scopes, totals in by_scopes.items():
                if not scopes or in_scopes(found, scopes):
                    totals.add(found, change)

    def count_other(self, found: KubeObject, change: int) -> None:
        namespace = found.metadata.namespace
        if isinstance(found, PersistentVolumeClaim) and self._claims is not None:
            self.count(found, change)
            if change > 0:
                self._claims.put(namespace, found.name, found)
            else:
                self._claims.drop(namespace, found.name)
        elif isinstance(found, ResourceQuota):
            if change > 0:
                self._quotas.put(namespace, found.name, found)
            else:
                self._quotas.drop(namespace, found.name)
                self.totals.pop(namespace, None)
        elif isinstance(found, ClusterResourceQuota | Namespace):
            self._selected.clear()
            if isinstance(found, Namespace):
                self.totals.pop(found.name, None)

    def _totals(self, namespace: str, scopes: Scopes) -> _Totals:
        by_scopes = self.totals.setdefault(namespace, {})
        if scopes not in by_scopes:
            if self._claims is None:
                self._claims = Grouped()
                for claim in self._store.all(PersistentVolumeClaim).values():
                    self._claims.put(claim.metadata.namespace, claim.name, claim)
            totals = by_scopes[scopes] = _Totals(Counter(), Counter(), Counter())
            objects: list[Counted] = [
                *self._pods.in_namespace(namespace, ()),
                *self._claims.get(namespace, {}).values(),
            ]
            for found in objects:
                if is_charged(found) and (not scopes or in_scopes(found, scopes)):
                    totals.add(found, 1)
        return by_scopes[scopes]

    def _of_resource_claims(self, namespace: str) -> _Totals:
        """A claim that belongs to a pod is counted by its template, so that it comes and goes with the pod."""
        named = self._named_claims(self._store.revision[ResourceClaim], self._count_named_claims)
        totals = _Totals(Counter(named.get(namespace)), Counter(), Counter())
        for (key, is_terminating), count in self._totals(namespace, ()).generated.items():
            for name, amount in self._of_template(key).items():
                (totals.terminating if is_terminating else totals.staying)[name] += amount * count
        return totals

    def _count_named_claims(self) -> dict[str, Counter[str]]:
        by_namespace: dict[str, Counter[str]] = {}
        for claim in self._store.all(ResourceClaim).values():
            if not belongs_to_pod(claim):
                by_namespace.setdefault(claim.metadata.namespace, Counter()).update(claim_usage(claim.spec.devices))
        return by_namespace

    def _of_template(self, key: str) -> Counter[str]:
        template = self._store.get(ResourceClaimTemplate, key)
        return claim_usage(template.spec.spec.devices) if template else Counter()

    def _selects(self, quota: ClusterResourceQuota, namespace: Namespace) -> bool:
        selector, labels = quota.spec.selector, self._store.namespace_labels(namespace.name)
        by_label = selector.labels is None or matches(compile_selector(selector.labels), labels)
        by_annotation = (selector.annotations or {}).items() <= namespace.metadata.annotations.items()
        return bool(selector.labels or selector.annotations) and by_label and by_annotation
