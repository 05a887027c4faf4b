"""What is rendered, recorded and removed, and what a tenant may not do."""

import base64
import json
from datetime import timedelta

import msgspec
import pytest

from berth.fleet.delivery import Planner, Report
from berth.fleet.live.access import context_of
from berth.fleet.locate import Locator
from berth.fleet.members import Member
from berth.fleet.placer import decide, geography_of
from berth.fleet.statuses import decision_for, status_for
from berth.fleet.substitution import substituted
from tests import builders as make
from tests.fleet.hubs import (
    ADMIN,
    MEMBERS,
    NOW,
    OWN,
    REGIONS,
    TEAM,
    app,
    codes,
    managed,
    place,
    policy,
    profile,
    read,
    region,
    secret,
    workload,
)
from tests.fleet.test_deciding import CACHE, CACHE_FIELD, DOWN, DUBLIN, VIRGINIA
from tests.scheduling.cases import cases

DATABASE = managed("db", spec={"writeConnectionSecretToRef": {"name": "conn"}}, region="eu-west-1")
CONNECTION = secret("conn", DATABASE, data={"password": "aHVudGVyMg=="})


def deliver(*objects, earlier=None, done=(), now=NOW):
    """`done` names the members that have carried out the earlier delivery's orders."""
    stored = []
    if earlier:
        spec, status = msgspec.to_builtins(decision_for(earlier))
        stored = make.manifest(OWN, "FleetDecision", f"{ADMIN}/d", spec=spec, status=status)
    hub, members = read(MEMBERS, REGIONS, *objects, stored)
    orders = earlier.orders if earlier else {}
    reports = {name: Report(orders[name], set(orders[name].objects), {}, set(orders[name].to_remove)) for name in done}
    (outcome,) = decide(hub, geography_of(hub), members, now)
    return Planner(outcome, Locator(hub, geography_of(hub), members), members, reports).plan(now)


def removals(delivery):
    return {name: sorted(order.to_remove) for name, order in delivery.orders.items() if order.to_remove}


def config(name="c", **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | fields


def test_each_instance_gets_its_ordinal_name_and_values_in_its_workloads_namespace():
    written = config("${instance.name}", data={"${ordinal}": "${ordinal}/${values.tier}/$${HOME}"})
    written["metadata"] |= {"namespace": "kube-system", "finalizers": ["x"]}
    (found,) = (
        deliver(policy("europe", "america"), workload(replicas=2, manifests=[written])).orders["iad"].objects.values()
    )
    assert found["metadata"] == {"name": "shop-1", "namespace": TEAM, "annotations": {"berth.dev/owner": "shop"}}
    assert found["data"] == {"${ordinal}": "1/b/${HOME}"}


def test_substitution_is_one_pass():
    assert substituted(["${a}"], {"a": "${b}", "b": "no"}) == ["${b}"]


@cases(
    "spec, code",
    {
        "an unknown variable": ({"manifests": [config(data={"a": "${region}"})]}, "manifest-invalid"),
        "an unclosed one": ({"manifests": [config(data={"a": "${ordinal"})]}, "manifest-invalid"),
        "a variable as the kind": ({"manifests": [config(kind="${values.tier}")]}, "manifest-invalid"),
        "a name that is bad once rendered": ({"manifests": [config("../${ordinal}")]}, "manifest-invalid"),
        "a spec that no cluster would take": ({"manifests": [app(cpu="lots")]}, "manifest-invalid"),
        "a kind that is not listed": ({"manifests": [config(kind="ServiceAccount")]}, "kind-not-allowed"),
        "RBAC, even if listed": (
            {"manifests": [config(apiVersion="rbac.authorization.k8s.io/v1", kind="Role")]},
            "kind-not-allowed",
        ),
        "a List, even if listed": ({"manifests": [config(kind="List")]}, "kind-not-allowed"),
        "a claim of a kind that the policy does not name": (
            {"claims": [CACHE | {"kind": "Other"}]},
            "kind-not-allowed",
        ),
        "one claim for all ordinals": ({"claims": [CACHE | {"metadata": {"name": "cache"}}]}, "manifest-invalid"),
    },
)
def test_what_a_tenant_may_not_deliver(spec, code):
    kinds = ["ConfigMap", "Deployment.apps", "List", "Role.rbac.authorization.k8s.io"]
    assert codes(
        place(MEMBERS, REGIONS, policy("europe", allowedKinds=kinds, regionFields=CACHE_FIELD), workload(**spec))
    ) == [code]


def test_skypilot_8504_a_claim_gets_its_instances_region_and_the_instance_waits_for_it():
    objects = [policy("america", regionFields=CACHE_FIELD), workload(claims=[CACHE], manifests=[app()])]
    first = deliver(objects)
    assert ([each["spec"] for each in first.claims_to_make], first.orders) == ([{"region": "us-east-1"}], {})
    second = deliver(objects, first.claims_to_make, earlier=first)
    assert (second.claims_to_make, list(second.orders["iad"].objects)) == ([], ["apps/v1 Deployment shop-0"])


@pytest.mark.parametrize(("choice", "deleted"), [("Retain", []), ("Delete", ["cache-0"])])
def test_claims_are_kept_on_scale_down_unless_told_otherwise(choice, deleted):
    rules = policy("america", regionFields=CACHE_FIELD)
    first = deliver(rules, workload(claims=[CACHE]))
    second = deliver(
        rules, workload(replicas=0, claims=[CACHE], claimPolicy=choice), first.claims_to_make, earlier=first
    )
    assert [each["metadata"]["name"] for each in second.claims_to_delete] == deleted


def test_an_object_stays_on_record_until_its_member_has_removed_it():
    first = deliver(policy("america"), workload(replicas=2, manifests=[app()]))
    fewer = [policy("america"), workload(manifests=[app()])]
    second = deliver(fewer, earlier=first, done=["iad"])
    assert removals(second) == removals(deliver(fewer, earlier=second)) == {"iad": ["apps/v1 Deployment shop-1"]}
    assert deliver(fewer, earlier=second, done=["iad"]).record == {"iad": {"apps/v1 Deployment shop-0"}}


@cases(
    "change",
    {
        "its policy is gone": [DATABASE, CONNECTION, workload("conn", manifests=[app()])],
        "a manifest no longer renders": [policy(), DATABASE, CONNECTION, workload("conn", manifests=[app("${typo}")])],
        "its Secret is being made again": [policy(), DATABASE, workload("conn", manifests=[app()])],
        "an object changes its API version": [
            policy(),
            DATABASE,
            CONNECTION,
            workload("conn", manifests=[app() | {"apiVersion": "apps/v2"}]),
        ],
        "its data is being made again": [policy(), CONNECTION, workload("conn", manifests=[app()])],
        "delivery is handed to Argo CD": [
            policy(delivery="External"),
            DATABASE,
            CONNECTION,
            workload("conn", manifests=[app()]),
        ],
    },
)
def test_nothing_is_removed_and_the_decision_stays_when(change):
    first = deliver(policy(), DATABASE, CONNECTION, workload("conn", manifests=[app()]))
    second = deliver(change, earlier=first, done=["dub"])
    assert (removals(second), decision_for(second)[1].decisions) == ({}, decision_for(first)[1].decisions)


def test_a_claim_is_not_deleted_under_an_instance_that_could_not_be_removed():
    rules, resolved = policy("america", regionFields=CACHE_FIELD), {"claims": [CACHE], "claimPolicy": "Delete"}
    claims = deliver(rules, workload(replicas=2, **resolved)).claims_to_make
    first = deliver(rules, workload(replicas=2, manifests=[app()], **resolved), claims)
    assert (
        deliver(rules, workload(manifests=[app("${typo}")], **resolved), claims, earlier=first).claims_to_delete == []
    )


def test_a_region_that_is_briefly_missing_lends_no_other_regions_values():
    shop = workload(manifests=[app("shop-${values.tier}-${ordinal}")])
    first = deliver(policy("germany"), region("germany", "aws/eu-central-1", tier="de"), shop)
    second = deliver(policy("germany"), shop, earlier=first, done=["fra"])
    assert (removals(second), second.orders["fra"].objects) == ({}, {})


def test_an_edit_to_fixed_names_merges_no_instances():
    first = deliver(policy("america"), workload(replicas=2, manifests=[app()]))
    second = deliver(policy("america"), workload(replicas=2, manifests=[app("shop")]), earlier=first, done=["iad"])
    assert (removals(second), second.progress[1].cause.code) == ({}, "names-collide")


def test_nothing_is_delivered_before_its_secret_is_there():
    delivery = deliver(policy(), DATABASE, workload(DATABASE, manifests=[app()]))
    assert (delivery.orders, delivery.progress[0].cause.code) == ({}, "secret-not-ready")


def test_karmada_3272_the_old_copy_goes_only_once_the_new_one_is_ready():
    objects = [policy("europe", failover={"enabled": True}), workload(manifests=[app()])]
    first = deliver(objects)
    objects.append(profile("dub", "eu-west-1", down_since=DOWN))
    moved = deliver(objects, earlier=first)
    assert (list(moved.orders["fra"].objects), removals(moved), removals(deliver(objects, earlier=moved))) == (
        ["apps/v1 Deployment shop-0"],
        {},
        {},
    )
    assert removals(deliver(objects, earlier=moved, done=["fra"])) == {"dub": ["apps/v1 Deployment shop-0"]}


def test_ocm_1346_no_published_list_leaves_out_a_cluster_that_still_serves():
    objects = [policy("europe", delivery="External", failover={"enabled": True}), workload()]
    states = [deliver(objects)]
    objects.append(profile("dub", "eu-west-1", down_since=DOWN))
    for minutes in (0, 5, 6):
        states.append(deliver(objects, earlier=states[-1], now=NOW + timedelta(minutes=minutes)))
    listed = [msgspec.to_builtins(decision_for(each)[1])["decisions"] for each in states]
    assert [[each["clusterName"] for each in entries] for entries in listed] == [
        ["dub"],
        ["fra", "dub"],
        ["fra", "dub"],
        ["fra"],
    ]
    assert all(
        isinstance(value, str | int) and key not in ("name", "server")
        for each in listed[1]
        for key, value in each.items()
    )


@cases(
    "objects",
    {
        "placed and narrowed": [policy("europe", "america"), workload("conn", manifests=[app()])],
        "data that disagrees": [policy(), workload(DUBLIN, VIRGINIA)],
        "a cluster that is down": [policy(), profile("dub", "eu-west-1", down_since=DOWN), workload("conn")],
        "a broken rule": [policy("america", residency=["US"]), workload("conn", replicas=2)],
    },
)
def test_a_developer_is_shown_no_place_and_nobody_a_secret(objects):
    shared = [DATABASE, CONNECTION, DUBLIN, VIRGINIA]
    for earlier in (None, deliver(shared, policy(), workload("conn"))):
        delivery = deliver(shared, objects, earlier=earlier)
        status = msgspec.json.encode(status_for(delivery, NOW)).decode()
        assert [
            word for word in ("aws", "eu-", "us-", "dub", "fra", "iad", "europe", "america", "US") if word in status
        ] == []
        assert "aHVudGVyMg" not in status + msgspec.json.encode(decision_for(delivery)).decode() + str(
            place(MEMBERS, REGIONS, shared, objects)
        )


def member_with(**data):
    return Member(
        "m",
        None,
        {},
        {
            "data": {
                key: base64.b64encode(
                    json.dumps(value).encode() if isinstance(value, dict) else value.encode()
                ).decode()
                for key, value in data.items()
            }
        },
    )


def kubeconfig(user, **cluster):
    return {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | cluster}],
        "users": [{"name": "u", "user": user}],
    }


@cases(
    "member",
    {
        "Crossplane's": member_with(kubeconfig=kubeconfig({"token": "t"})),
        "Cluster API's": member_with(value=kubeconfig({"token": "t"})),
        "Argo CD's": member_with(server="https://127.0.0.1:1", config={"bearerToken": "t"}),
    },
)
def test_a_members_secret_may_be(member):
    context = context_of(member, allow_unsafe=False)
    assert (context.cluster, context.user) == ({"server": "https://127.0.0.1:1"}, {"token": "t"})


@cases(
    "member",
    {
        "exec": member_with(value=kubeconfig({"exec": {"command": "false"}})),
        "auth-provider": member_with(value=kubeconfig({"auth-provider": {"name": "oidc"}})),
        "a token file": member_with(value=kubeconfig({"tokenFile": "token"})),
        "a certificate's path": member_with(value=kubeconfig({}, **{"certificate-authority": "ca.crt"})),
        "Argo CD's exec": member_with(
            server="https://127.0.0.1:1", config={"execProviderConfig": {"command": "false"}}
        ),
    },
)
def test_a_kubeconfig_that_runs_or_reads_anything_is_refused_unless_allowed(member):
    with pytest.raises(ValueError, match="--allow-member-exec"):
        context_of(member, allow_unsafe=False)
    assert context_of(member, allow_unsafe=True).name == "m"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"awsAuthConfig": {"clusterName": "prod"}}, "uses awsAuthConfig"),
        ({"execProviderConfig": {"command": "false", "env": 1}}, "no kubeconfig that can be read"),
    ],
)
def test_an_argo_secret_that_cannot_be_used_is_refused_with_the_cause(config, cause):
    with pytest.raises(ValueError, match=cause):
        context_of(member_with(server="https://127.0.0.1:1", config=config), allow_unsafe=True)
