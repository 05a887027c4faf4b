"""A provider that the product does not have, with offerings and no Machines, added by one line of registration."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from berth.autoscaler.live.actuator import Actuator
from berth.autoscaler.live.writer import Writer
from berth.autoscaler.orders import Orders
from berth.kube.objects.node import INSTANCE_TYPE, Node
from berth.kube.quantity import parse_quantity
from berth.nodegroups.builder import NodeBuilder
from berth.nodegroups.group import find_groups
from berth.nodegroups.offering import CAPACITY_TYPE, NodeDescription, Offering
from berth.nodegroups.provider import Instance, NodeGroupProvider, ProvidedGroup, ScalingOptions
from berth.nodegroups.providers.registry import PROVIDERS
from tests.autoscaler.scene import HELD, Scene, replica, unschedulable
from tests.builders import EBS, ZONE, claim, cluster_of, csi_node, node, plan, pod, pod_spec, storage_class, workload
from tests.nodegroups.machines import deployment
from tests.scheduling.cases import added, cases, spread, waiting, warned


def offering(name, price, cpu=4, zone="a", capacity_type="on-demand", limits=None):
    allocatable = {"cpu": parse_quantity(cpu), "memory": parse_quantity("16Gi")}
    return Offering(name, zone, capacity_type, price, NodeDescription(allocatable=allocatable, limits=limits))


DEAR, CHEAP = offering("dear", 3), offering("cheap", 1)


class Cloud:
    """One group, `toy`, with a server for each node that has the label `toy`, and those in `starting`."""

    def __init__(self):
        self.starting, self.fields = [], {}

    def find_groups(self, store, now, warnings):
        nodes = [found.name for found in store.in_order(Node) if "toy" in found.metadata.labels]
        servers = (*(Instance(f"server/{name}", name, has_had_node=True) for name in nodes), *self.starting)
        group = ProvidedGroup(
            name="toy",
            ref="Fleet/toy",
            target_size=len(servers),
            instances=servers,
            offerings=(DEAR, CHEAP),
            options=ScalingOptions(max_size=10),
        )
        return [replace(group, **self.fields)]


class ToyActuator(Actuator):
    async def increase(self, group, offerings):
        self.management.append(("increase", group.name, [each.instance_type for each in offerings]))

    async def delete_nodes(self, group, instances):
        self.management.append(("delete", group.name, [each.ref for each in instances]))

    async def cancel_requests(self, group, instances, uncreated):
        self.management.append(("cancel", group.name, [each.ref for each in instances]))


@pytest.fixture
def cloud():
    cloud = Cloud()
    PROVIDERS.append(NodeGroupProvider(cloud.find_groups, actuator=f"{__name__}:ToyActuator"))
    yield cloud
    PROVIDERS.pop()


def server(name, of=CHEAP, limit=5, **fields):
    return [node(name, 4, "16Gi", labels={"toy": ""} | of.labels, **fields), csi_node(name, limit)]


def types(result):
    return [each["instanceType"] for entry in result["scaleUp"] for each in entry["details"]]


def requested(orders):
    return [each.offering for order in orders.increase for each in order.nodes]


def carried_out(scene, orders):
    """What the writer asks of the actuator for the orders that resize a group."""
    cache, settings = SimpleNamespace(cluster=scene.cluster), SimpleNamespace(autoscaler=scene.settings)
    context, calls = SimpleNamespace(client=None, cache=cache, settings=settings, may_act=lambda: True), []
    deletions = [each._replace(nodes=()) for each in orders.delete]  # checking those takes an API server
    resizing = Orders(increase=orders.increase, cancel_requests=orders.cancel_requests, delete=deletions)
    asyncio.run(Writer(context, calls, scene.autoscaler.resized).carry_out(resizing, {}))
    return calls


def test_the_plan_chooses_the_cheaper_offering(cloud):
    result = plan(unschedulable(5))
    assert (types(result), result["mix"]["measure"], result["mix"]["cost"]) == (["cheap", "cheap"], "price", 2)


def test_a_pod_that_requires_the_dearer_offering_gets_it(cloud):
    assert types(plan(pod("p", nodeSelector={INSTANCE_TYPE: "dear"}))) == ["dear"]


def test_the_autoscaler_increases_the_group_by_the_cheaper_offering(cloud):
    scene = Scene(unschedulable(5))
    assert carried_out(scene, scene.at(0)) == [("increase", "toy", ["cheap", "cheap"])]


@cases("capacity_type, price", {"spot": ("spot", 1), "on demand": ("on-demand", 2)})
def test_an_increase_names_the_capacity_type(cloud, capacity_type, price):
    cloud.fields["offerings"] = (offering("m", 2), offering("m", 1, capacity_type="spot"))
    orders = Scene(unschedulable(1, nodeSelector={CAPACITY_TYPE: capacity_type})).at(0)
    assert [each.price_per_hour for each in requested(orders)] == [price]


def test_the_autoscaler_deletes_a_drained_node(cloud):
    scene = Scene(server("a"), server("b"), replica("q", "b"))
    assert [[found.name for found in scene.at(seconds).cordon] for seconds in (0, 600)] == [[], ["a"]]
    scene.put(server("a", **HELD))
    assert [carried_out(scene, scene.at(seconds)) for seconds in (601, 603)] == [[], [("delete", "toy", ["server/a"])]]


def test_the_autoscaler_cancels_a_failed_request(cloud):
    cloud.starting = [Instance("server/x", failure="out of stock", offering=CHEAP)]
    scene = Scene(unschedulable(1))
    orders = scene.at(0)
    assert carried_out(scene, orders) == [("cancel", "toy", ["server/x"])]
    assert orders.statuses["toy"].back_off.cause == "server/x: out of stock"


@cases("registered", {"before it registers": [], "before it has its labels": node("n", 0, meta={"uid": "u"})})
def test_an_upcoming_node_counts_as_its_own_offering(cloud, registered):
    large = offering("large", 4, cpu=16, limits={EBS: 5})
    cloud.fields["offerings"] = (CHEAP, large)
    cloud.starting = [Instance("server/x", "n" if registered else None, offering=large)]
    result = plan(registered, unschedulable(16))
    assert (added(result), {codes[-1] for codes in waiting(result).values()}) == ({}, {"node-booting"})


def test_no_probe_node_is_made_for_an_offering_that_no_pod_could_use(cloud, monkeypatch):
    small, far = offering("small", 0.1, cpu=1), offering("far", 0.1, zone="b")
    cloud.fields["offerings"] = (DEAR, small, far, CHEAP)
    built, add = set(), NodeBuilder.add
    monkeypatch.setattr(
        NodeBuilder, "add", lambda self, each, *more: (built.add(each.offering), add(self, each, *more))
    )
    assert types(plan(pod("p", cpu=2, nodeSelector={ZONE: "a"}))) == ["cheap"]
    assert built == {DEAR, CHEAP}


def test_a_pod_that_no_offering_suits_is_told_why(cloud):
    (entry,) = plan(pod("p", cpu=5))["pending"]
    assert entry["reasons"][-1]["message"] == "a new node of group toy would not help: Insufficient cpu"


def test_a_groups_limit_on_a_resource_is_kept(cloud):
    cloud.fields["resources_left"] = {"cpu": 9000}
    result = plan(unschedulable(9))
    assert (added(result), [each["reasons"][-1]["message"] for each in result["pending"]]) == (
        {"toy": 2},
        ["a new node would take group toy past its limit on cpu"],
    )


def test_spread_holds_when_a_later_node_opens_a_zone(cloud):
    cloud.fields["offerings"] = (CHEAP, offering("cheap", 2, zone="b"))
    web = workload("Deployment", "web", pod_spec(cpu=1, topologySpreadConstraints=spread("web")), replicas=4)
    result = plan(web, pod("late", priority=-1, nodeSelector={ZONE: "b"}))
    zones = {each["name"]: each["zone"] for each in result["scaleUp"][0]["details"]}
    assert sorted(zones[each["node"]] for each in result["placements"] if each["owner"]) == ["a", "a", "b", "b"]


def test_an_attach_limit_is_not_taken_from_another_instance_type(cloud):
    disk = [storage_class(), claim("c"), pod("p", claims=["c"], nodeSelector={INSTANCE_TYPE: "dear"})]
    result = plan(server("a"), disk)
    assert (types(result), warned(result)) == (["dear"], ["attach-limit-unknown"])


def test_a_member_costs_what_its_offering_does(cloud):
    (group,) = find_groups(cluster_of(server("a"), server("b", DEAR)))
    assert [group.price_of(member) for member in group.members] == [1, 3]


def test_a_group_with_no_actuator_is_planned_for_but_not_scaled(cloud):
    PROVIDERS[-1] = NodeGroupProvider(cloud.find_groups)
    orders = Scene(unschedulable(1)).at(0)
    assert added(plan(unschedulable(1))) == {"toy": 1}
    assert (orders.increase, orders.statuses["toy"].conditions[0].reason) == ([], "WithoutMachineApi")


def test_a_name_that_two_providers_use_is_not_scaled(cloud):
    assert waiting(plan(deployment("toy"), pod("p")))["p"][-1] == "group-name-taken"
