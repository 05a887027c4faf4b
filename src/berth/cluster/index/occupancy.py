"""Indexes bound pods by what affects other pods: labels, affinity terms, host ports and inline disks."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from berth.cluster.index.node_table import NodeTable
from berth.cluster.index.pod_search import PodSearch
from berth.cluster.index.selector_index import SelectorIndex
from berth.cluster.index.sparse_counter import SparseCounter, SparseCounters
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_terms import PodQuery, Term
from berth.kube.objects.shape import HostPort
from berth.kube.objects.volume_sources import InlineDisk

_MAX_QUERIES = 4096


@dataclass(eq=False, slots=True)
class _MatchingPods:
    queries: tuple[PodQuery, ...]
    with_terminating: bool
    counter: SparseCounter = field(default_factory=SparseCounter)


def _only_namespace(query: PodQuery) -> str | None:
    return next(iter(query.namespaces)) if query.namespace_selector is None and len(query.namespaces) == 1 else None


class Occupancy:
    """Counts per node, over the pods that are bound and have not finished."""

    def __init__(self, nodes: NodeTable, search: PodSearch) -> None:
        self._nodes = nodes
        self._search = search
        self.priorities: Counter[int] = Counter()
        self.ports: SparseCounters[HostPort] = SparseCounters()  # under the exact address, and again under an empty one
        self.app_ports: SparseCounters[HostPort] = SparseCounters()  # the same, without those of sidecars
        self.disks: SparseCounters[InlineDisk] = SparseCounters()
        self._terms: SparseCounters[Term] = SparseCounters()
        self._term_index: SelectorIndex[Term] = SelectorIndex()
        self._matching: OrderedDict[tuple[tuple[PodQuery, ...], bool], _MatchingPods] = OrderedDict()
        self._query_index: SelectorIndex[_MatchingPods] = SelectorIndex()

    @property
    def selector_indexes(self) -> tuple[SelectorIndex[Term], SelectorIndex[_MatchingPods]]:
        return self._term_index, self._query_index

    def add_replicas(self, pods: list[Pod], rows: list[int]) -> None:
        """As `count_pod` for each of these new pods, which have one shape. Most have only a priority to count."""
        shape = pods[0].shape
        if shape.terms or shape.host_ports or self._matching or any(pod.volumes for pod in pods):
            for pod, row in zip(pods, rows, strict=True):
                self.count_pod(pod, row, 1)
        else:
            self.priorities[shape.priority] += len(pods)

    def count_pod(self, pod: Pod, row: int, change: int) -> None:
        shape = pod.shape
        if left := self.priorities.get(shape.priority, 0) + change:
            self.priorities[shape.priority] = left
        else:
            del self.priorities[shape.priority]
        for number, port in enumerate(shape.host_ports) if shape.host_ports else ():
            for counters in (self.ports,) if number < len(shape.sidecar_ports) else (self.ports, self.app_ports):
                counters.add(port, row, change)
                counters.add(port._replace(address=""), row, change)
        for volume in pod.volumes:
            for disk in volume.inline_disks():
                self.disks.add(disk, row, change)
        for term in shape.terms:
            if term not in self._terms:
                self._term_index.add(term, term.query.selector, _only_namespace(term.query))
            self._terms.add(term, row, change)
            if term not in self._terms:
                self._term_index.discard(term)
        for matching in self._query_index.matching(pod.metadata.namespace, pod.metadata.labels):
            if (matching.with_terminating or not pod.terminating) and self._selects(matching, pod):
                matching.counter.add(row, change)

    def count_terminating(self, pod: Pod, row: int, change: int) -> None:
        """For a pod that has begun to terminate, with -1, or whose deletion is undone."""
        for matching in self._query_index.matching(pod.metadata.namespace, pod.metadata.labels):
            if not matching.with_terminating and self._selects(matching, pod):
                matching.counter.add(row, change)

    def terms_selecting(self, pod: Pod) -> list[tuple[Term, SparseCounter]]:
        """The affinity terms of other pods that select this pod, each with a count of those pods per node."""
        namespace = pod.metadata.namespace
        if not (terms := self._term_index.matching(namespace, pod.metadata.labels)):
            return []
        return [(term, self._terms[term]) for term in terms if self._search.covers(term.query, namespace)]

    def matching_pods(self, *queries: PodQuery, with_terminating: bool = True) -> SparseCounter:
        """Counts, per node, the pods that every query selects. The count is cached, and kept current."""
        key = queries, with_terminating
        if (known := self._matching.get(key)) is not None:
            self._matching.move_to_end(key)
            return known.counter
        if len(self._matching) >= _MAX_QUERIES:
            self._query_index.discard(self._matching.popitem(last=False)[1])
        entry = self._matching[key] = _MatchingPods(queries, with_terminating)
        self._query_index.add(entry, queries[0].selector, _only_namespace(queries[0]))
        infos = self._nodes.infos
        for pod in self._search.find(queries[0]):
            if pod.occupies_node and (with_terminating or not pod.terminating) and self._selects(entry, pod):
                entry.counter.add(infos[pod.node_name].row, 1)
        return entry.counter

    def namespace_labels_changed(self) -> None:
        for key, entry in list(self._matching.items()):
            if any(query.namespace_selector for query in entry.queries):
                del self._matching[key]
                self._query_index.discard(entry)

    def _selects(self, entry: _MatchingPods, pod: Pod) -> bool:
        """The caller has already matched the labels of the entry's first query."""
        if not self._search.covers(entry.queries[0], pod.metadata.namespace):
            return False
        return len(entry.queries) == 1 or all(self._search.selects(query, pod) for query in entry.queries[1:])
