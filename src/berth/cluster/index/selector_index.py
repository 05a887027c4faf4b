"""Finds the selectors that match a pod without trying them all."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import Labels
from berth.kube.selectors import Selector, matches

T = TypeVar("T", bound=Hashable)
_Label = tuple[str, str] | None  # None is any


class SelectorIndex(Generic[T]):
    """Indexes label selectors by namespace, each under one label that it requires. A namespace of None is any."""

    def __init__(self) -> None:
        self._filed: dict[str | None, Grouped[_Label, T, Selector]] = {}  # with the rest of each selector
        self._places: dict[T, tuple[str | None, set[_Label]]] = {}

    def add(self, item: T, selector: Selector, namespace: str | None) -> None:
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
            for label in labels:
                self._filed[namespace].drop(label, item)
            if not self._filed[namespace]:
                del self._filed[namespace]

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        found = []
        for filed in (self._filed.get(namespace), self._filed.get(None)):
            for label in (None, *labels.items()) if filed else ():
                if filed and label in filed:
                    for item, rest in filed[label].items():
                        if not rest or matches(rest, labels):
                            found.append(item)
        return found
