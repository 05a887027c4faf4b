"""A dict of dicts that deletes empty groups, so that its memory does not grow with churn."""

from collections.abc import Hashable
from typing import Generic, TypeVar

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Grouped(dict[G, dict[K, V]], Generic[G, K, V]):
    def put(self, group: G, key: K, value: V) -> None:
        if group in self:
            self[group][key] = value
        else:
            self[group] = {key: value}

    def drop(self, group: G, key: K) -> None:
        members = self[group]
        del members[key]
        if not members:
            del self[group]
