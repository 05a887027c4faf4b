"""One row of the table of operators, and the table's lookup."""

from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct

from berth.kube.objects.pod import Pod
from berth.kube.selector_text import parse_selector
from berth.kube.selectors import Selector, matches


class Reaction(StrEnum):
    """What an operator does when a drain meets its budget."""

    NONE = "None"
    SWITCHOVER_ON_CORDON = "SwitchoverOnCordon"  # it makes a pod on another node the primary
    DELETE_BUDGET_ON_CORDON = "DeleteBudgetOnCordon"  # once the node's other pods have left
    MOVE_ON_EVICTION = "MoveOnEviction"  # it refuses the eviction, and then moves the pod itself
    RELEASE_NODE_ON_EVICTION = "ReleaseNodeOnEviction"  # once one pod has gone, the node's others may follow


class Operator(Struct, frozen=True, dict=True, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """An operator's pods are those that match all of `pods`, `owner_kind` and `namespaces`."""

    name: str
    pods: str = ""  # a label selector, as kubectl takes it
    owner_kind: str = ""  # of the pods' controller
    namespaces: str = "*"
    reaction: Reaction = Reaction.NONE
    instance_label: str = ""  # the pods of one database or cluster share its value
    role_label: str = ""  # a switchover exchanges its value between two pods
    primary_roles: tuple[str, ...] = ("primary", "master")
    needs_pod: str = ""  # a selector for an optional component, without which the operator does not react
    one_node_at_a_time: bool = False
    bound_to_node: bool = False  # it creates the pod again on the same node, once that is uncordoned
    budget_recovers: bool = False  # after a node's update its budget may allow nothing for a while, with all pods ready
    sets_budget_owner: bool = False  # so a budget with no ownerReferences is somebody else's, and may be edited
    advice: str = ""  # what to do if its budget blocks a drain

    def __post_init__(self) -> None:
        parse_selector(self.needs_pod)
        if not (self.owner_kind or any(each.operator in ("In", "Exists") for each in self.selector)):
            raise ValueError("set ownerKind, or a label that the pods have in `pods`")
        if self.reaction is Reaction.SWITCHOVER_ON_CORDON and not (self.instance_label and self.role_label):
            raise ValueError(f"{self.reaction} needs instanceLabel and roleLabel")

    @cached_property
    def selector(self) -> Selector:
        return parse_selector(self.pods)

    def manages(self, pod: Pod) -> bool:
        meta = pod.metadata
        if self.owner_kind and not ((owner := meta.controller) and owner.kind == self.owner_kind):
            return False
        return matches(self.selector, meta.labels) and fnmatchcase(meta.namespace, self.namespaces)

    def instance_of(self, pod: Pod) -> str:
        """Names the database or storage cluster that the pod is part of."""
        return f"{self.name}/{pod.metadata.namespace}/{pod.metadata.labels.get(self.instance_label, '')}"


class OperatorTable:
    """The first row that matches a pod is its operator."""

    def __init__(self, rows: Iterable[Operator]) -> None:
        self.rows = tuple(rows)
        # Most pods have no operator, which these three tell without trying each row.
        required = [[each for each in row.selector if each.operator in ("In", "Exists")] for row in self.rows]
        self._owner_kinds = {row.owner_kind for row, labels in zip(self.rows, required, strict=True) if not labels}
        needed = [labels[0] for labels in required if labels]
        self._keys = {each.key for each in needed if not each.values}
        self._labels = {(each.key, value) for each in needed for value in each.values}

    def of(self, pod: Pod) -> Operator | None:
        labels, kinds = pod.metadata.labels, self._owner_kinds
        has_label = not (self._keys.isdisjoint(labels) and self._labels.isdisjoint(labels.items()))
        if not (has_label or (kinds and (owner := pod.metadata.controller) and owner.kind in kinds)):
            return None
        return next((row for row in self.rows if row.manages(pod)), None)

    def is_bound_to_node(self, pod: Pod) -> bool:
        return (row := self.of(pod)) is not None and row.bound_to_node
