"""The offers that pods may be packed into, and the budgets that buying them draws on."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from berth.autoscaler.scale_up.caps import counted_by_caps
from berth.autoscaler.scale_up.mix.problem import Offers
from berth.autoscaler.scale_up.pod_groups import PodGroups
from berth.autoscaler.scale_up.result import ScaleUpPlan
from berth.cluster.index.arrays import Floats, Mask
from berth.kube.read.input_limits import MAX_ADDED_NODES

_MOST_KINDS_OF_ARRIVAL = 32


class Offerings:
    """The first offers are templates, and the rest are sets of like nodes that are on their way."""

    def __init__(self, pod_groups: PodGroups, scale_up_plan: ScaleUpPlan) -> None:
        """Nothing may have been added to the growth yet."""
        self._bought = np.flatnonzero(pod_groups.candidates).tolist()
        self.templates = [pod_groups.templates[index] for index in self._bought]
        alike = defaultdict(list)
        for place, name in enumerate(pod_groups.arrivals, len(pod_groups.templates)):
            if pod_groups.suits[:, place].any():
                alike[pod_groups.room[place].tobytes(), pod_groups.suits[:, place].tobytes()].append((place, name))
        kinds = sorted(alike.values(), key=len, reverse=True)
        kinds, rare = kinds[:_MOST_KINDS_OF_ARRIVAL], [kind[0][0] for kind in kinds[_MOST_KINDS_OF_ARRIVAL:]]
        self.arrivals = [[name for _, name in kind] for kind in kinds]
        places = self._bought + [kind[0][0] for kind in kinds]
        self.suits: Mask = pod_groups.suits[:, places]  # by sort, then offer
        # By sort, whether a node that is no offer might take it for nothing.
        self.fits_elsewhere: Mask = np.array([sort.fits_elsewhere for sort in pod_groups.sorts])
        self.fits_elsewhere |= pod_groups.suits[:, rare].any(axis=1)
        self.priorities = np.array([each.group.spec.priority for each in self.templates] + [np.inf] * len(kinds))
        levels = np.unique(self.priorities[: len(self.templates)])
        tier = (levels > self.priorities[:, None]).sum(axis=1)
        self.offers = Offers(
            pod_groups.room[places], self.by_offer(pod_groups.costs), tier, *self._budgets(scale_up_plan)
        )
        self.offer_of = {name: len(self.templates) + kind for kind, names in enumerate(self.arrivals) for name in names}

    def by_offer(self, by_template: Floats) -> Floats:
        return np.append(by_template[self._bought], np.zeros(len(self.arrivals)))

    def less(self, taken: Collection[int]) -> Offers:
        """What is on offer once a node of each of these offers is gone."""
        return replace(self.offers, budgets=self.offers.budgets - self.offers.uses[:, list(taken)].sum(axis=1))

    def _budgets(self, scale_up_plan: ScaleUpPlan) -> tuple[Floats, Floats]:
        templates, free = self.templates, [0] * len(self.arrivals)
        rows: list[tuple[list[int], int]] = [([1] * len(templates) + free, MAX_ADDED_NODES)]
        for group in dict.fromkeys(each.group for each in templates):
            if group.nodes_left is not None:
                rows.append(([int(each.group is group) for each in templates] + free, group.nodes_left))
            for name, left in sorted(group.resources_left.items()):
                used = [
                    counted_by_caps(each.allocatable).get(name, 0) if each.group is group else 0 for each in templates
                ]
                rows.append((used + free, left))
        for name, headroom in sorted(scale_up_plan.headroom.items()):
            rows.append(([counted_by_caps(each.allocatable).get(name, 0) for each in templates] + free, headroom))
        for kind, names in enumerate(self.arrivals):
            rows.append(([0] * len(templates) + [int(each == kind) for each in range(len(free))], len(names)))
        uses, budgets = zip(*rows, strict=True)
        return np.array(uses, dtype=np.float64), np.array(budgets, dtype=np.float64)
