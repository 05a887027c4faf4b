import re

import pytest

from berth.errors import InputError
from tests import builders as make
from tests.fleet import hubs
from tests.fleet.hubs import MEMBERS, app, clusters, codes, place, place_labels, policy, profile, region, workload
from tests.kube.reading import stored
from tests.scheduling.cases import cases

DUBLIN = profile("dub", "eu-west-1")


@cases(
    "objects, message",
    {
        "a misspelt ClusterProfile": (
            [DUBLIN | {"kind": "ClusterProfle"}],
            "ClusterProfle/berth-system/dub: apiVersion and kind: expected multicluster.x-k8s.io/v1alpha1 "
            "ClusterProfile, not multicluster.x-k8s.io/v1alpha1 ClusterProfle",
        ),
        "one in the wrong case": ([DUBLIN | {"kind": "clusterprofile"}], "ClusterProfile, not "),
        "one at another version": ([DUBLIN | {"apiVersion": "multicluster.x-k8s.io/v1"}], "ClusterProfile, not "),
        "a misspelt Secret": ([make.manifest("v1", "Secrets", "s")], "expected v1 Secret, not v1 Secrets"),
        "a ClusterProfile with no name": ([profile("", "eu-west-1")], "metadata.name: missing"),
        "a member's Secret with no name": (
            [make.manifest("v1", "Secret", "", place_labels("eu-west-1"))],
            "Secret: metadata.name: missing",
        ),
        "a workload with no name": ([workload(name="")], "metadata.name: missing"),
        "too many instances in all": (
            [workload(name=f"w{number}", replicas=10_000) for number in range(51)],
            "FleetWorkload/team-a/w50: spec.replicas: takes the instances in the input past the limit of 500,000",
        ),
    },
)
def test_a_refusal_names_its_cause(objects, message):
    with pytest.raises(InputError, match=re.escape(message)):
        place(*objects)


def test_other_kinds_of_the_same_groups_are_passed_over():
    others = [DUBLIN | {"kind": "ServiceImport"}, make.manifest("v1", "Service", "s")]
    assert clusters(place(DUBLIN, *others, policy(), workload())) == ["dub"]


def test_a_variable_counts_at_its_longest():
    regions = [region("a", "aws/eu-west-1", text="x" * 100_000), region("b", "aws/us-east-1", text="x")]
    settings = make.manifest("v1", "ConfigMap", "c", data={"a": "${values.text}" * 1000})
    assert codes(place(*MEMBERS, *regions, policy(), workload(manifests=[settings]))) == ["workload-too-large"]


def test_too_many_volumes_are_refused_before_any_is_made():
    big = app(replicas=10_000, claims=["a", "b", "c"])
    (waiting,) = place(DUBLIN, policy(), workload(manifests=[big]), states={"dub": [make.node("a")]})["pending"]
    assert "its pods have more than 20,000 volumes" in waiting["message"]


@pytest.mark.parametrize(
    "odd", [{"replicas": 2 * 10**9}, {"newField": 1}, {"policyName": None}, {"claimPolicy": "New"}]
)
def test_a_stored_workload_that_is_not_understood_waits_and_stops_no_other(odd):
    found = hubs.workload(name="odd", **odd)
    found["metadata"] |= stored()
    result = hubs.place(hubs.MEMBERS, hubs.policy(), found, hubs.workload())
    assert [each["workload"] for each in result["decisions"]] == ["team-a/shop"]
    assert set(hubs.codes(result)) == {"field-not-understood"}
    assert [each.code for each in hubs.read(found)[0].unreadable_warnings()] == ["field-unreadable"]


@pytest.mark.parametrize("found", [hubs.policy(level="Rack"), hubs.table(newField=1)], ids=["policy", "table"])
def test_no_decision_rests_on_a_stored_object_that_is_not_understood(found):
    found["metadata"] |= stored()
    assert hubs.codes(hubs.place(hubs.MEMBERS, hubs.policy(), found, hubs.workload())) == ["field-not-understood"]
