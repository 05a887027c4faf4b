"""Finds the selectors that match a pod without trying them all."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import Labels
from berth.kube.selectors import Selector, matches

T = TypeVar("T", bound=Hashable)
_Label = tuple[str, str] | None  # None is any
_MOST_REMEMBERED = 16384


class SelectorIndex(Generic[T]):
    """Indexes label selectors by namespace, each under one label that it requires. A namespace of None is any."""

    def __init__(self) -> None:
        self._filed: dict[str | None, Grouped[_Label, T, Selector]] = {}  # with the rest of each selector
        self._places: dict[T, tuple[str | None, set[_Label]]] = {}
        # The answers by namespace and `id` of the labels, which replicas share. Holding the labels keeps that unique.
        self._answers: dict[str, dict[int, tuple[Labels, tuple[T, ...]]]] = {}
        self._remembered = 0

    def add(self, item: T, selector: Selector, namespace: str | None) -> None:
        self._forget(namespace)
        filed = self._filed.setdefault(namespace, Grouped())
        choices: list[tuple[set[_Label], Selector]] = [
            ({(requirement.key, value) for value in requirement.values}, selector[:at] + selector[at + 1 :])
            for at, requirement in enumerate(selector)
            if requirement.operator == "In"
        ] or [({None}, selector)]
        # Use the label with the fewest entries, so that one which every selector shares does not become a long list.
        labels, rest = min(choices, key=lambda choice: sum(len(filed.get(label, ())) for label in choice[0]))
        self._places[item] = namespace, labels
        for label in labels:
            filed.put(label, item, rest)

    def discard(self, item: T) -> None:
        if item in self._places:
            namespace, labels = self._places.pop(item)
            self._forget(namespace)
            for label in labels:
                self._filed[namespace].drop(label, item)
            if not self._filed[namespace]:
                del self._filed[namespace]

    def matching(self, namespace: str, labels: Labels) -> tuple[T, ...]:
        if not self._filed:
            return ()
        if (answers := self._answers.get(namespace)) and (known := answers.get(id(labels))):
            return known[1]
        if self._remembered >= _MOST_REMEMBERED:
            self._forget(None)
        self._remembered += 1
        found = self._search(namespace, labels)
        self._answers.setdefault(namespace, {})[id(labels)] = labels, found
        return found

    def forget_if_over(self, answers: int) -> None:
        if self._remembered > answers:
            self._forget(None)

    def _forget(self, namespace: str | None) -> None:
        if namespace is None:
            self._answers, self._remembered = {}, 0
        else:
            self._remembered -= len(self._answers.pop(namespace, ()))

    def _search(self, namespace: str, labels: Labels) -> tuple[T, ...]:
        found = []
        for filed in (self._filed.get(namespace), self._filed.get(None)):
            for label in (None, *labels.items()) if filed else ():
                if filed and label in filed:
                    for item, rest in filed[label].items():
                        if not rest or matches(rest, labels):
                            found.append(item)
        return tuple(found)
