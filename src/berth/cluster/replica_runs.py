"""Groups neighbouring replicas, so that what follows from their owner, labels and shape is worked out once."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from berth.kube.objects.pod import Pod

REPLICA_FIELDS = ("shape", "metadata.namespace", "metadata.owner_references", "metadata.labels")
_SHARED = attrgetter(*REPLICA_FIELDS)


def are_replicas(one: Pod, other: Pod) -> bool:
    """Whether the pods have the same shape, namespace, owners and labels."""
    return bool(_SHARED(one) == _SHARED(other))


def replica_runs(pods: Iterable[Pod]) -> Iterator[list[Pod]]:
    """The pods in their order, cut wherever the shape, the namespace, the owners or the labels change."""
    return (list(run) for _, run in groupby(pods, _SHARED))
