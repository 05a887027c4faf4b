"""Makes the rough choice for a series of plain pods, from a heap of the nodes instead of arrays over all of them."""

from dataclasses import dataclass, field
from heapq import heappop, heappush, heapreplace

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.index.columns import spare_share
from berth.cluster.index.node_info import NodeInfo
from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod
from berth.scheduling import rough
from berth.scheduling.node_rules import NodeRules, rules_if_plain

_MOST_TOO_FULL = 16  # nodes at the top of the heap that lack room; beyond that the arrays are quicker


@dataclass(slots=True)
class _Candidates:
    suitable: Mask
    points: Scores
    # For each node, its rank by name less its score times the number of rows. A score here may since have fallen.
    heap: list[int]
    # More than ALWAYS_SCORED nodes have room for these requests, until the pods' revision reaches `ample_until`.
    requests: dict[str, int] = field(default_factory=dict)
    ample_until: int = 0


class RoughSeries:
    """Gives what `node_if_plain` gives. Make a new one when a node changes, or a pod leaves its node."""

    def __init__(self, cluster: Cluster, among: Mask) -> None:
        self._cluster, self._nodes, self.among = cluster, cluster.nodes, among
        self._candidates: dict[NodeRules, _Candidates] = {}

    def node_if_plain(self, pod: Pod) -> str | None:
        if len(self.among) <= rough.ALWAYS_SCORED or not (rules := rules_if_plain(self._cluster, pod)):
            return None
        if not rules.packs:  # or a node's score would rise with each pod
            requests = self._cluster.as_filtered(pod).requests
            candidates = self._candidates.get(rules) or self._rank(pod, rules)
            if self._has_ample_room(candidates, requests) and (best := self._best(candidates, rules, pod, requests)):
                return best.name
        return rough.node_if_plain(self._cluster, pod, self.among)

    def _rank(self, pod: Pod, rules: NodeRules) -> _Candidates:
        known, nodes = rough.nodes_for(self._cluster, pod, rules), self._cluster.nodes
        suitable = known.suitable & self.among
        scores = known.points + nodes.columns.spare.astype(np.int64) * rules.resource_weight
        heap = np.sort((nodes.name_rank - scores * nodes.size)[suitable]).tolist()
        candidates = self._candidates[rules] = _Candidates(suitable, known.points, heap)
        return candidates

    def _has_ample_room(self, candidates: _Candidates, requests: dict[str, int]) -> bool:
        """Each change to a pod takes at most one node from those that were counted."""
        revision, counted = self._cluster.revision[Pod], candidates.requests
        if revision < candidates.ample_until:
            for resource, amount in requests.items():
                if amount > counted.get(resource, 0):
                    break
            else:
                return True
            requests = counted | {name: max(amount, counted.get(name, 0)) for name, amount in requests.items()}
        count = int(np.count_nonzero(rough.with_room(self._cluster.nodes, requests, candidates.suitable)))
        if count > rough.ALWAYS_SCORED:
            candidates.requests, candidates.ample_until = requests, revision + count - rough.ALWAYS_SCORED
        return count > rough.ALWAYS_SCORED

    def _best(self, candidates: _Candidates, rules: NodeRules, pod: Pod, requests: dict[str, int]) -> NodeInfo | None:
        heap, nodes, size = candidates.heap, self._nodes, self._nodes.size
        penalty = rules.beside_replica * size if pod.metadata.owner_references else 0
        best = None
        set_aside: list[int] = []
        with_replica: list[int] = []
        while heap and len(set_aside) - len(with_replica) <= _MOST_TOO_FULL:
            info = nodes.infos[nodes.names[rank := heap[0] % size]]
            entry = rank - (candidates.points.item(info.row) + spare_share(info) * rules.resource_weight) * size
            if entry != heap[0]:
                heapreplace(heap, entry)
            elif with_replica and (first := min(with_replica)) < entry:
                best = nodes.infos[nodes.names[first % size]]
                break
            elif not info.has_room(requests):
                set_aside.append(heappop(heap))
            elif penalty and pod.shape in info.shapes and len(with_replica) < rough.REPLICA_TRIES:
                with_replica.append(entry + penalty)
                set_aside.append(heappop(heap))
            else:
                best = info
                break
        for entry in set_aside:
            heappush(heap, entry)
        return best
