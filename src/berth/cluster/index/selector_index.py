"""Finds the selectors that match a pod without trying them all."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from berth.cluster.index.grouped import Grouped
from berth.kube.objects.meta import Labels
from berth.kube.selectors import Selector, matches

T = TypeVar("T", bound=Hashable)
_Anchor = tuple[str | None, tuple[str, str] | None]  # a namespace and a label, where None is any


class SelectorIndex(Generic[T]):
    """Indexes label selectors, each under one label that it requires."""

    def __init__(self) -> None:
        self._filed: Grouped[_Anchor, T, Selector] = Grouped()
        self._anchors: dict[T, set[_Anchor]] = {}

    def add(self, item: T, selector: Selector, namespace: str | None) -> None:
        choices: list[set[_Anchor]] = [
            {(namespace, (requirement.key, value)) for value in requirement.values}
            for requirement in selector
            if requirement.operator == "In"
        ] or [{(namespace, None)}]
        # Use the label with the fewest entries, so that one which every selector shares does not become a long list.
        anchors = min(choices, key=lambda choice: sum(len(self._filed.get(anchor, ())) for anchor in choice))
        self._anchors[item] = anchors
        for anchor in anchors:
            self._filed.put(anchor, item, selector)

    def discard(self, item: T) -> None:
        for anchor in self._anchors.pop(item, ()):
            self._filed.drop(anchor, item)

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        filed = self._filed
        if not filed:
            return []
        return [
            item
            for label in (None, *labels.items())
            for anchor in ((namespace, label), (None, label))
            if anchor in filed
            for item, selector in filed[anchor].items()
            if matches(selector, labels)
        ]
