"""The scheduling framework: what a plugin provides, and the profile that combines plugins.

It follows kube-scheduler's framework, except that a filter or a score is called once for all nodes and returns an
array with a row for each. To add a rule, subclass `Plugin` in `plugins/` and add one line to `registry.py`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from berth.cluster.index.arrays import Mask, Scores
from berth.cluster.profile_config import ProfileConfig
from berth.cluster.scheduler_config import SchedulerConfig
from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.pod import Pod
from berth.kube.objects.shape import Shape
from berth.reason import Reason
from berth.scheduling.copy_limits import CopyLimits
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change, Event

NO_NODES = "no-nodes"  # the one reason code that no plugin gives
MAX_SCORE = 100

PodTest = Callable[[Pod], bool]
JointScorer = Callable[[CycleState, Mapping[str, int]], Scores]


class PodTraits(NamedTuple):
    """All that may decide whether a plugin applies to a pod. The answer is cached for each value."""

    shape: Shape
    has_volumes: bool
    names_node: bool
    args: ProfileConfig


class Reach(IntEnum):
    """The nodes on which a pod that is added to one node can change a filter's verdict."""

    NONE = 0
    SAME_NODE = 1
    ANY_NODE = 2


class Plugin:
    """One scheduling rule. Override only the methods that the rule needs; the others are never called for a pod.

    One instance serves every profile, so it keeps no state, and reads its settings from `state.args`, and
    the version and feature gates from `state.config`.
    """

    name: ClassVar[str]  # kube-scheduler's, where it has such a plugin
    # For each reason code that it gives, the events after which a pod that was rejected for it is tried again.
    queueing_hints: ClassVar[Mapping[str, Collection[Event]]] = {}
    # The reason codes which say only that a node is full.
    capacity_codes: ClassVar[Collection[str]] = ()
    # The reason codes that stand for an error. On a node that passes the earlier filters, it keeps the pod off all.
    aborting_codes: ClassVar[Collection[str]] = ()
    # The filter looks at the pods of a whole topology domain, so it cannot judge a node by itself.
    cross_node: ClassVar[bool] = False
    # The reason codes of a cross-node filter that no further placement can lift.
    lasting_codes: ClassVar[Collection[str]] = ()
    # The filter only compares summed requests with allocatable, so preemption does the sums and does not call it.
    sums_requests: ClassVar[bool] = False
    # A summary counts a node under each of the filter's reasons, and not only under the first.
    reports_all_reasons: ClassVar[bool] = False
    # Pods with equal signatures get the same verdict. False if the filter reads what the signature leaves out.
    signable: ClassVar[bool] = True
    # The filter is called even if the profile disables it, because a part of it still holds.
    always_filters: ClassVar[bool] = False

    def applies_to(self, pod: PodTraits) -> bool:
        """Whether to call the plugin for such a pod at all. If not, it rejects no node and scores 0."""
        return True

    def pre_filter(self, state: CycleState) -> Reason | None:
        """The reason, if any, that keeps the pod off every node whatever the nodes are like."""
        return None

    def filter(self, state: CycleState) -> Iterable[Rejection]:
        """The nodes that the pod cannot run on, by reason."""
        return ()

    def post_filter(self, state: CycleState, otherwise_feasible: Mask) -> Sequence[KubeObject]:
        """For a pod that fits nowhere: existing objects whose change may let it fit, as they must become.

        `otherwise_feasible` are the nodes that pass all other filters.
        """
        return ()

    def copy_limits(self, state: CycleState, own_claims: Collection[str]) -> CopyLimits | None:
        """How many copies of the pod the filter would pass, if placing one can change its verdict on the next.

        Each copy has a new claim like each of `own_claims`, and shares the pod's other volumes. None if that cannot be
        said until this pod has been placed.
        """
        return []

    def score(self, state: CycleState, feasible: Mask) -> Scores | int:
        """From 0 to 100 for each feasible node, or one number if that is the same for all. May be a cached array."""
        return 0

    def joint_scorer(self) -> JointScorer | None:
        """For speed where plugins share arithmetic: a function that ranking calls once in place of all their scores.

        Given the weights of the plugins that return it, by name, it returns the weighted sum of their scores.
        """
        return None

    def reserve(self, state: CycleState, row: int) -> Sequence[KubeObject]:
        """The existing objects that must change for the pod to be bound to this node, as they must become."""
        return ()

    def reserved_pod(self, state: CycleState, row: int, pod: Pod) -> Pod:
        """The pod, holding what is reserved for it in objects that do not exist yet."""
        return pod

    def expected_objects(self, state: CycleState, row: int) -> Sequence[KubeObject]:
        """Stand-ins for the objects that controllers will create after `reserve`. Only simulations use them."""
        return ()

    def reservation_is_shared(self, cluster: Cluster, pod: Pod, node: str) -> bool:
        """Whether other pods rely on what was reserved for this pod, which has left the node, so that it must stay."""
        return False

    def signature(self, state: CycleState) -> Hashable:
        """What the filter reads of the pod besides its shape."""
        return None

    def node_rules(self, pod: PodTraits) -> Hashable:
        """All that the plugin reads of the pod, if it reads nothing else but nodes' labels, taints and features.

        Its verdicts are then cached for all pods with an equal value. None if it reads more, such as other pods.
        """
        return None

    def relevant_pods(self, state: CycleState) -> PodTest | None:
        """A test for the other pods whose eviction or arrival could change the filter's verdict. None if no pod's."""
        return None

    def needs_other_pods(self, state: CycleState) -> bool:
        """Whether evicting a pod could make the filter reject a node that it accepts now."""
        return False

    def may_pass_after_placements(self, shape: Shape) -> bool:
        """Whether placing other pods could make the filter accept a node that it rejects now."""
        return False

    def nominee_reach(self, state: CycleState, nominees: list[Pod]) -> Reach:
        """How far these nominated pods can change the filter's verdict. Beyond NONE, the engine simulates them."""
        is_relevant = self.relevant_pods(state)
        if not (is_relevant and any(map(is_relevant, nominees))):
            return Reach.NONE
        return Reach.ANY_NODE if self.cross_node else Reach.SAME_NODE

    def filter_with_nominees(self, state: CycleState) -> Iterable[Rejection]:
        """What `filter` would reject with nominees on their nodes. Called when the engine does not simulate them."""
        return ()


class Filters(IntEnum):
    """Which of a profile's filters to run. Pre-filters always run."""

    ALL = 0
    CAPACITY = 1  # those that can find a node full, with all of their reasons
    NODE_LOCAL = 2  # all but the cross-node ones
    BESIDES_REQUESTS = 3  # all but those that sum requests


def _implementing(method: str, plugins: Iterable[Plugin]) -> tuple[Plugin, ...]:
    return tuple(plugin for plugin in plugins if getattr(type(plugin), method) is not getattr(Plugin, method))


class ActivePlugins:
    """The plugins of a profile that apply to a pod, listed by the methods that they implement."""

    def __init__(self, plugins: tuple[Plugin, ...], weights: Mapping[Plugin, int], off: Collection[str]) -> None:
        """`off` names the plugins whose filters the profile disables."""
        filters = _implementing(
            "filter", (plugin for plugin in plugins if plugin.always_filters or plugin.name not in off)
        )
        self.pre_filters = _implementing("pre_filter", plugins)
        self.filters: dict[Filters, tuple[Plugin, ...]] = {
            Filters.ALL: filters,
            Filters.CAPACITY: tuple(plugin for plugin in filters if plugin.capacity_codes),
            Filters.NODE_LOCAL: tuple(plugin for plugin in filters if not plugin.cross_node),
            Filters.BESIDES_REQUESTS: tuple(plugin for plugin in filters if not plugin.sums_requests),
        }
        self.scorers = tuple((plugin, weights[plugin]) for plugin in plugins if plugin in weights)
        self.lone_scorers = tuple((plugin, weight) for plugin, weight in self.scorers if not plugin.joint_scorer())
        self.joint_scorers: dict[JointScorer, dict[str, int]] = {}
        for plugin, weight in self.scorers:
            if joint_scorer := plugin.joint_scorer():
                self.joint_scorers.setdefault(joint_scorer, {})[plugin.name] = weight
        self.aborting_codes = frozenset(code for plugin in filters for code in plugin.aborting_codes)
        self.post_filters = _implementing("post_filter", filters)
        self.reservers = _implementing("reserve", plugins)
        self.signers = _implementing("signature", plugins)


class Profile:
    """The plugins and score weights that schedule a pod, with the configuration that they were built from.

    Compared by identity: equal configurations share one profile, so a profile can be part of a cache key.
    """

    def __init__(self, config: SchedulerConfig, args: ProfileConfig, plugins: Sequence[tuple[Plugin, int]]) -> None:
        self.config, self.args = config, args
        self.plugins = tuple(plugin for plugin, _ in plugins)  # in filter order
        scorers = _implementing("score", self.plugins)
        heaviest_first = sorted(plugins, key=lambda entry: -entry[1])
        self.weights = {plugin: weight for plugin, weight in heaviest_first if weight and plugin in scorers}
        # Narrow sums are faster, and wide enough for all but very large weights.
        self.sum_type = np.int16 if MAX_SCORE * sum(self.weights.values()) < np.iinfo(np.int16).max else np.int64
        self.capacity_codes = frozenset(code for plugin in self.plugins for code in plugin.capacity_codes)
        self._codes_by_event: defaultdict[Event, set[str]] = defaultdict(set)
        self._codes_by_event[Change.NODE_ADDED_OR_UPDATED].add(NO_NODES)
        for plugin in self.plugins:
            for code, events in plugin.queueing_hints.items():
                for event in events:
                    self._codes_by_event[event].add(code)
        self._by_shape: WeakKeyDictionary[Shape, dict[tuple[bool, bool], ActivePlugins]] = WeakKeyDictionary()
        self._by_plugins: dict[tuple[Plugin, ...], ActivePlugins] = {}

    def active_for(self, pod: Pod) -> ActivePlugins:
        """The plugins that apply to the pod."""
        flags = bool(pod.volumes), bool(pod.pinned_to or pod.requested_node)
        try:
            return self._by_shape[pod.shape][flags]
        except KeyError:
            traits = PodTraits(pod.shape, *flags, self.args)
            plugins = tuple([plugin for plugin in self.plugins if plugin.applies_to(traits)])
            if plugins not in self._by_plugins:
                self._by_plugins[plugins] = ActivePlugins(plugins, self.weights, self.args.filters_off)
            active = self._by_shape.setdefault(pod.shape, {})[flags] = self._by_plugins[plugins]
            return active

    def codes_resolved_by(self, event: Event) -> Collection[str]:
        """The reason codes that may no longer apply to an unschedulable pod after this event."""
        return self._codes_by_event.get(event, ())
