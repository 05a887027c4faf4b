"""A least-recently-used cache whose values are computed by the caller."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Returns the cached value, or computes it.

        The key must include everything that the value depends on, apart from changes that clear the cache.
        """
        try:
            value: T = self._entries[key]
        except KeyError:
            value = self._entries[key] = compute()
            if len(self._entries) > self._capacity:
                self._entries.popitem(last=False)
        else:
            self._entries.move_to_end(key)
        return value

    def clear(self) -> None:
        self._entries.clear()
