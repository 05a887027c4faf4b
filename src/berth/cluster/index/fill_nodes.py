"""Gives nodes that have no pods yet all of theirs at once."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from berth.cluster.index.arrays import Ints
from berth.cluster.index.node_info import NodeInfo
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape

_Amounts = list[tuple[Ints, int]]  # the node rows of some replicas, and what each of them requests


def fill_nodes(by_row: Sequence[NodeInfo], keys: list[str], pods: list[Pod], rows: list[int]) -> None:
    """As `NodeInfo.count_pod` for each pod, which has the key and the node's row at the same position.

    It goes node by node, since going from pod to pod would leave the processor's cache at nearly every step.
    """
    if not pods:
        return
    shapes, all_rows = [pod.shape for pod in pods], np.array(rows)
    _add_requests(by_row, _rows_by_shape(shapes, rows))
    order, ends = all_rows.argsort(kind="stable"), np.bincount(all_rows, minlength=len(by_row)).cumsum().tolist()
    keys, pods, shapes = (np.fromiter(each, object)[order].tolist() for each in (keys, pods, shapes))
    for info, start, end in zip(by_row, [0, *ends], ends, strict=False):
        info.pods.update(zip(keys[start:end], pods[start:end], strict=True))
        info.shapes.update(Counter(shapes[start:end]))


def _rows_by_shape(shapes: list[Shape], rows: list[int]) -> list[tuple[Shape, Ints]]:
    by_shape = defaultdict[Shape, list[int]](list)
    for shape, row in zip(shapes, rows, strict=True):
        by_shape[shape].append(row)
    return [(shape, np.array(its_rows)) for shape, its_rows in by_shape.items()]


def _add_requests(by_row: Sequence[NodeInfo], shapes: list[tuple[Shape, Ints]]) -> None:
    requested = defaultdict[str, _Amounts](list)
    for shape, rows in shapes:
        for resource, amount in shape.requests.items():
            requested[resource].append((rows, amount))
    for resource, amounts in requested.items():
        for row, total in _sums(amounts, len(by_row)):
            by_row[row].requested[resource] = total
    for row, total in _sums([(rows, shape.scored_cpu) for shape, rows in shapes], len(by_row)):
        by_row[row].scored_cpu = total
    for row, total in _sums([(rows, shape.scored_memory) for shape, rows in shapes], len(by_row)):
        by_row[row].scored_memory = total


def _sums(amounts: _Amounts, size: int) -> list[tuple[int, int]]:
    """Each row that has an amount, with their sum. Python's integers take over where 64 bits could overflow."""
    rows, each = np.concatenate([rows for rows, _ in amounts]), [amount for _, amount in amounts]
    dtype = np.int64 if max(map(abs, each)) * len(rows) < 2**63 else object
    sums = np.zeros(size, dtype)
    np.add.at(sums, rows, np.array(each, dtype).repeat([len(its_rows) for its_rows, _ in amounts]))
    used = np.bincount(rows).nonzero()[0]
    return list(zip(used.tolist(), sums[used].tolist(), strict=True))
