"""Gives each node a row, and keeps the columns and caches over those rows current."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.cluster.index.arrays import Ints, Mask, Rows
from berth.cluster.index.columns import Columns
from berth.cluster.index.label_column import LabelColumn
from berth.cluster.index.memo import Memo
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.index.sparse_counter import SparseCounter, SparseCounters
from berth.kube.objects.node import Node, Taint
from berth.kube.quantity import scheduler_units

S = TypeVar("S", bound=np.generic)
T = TypeVar("T")
_MAX_LABEL_COLUMNS = 256
_MAX_UNOFFERED = 16
_SPARE_NAMES = 64


@dataclass(slots=True)
class _Derived(Generic[T]):
    values: T
    as_of: int


class NodeTable:
    """The nodes as rows of numpy arrays. Changes are queued, and `sync` writes them to the arrays before any read."""

    def __init__(self) -> None:
        self.infos: dict[str, NodeInfo] = {}
        self.names: list[str] = []  # of the nodes that exist, sorted
        self.memo = Memo(2048)  # cleared when any node comes, goes, or changes labels, taints, images or features
        self.label_memo = Memo(4096)  # likewise, but not when a node only changes its taints or is cordoned
        self._images: SparseCounters[str] | None = None
        self._offered: set[str] = set()  # the resources that any node has, or has lately had
        self._label_keys: set[str] = set()  # likewise
        self._names_kept = 0  # by the last `forget_unused`
        self._by_row: list[NodeInfo] = []
        self._spare_rows: list[int] = []
        self._stale: dict[NodeInfo, bool] = {}  # whether more than its pods has changed
        self._changes = 0  # rows written so far
        self._resize(8)

    def _resize(self, size: int) -> None:
        self.size = size
        self.present: Mask = np.zeros(size, dtype=np.bool_)
        self.columns = Columns(size, self.infos, self._offered)
        self._name_rank: NDArray[np.int32] | None = None
        self._recent = np.zeros(size, dtype=np.int64)  # a ring of the rows last written
        self._label_columns: dict[Hashable, tuple[LabelColumn[Any], Callable[[Node], Hashable]]] = {}
        self._derived = Memo(1024)
        self._stale = dict.fromkeys(self.infos.values(), True)
        self.clear_memos()

    def clear_memos(self) -> None:
        self.memo.clear()
        self.label_memo.clear()

    def change(self, name: str) -> NodeInfo:
        """Returns the NodeInfo for the caller to change, creating it if need be, and queues its row for `sync`."""
        info = self.infos.get(name)
        if info is None:
            row = self._spare_rows.pop() if self._spare_rows else len(self._by_row)
            info = self.infos[name] = NodeInfo(name, row)
            self._by_row[row : row + 1] = [info]
            if row >= self.size:
                self._resize(row + max(8, row // 16))
        self._stale[info] = True
        return info

    def change_pods(self, name: str) -> NodeInfo:
        """As `change`, for a caller that changes only the node's pods and their requests."""
        info = self.infos.get(name)
        if info is None or info.node is None:
            return self.change(name)
        if info not in self._stale:
            self._stale[info] = False
        return info

    def set_node(self, name: str, node: Node | None) -> None:
        info = self.change(name)
        old, info.node = info.node, node
        info.allocatable = scheduler_units(node.allocatable) if node else {}
        self._offered.update(info.allocatable)
        if not (old and node and _all_but_spec(old) == _all_but_spec(node)):
            self.label_memo.clear()
        elif old.spec == node.spec:
            return
        self.memo.clear()
        self._label_keys.update(node.metadata.labels if node else ())
        if self._images is not None and not (old and node and old.status.images == node.status.images):
            for each, change in ((old, -1), (node, 1)):
                for image, size in _image_sizes(each).items():
                    self._images.add(image, info.row, change * size)
        for key, (column, read) in list(self._label_columns.items()):
            column.set(info.row, read(node) if node else None)
            if len(column.values) > 2 * self.size:
                del self._label_columns[key]  # mostly values of nodes long gone
        if (old is None) != (node is None):
            self._rank_name(info)

    @property
    def images(self) -> SparseCounters[str]:
        """Each image's size on the nodes that hold it."""
        if self._images is None:
            sizes = defaultdict[str, dict[int, int]](dict)
            for row, info in enumerate(self._by_row):
                for name, size in _image_sizes(info.node).items():
                    sizes[name][row] = size
            self._images = SparseCounters({name: SparseCounter(by_row) for name, by_row in sizes.items()})
        return self._images

    def _rank_name(self, info: NodeInfo) -> None:
        position = bisect_left(self.names, info.name)
        self.names[position : position + (info.node is None)] = [info.name] if info.node else []
        if (rank := self._name_rank) is not None:
            rank[rank >= position] += 1 if info.node else -1
            rank[info.row] = position

    def sync(self) -> None:
        if not self._stale:
            return
        for info, wholly in self._stale.items():
            self._recent[self._changes % self.size] = info.row
            self._changes += 1
            if not wholly:
                self.columns.write_requests(info)
                continue
            self.columns.write(info)
            self.present[info.row] = info.node is not None
            if info.unused:
                del self.infos[info.name]
                self._spare_rows.append(info.row)
        self._stale.clear()

    def forget_unused(self) -> None:
        """Forgets the label keys, resources and drivers that no node has any more, once they may be the majority."""
        if self._count_names() <= 2 * self._names_kept + _SPARE_NAMES:
            return
        self._label_keys.clear()
        self._offered.clear()
        for info in self.infos.values():
            info.forget_unused()
            self._label_keys.update(info.node.metadata.labels if info.node else ())
            self._offered.update(info.allocatable)
        self.columns.forget_unused()
        self._names_kept = self._count_names()

    def _count_names(self) -> int:
        return len(self._label_keys) + len(self._offered) + len(self.columns.known_drivers)

    def requests_to_check(self, requests: dict[str, int]) -> dict[str, int]:
        """The requests, with only the first few of those that no node offers. Any one of them rules out every node."""
        if len(requests) <= _MAX_UNOFFERED:
            return requests
        skipped = set([name for name in requests if name not in self._offered][_MAX_UNOFFERED:])
        return {name: amount for name, amount in requests.items() if name not in skipped}

    def at(self, row: int) -> NodeInfo:
        return self._by_row[row]

    def each(self, rows: Rows) -> list[NodeInfo]:
        """The NodeInfos of these rows. A slice of all rows stops at the last row that was ever used."""
        return self._by_row[rows] if isinstance(rows, slice) else [self._by_row[row] for row in rows.tolist()]

    @property
    def name_rank(self) -> NDArray[np.int32]:
        """Each node's position in name order. Meaningless on a row that has no node."""
        if self._name_rank is None:
            self._name_rank = np.zeros(self.size, dtype=np.int32)
            self._name_rank[[self.infos[name].row for name in self.names]] = np.arange(len(self.names))
        return self._name_rank

    def mask_of(self, rows: Ints | list[int]) -> Mask:
        """A mask that is true on exactly these rows."""
        mask = np.zeros(self.size, dtype=np.bool_)
        mask[rows] = True
        return mask

    def named(self, *names: str) -> Mask:
        return self.mask_of([self.infos[name].row for name in names if name in self.infos])

    def label(self, key: str) -> LabelColumn[str]:
        if key not in self._label_keys:  # all such keys share one column, since a pod can name thousands
            return self._label_column(("absent",), lambda _: None)
        return self._label_column(key, lambda node: node.metadata.labels.get(key))

    def taints(self) -> LabelColumn[tuple[Taint, ...]]:
        return self._label_column(("taints",), lambda node: node.spec.taints or None)

    def cordons(self) -> LabelColumn[bool]:
        return self._label_column(("cordons",), lambda node: node.spec.unschedulable)

    def _label_column(self, key: Hashable, read: Callable[[Node], Hashable]) -> LabelColumn[Any]:
        if key not in self._label_columns:
            if len(self._label_columns) >= _MAX_LABEL_COLUMNS:
                del self._label_columns[next(iter(self._label_columns))]
            column: LabelColumn[Any] = LabelColumn(self.size)
            for info in self.infos.values():
                if info.node:
                    column.set(info.row, read(info.node))
            self._label_columns[key] = (column, read)
        return self._label_columns[key][0]

    def derived(self, key: Hashable, compute: Callable[[Rows], NDArray[S]]) -> NDArray[S]:
        """A cached array whose last axis is node rows.

        Only rows that changed since the last call are computed again.
        """
        entry: _Derived[NDArray[S]] = self._derived(key, lambda: _Derived(compute(slice(None)), self._changes))
        if entry.as_of != self._changes:
            rows = self._changed_since(entry.as_of)
            if isinstance(rows, slice):
                entry.values = compute(rows)
            else:
                entry.values.T[rows] = compute(rows).T
            entry.as_of = self._changes
        return entry.values

    def kept_current(self, key: Hashable, create: Callable[[], T], update: Callable[[T, Rows], None]) -> T:
        """As `derived`, for a value that is no array. `update` gets all rows first, and then those that changed."""
        entry: _Derived[T] = self._derived(key, lambda: _Derived(create(), self._changes - self.size))
        if entry.as_of != self._changes:
            update(entry.values, self._changed_since(entry.as_of))
            entry.as_of = self._changes
        return entry.values

    def _changed_since(self, as_of: int) -> Rows:
        behind, start = self._changes - as_of, as_of % self.size
        if behind >= self.size:
            return slice(None)
        rows = self._recent[start : start + behind]
        return rows if len(rows) == behind else np.concatenate((rows, self._recent[: behind - len(rows)]))


def _image_sizes(node: Node | None) -> dict[str, int]:
    return {name: max(image.size_bytes, 1) for image in (node.status.images if node else ()) for name in image.names}


def _all_but_spec(node: Node) -> tuple[object, ...]:
    return node.metadata.labels, node.status.images, node.status.declared_features
