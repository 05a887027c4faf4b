"""A plugin that Berth does not ship takes part in everything once it is registered and named in the configuration."""

import numpy as np
import pytest
from msgspec.structs import replace

from berth.cluster.scheduler_config import SchedulerConfig, Scoring
from berth.disruption.simulate import possible_nodes
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.reason import Reason
from berth.scheduling.batch import schedule_pending
from berth.scheduling.choice import best_row
from berth.scheduling.cycle_state import Rejection
from berth.scheduling.engine import evaluate
from berth.scheduling.events import Change
from berth.scheduling.explain import explain
from berth.scheduling.framework import Filters, Plugin
from berth.scheduling.queue import SchedulingQueue
from berth.scheduling.registry import DEFAULT_PLUGINS, REGISTRY
from berth.scheduling.signature import pod_signature
from tests.builders import bound, cluster_of, container, csi_node, node, pod
from tests.scheduling.cases import apart, taint, term

IN_USE = Reason("license-in-use", "node(s) had no free license")
IMAGE = "licensed:1"


class OneLicensePerNode(Plugin):
    """A node runs one pod of the licensed image, and records which. Nodes labelled `discount` are preferred."""

    name = "OneLicensePerNode"
    queueing_hints = {IN_USE.code: [Change.POD_LEFT]}
    capacity_codes = (IN_USE.code,)

    def applies_to(self, pod):
        return IMAGE in pod.shape.images

    def filter(self, state):
        users = [info.row for info in state.nodes.infos.values() if any(map(is_licensed, info.pods.values()))]
        yield Rejection(state.nodes.mask_of(users), IN_USE, resolvable=True)

    def score(self, state, feasible):
        return (state.nodes.label("discount").codes > 0) * np.int16(100)

    def reserve(self, state, row):
        host = state.nodes.at(row).node
        return [replace(host, metadata=replace(host.metadata, annotations={"licensee": state.pod.name}))]

    def relevant_pods(self, state):
        return is_licensed


def is_licensed(other):
    return IMAGE in other.shape.images


def licensed(name, **fields):
    return pod(name, containers=[container(cpu="100m") | {"image": IMAGE}], **fields)


@pytest.fixture
def with_toy(monkeypatch):
    """Builds a cluster whose profile has the default plugins and the toy."""
    monkeypatch.setitem(REGISTRY, OneLicensePerNode.name, OneLicensePerNode())

    def build(*manifests, weight=5):
        return configured(SchedulerConfig(plugins=(*DEFAULT_PLUGINS, (OneLicensePerNode.name, weight))), *manifests)

    return build


def configured(config, *manifests):
    cluster = cluster_of(*manifests)
    cluster.scheduler_config = config
    return cluster


def fit_of(cluster, name="p", filters=Filters.ALL):
    return evaluate(cluster, cluster.get(Pod, f"default/{name}"), filters)


def names(cluster, mask):
    return [cluster.nodes.at(row).name for row in mask.nonzero()[0]]


def chosen(cluster, scoring=None):
    return cluster.nodes.at(best_row(fit_of(cluster), scoring)).name


def test_it_filters_the_pods_that_it_applies_to_in_the_profiles_that_have_it(with_toy):
    cluster = with_toy(node("a"), node("b"), licensed("user", on="a"), licensed("p"), pod("plain"))
    assert names(cluster, fit_of(cluster).feasible) == ["b"]
    assert names(cluster, fit_of(cluster, "plain").feasible) == ["a", "b"]
    signature = pod_signature(fit_of(cluster).state)
    cluster.scheduler_config = SchedulerConfig()
    assert names(cluster, fit_of(cluster).feasible) == ["a", "b"]
    assert pod_signature(fit_of(cluster).state) != signature


@pytest.mark.parametrize(("weight", "expected"), [(0, "empty"), (5, "cheap"), (400, "cheap")])
def test_it_scores_by_its_weight(with_toy, weight, expected):
    nodes = node("empty"), node("cheap", labels={"discount": "yes"})
    assert chosen(with_toy(nodes, pod("big", on="cheap", cpu=4), licensed("p"), weight=weight)) == expected


def test_explain_shows_its_score_and_its_reason(with_toy):
    cluster = with_toy(node("a"), node("b", labels={"discount": "yes"}), licensed("user", on="a"), licensed("p"))
    result = explain(cluster, "p", None, [])
    fitting, rejected = result.nodes
    assert (fitting.scores["OneLicensePerNode"], rejected.reasons) == (500, [IN_USE])
    assert result.message == "1/2 nodes are available: 1 node(s) had no free license."


def test_its_queueing_hints_wake_a_pod(with_toy):
    cluster = with_toy(node("a"), licensed("user", on="a"), licensed("p"))
    queue, fit, user = SchedulingQueue("default-scheduler"), fit_of(cluster), cluster.get(Pod, "default/user")
    queue.notice(None, fit.state.pod)
    queue.pop(0)
    queue.add_unschedulable(fit.state.pod, fit.profile, fit.codes(), 0)
    queue.notice(None, user)
    assert queue.pop(60) is None
    queue.notice(user, None)
    assert queue.pop(60) == "default/p"


def test_preemption_evicts_only_the_pod_that_it_objects_to(with_toy):
    running = licensed("user", on="a", priority=5), pod("bystander", on="a")
    schedule = schedule_pending(with_toy(node("a"), running, licensed("p", priority=9)))
    assert schedule.placed == {"default/p": "a"}
    assert [victim.name for victim in schedule.evictions["default/p"].victims] == ["user"]


def test_it_sees_a_nominated_pod_on_its_node(with_toy):
    cluster = with_toy(node("a"), node("b"), licensed("nominee", status={"nominatedNodeName": "a"}), licensed("p"))
    assert names(cluster, fit_of(cluster).feasible) == ["b"]


def test_placing_a_pod_writes_what_it_reserves(with_toy):
    cluster = with_toy(node("a"), licensed("p"), licensed("q"))
    assert schedule_pending(cluster).placed == {"default/p": "a"}
    assert cluster.get(Node, "a").metadata.annotations == {"licensee": "p"}


def test_it_says_that_it_is_about_capacity(with_toy):
    cluster = with_toy(node("a"), licensed("user", on="a"), licensed("p"))
    assert names(cluster, fit_of(cluster, filters=Filters.CAPACITY).feasible) == []
    assert names(cluster, possible_nodes(fit_of(cluster))) == ["a"]


def test_the_configured_scoring_strategy_applies_unless_it_is_overridden():
    cluster = configured(
        SchedulerConfig(Scoring.PACK),
        node("busy"),
        node("empty"),
        pod("big", on="busy", cpu=4, memory="16Gi"),
        pod("p"),
    )
    assert (chosen(cluster), chosen(cluster, Scoring.SPREAD)) == ("busy", "empty")
    with cluster.scored_by(Scoring.SPREAD):
        assert chosen(cluster) == "empty"
    assert chosen(cluster) == "busy"


@pytest.mark.parametrize("weights", [(1, 1), (0, 1), (3, 0), (2, 7), (500, 900)], ids=str)
def test_the_ranking_follows_the_weights_of_the_resource_scores(weights):
    plugins = tuple(zip(("NodeResourcesFit", "NodeResourcesBalancedAllocation"), weights, strict=True))
    running = pod("x", on="a", cpu=4), pod("y", on="b", cpu=5, memory="20Gi")
    fit = fit_of(configured(SchedulerConfig(plugins=plugins), node("a"), node("b"), running, pod("p")))
    summed = sum(fit.plugin_scores().values())
    assert (fit.ranking() - 1)[fit.feasible].tolist() == summed[fit.feasible].tolist()


@pytest.fixture
def one_obstacle_each():
    return cluster_of(
        [node("fits"), node("small", cpu="50m"), node("no-slot"), node("no-driver"), node("avoided")],
        node("tainted", taints=[taint("dedicated")]),
        [csi_node(name) for name in ("fits", "small", "avoided", "tainted")],
        csi_node("no-slot", 0),
        pod("other", on="avoided", labels={"app": "x"}),
        bound("disk"),
        pod("p", claims=["disk"], affinity=apart(term("x"))),
        pod("gated", schedulingGates=[{"name": "wait"}]),
    )


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (Filters.ALL, {"fits"}),
        (Filters.CAPACITY, {"fits", "avoided", "tainted"}),
        (Filters.NODE_LOCAL, {"fits", "avoided"}),
        (Filters.BESIDES_REQUESTS, {"fits", "small"}),
    ],
)
def test_a_subset_of_the_filters(one_obstacle_each, filters, expected):
    assert set(names(one_obstacle_each, fit_of(one_obstacle_each, filters=filters).feasible)) == expected


def test_a_node_that_is_only_full_could_take_the_pod(one_obstacle_each):
    cluster = one_obstacle_each
    assert set(names(cluster, possible_nodes(fit_of(cluster)))) == {"fits", "small", "no-slot"}
