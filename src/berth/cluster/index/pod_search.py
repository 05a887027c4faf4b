"""Finds the pods that match a label selector and a set of namespaces."""

from collections.abc import Iterator

from berth.cluster.index.grouped import Grouped
from berth.cluster.store import Store
from berth.kube.objects.pod import Pod
from berth.kube.objects.pod_terms import PodQuery
from berth.kube.selectors import Selector, matches

_MAX_KEYS_PER_NAMESPACE = 32
_FEW_PODS = 128  # matching these costs less than an index of another label


class PodSearch:
    """Indexes every pod, bound or not, by namespace and label.

    A label key is indexed when a selector first needs it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        # They hold only keys, so a change to a pod that keeps its labels changes nothing here.
        self._by_namespace: Grouped[str, str, None] = Grouped()
        self._by_label: dict[str, dict[str, Grouped[str, str, None]]] = {}

    def add_keys(self, namespace: str, keys: list[str]) -> None:
        """As `count_pod` for each of these new pods."""
        self._by_label.pop(namespace, None)
        self._by_namespace.setdefault(namespace, {}).update(dict.fromkeys(keys))

    def count_pod(self, key: str, pod: Pod, change: int) -> None:
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        if change > 0:
            self._by_namespace.put(namespace, key, None)
        else:
            self._by_namespace.drop(namespace, key)
            if namespace not in self._by_namespace:
                self._by_label.pop(namespace, None)
        if namespace in self._by_label:
            for label, index in self._by_label[namespace].items():
                if label in labels and change > 0:
                    index.put(labels[label], key, None)
                elif label in labels:
                    index.drop(labels[label], key)

    def in_namespace(self, namespace: str, selector: Selector) -> list[Pod]:
        if namespace not in self._by_namespace:
            return []
        fewest, size = [self._by_namespace[namespace]], None
        for requirement in selector:
            if requirement.operator == "In" and (size is None or size > _FEW_PODS):
                index = self._label_index(namespace, requirement.key)
                groups = [index.get(value, {}) for value in set(requirement.values)]
                if (its_size := sum(map(len, groups))) < (size or its_size + 1):
                    fewest, size = groups, its_size
        pods, found, labels, is_match = self._store.all(Pod), [], None, False
        for group in fewest:
            for key in group:
                if (pod := pods[key]).metadata.labels is not labels:  # replicas often share theirs
                    is_match = matches(selector, labels := pod.metadata.labels)
                if is_match:
                    found.append(pod)
        return found

    def find(self, query: PodQuery) -> Iterator[Pod]:
        for namespace in query.namespaces if query.namespace_selector is None else self._by_namespace:
            if self.covers(query, namespace):
                yield from self.in_namespace(namespace, query.selector)

    def covers(self, query: PodQuery, namespace: str) -> bool:
        by_label = query.namespace_selector
        return namespace in query.namespaces or (
            by_label is not None and matches(by_label, self._store.namespace_labels(namespace))
        )

    def selects(self, query: PodQuery, pod: Pod) -> bool:
        return self.covers(query, pod.metadata.namespace) and matches(query.selector, pod.metadata.labels)

    def _label_index(self, namespace: str, label: str) -> Grouped[str, str, None]:
        indexes = self._by_label.setdefault(namespace, {})
        if label not in indexes:
            if len(indexes) >= _MAX_KEYS_PER_NAMESPACE:
                del indexes[next(iter(indexes))]
            index = indexes[label] = Grouped()
            pods, labels, keys = self._store.all(Pod), None, None
            for key in self._by_namespace[namespace]:
                if pods[key].metadata.labels is not labels:
                    labels = pods[key].metadata.labels
                    keys = index.setdefault(labels[label], {}) if label in labels else None
                if keys is not None:
                    keys[key] = None
        return indexes[label]
