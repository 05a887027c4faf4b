import json

import pytest

from tests.builders import EXAMPLES, node, pod
from tests.doctor.test_checks import HEALTHY
from tests.fleet import hubs


@pytest.mark.parametrize(
    ("fault", "statuses"), [([], [0, 0, 1, 0]), (node("d"), [0, 1, 1, 0]), (pod("big", cpu=99), [1, 1, 1, 0])]
)
def test_fail_on_sets_the_exit_status(berth, fault, statuses):
    flags = ["", "--fail-on warning", "--fail-on info", "--fail-on never"]
    assert [berth(f"doctor -f - {flag}", HEALTHY, fault).status for flag in flags] == statuses


def test_a_hub_is_checked_from_the_same_input(berth):
    database = hubs.managed("db", region="eu-west-3")
    result = json.loads(
        berth("doctor -f - -o json", hubs.MEMBERS, hubs.policy(), database, hubs.workload(database)).out
    )
    assert [(each["check"], each["object"]) for each in result["findings"]] == [
        ("away-from-data", "FleetWorkload/team-a/shop")
    ]


def test_manifests_are_checked_as_they_would_run(berth):
    found = json.loads(berth(f"doctor -f {EXAMPLES}/upgrade.yaml -o json").out)["findings"]
    assert [each["check"] for each in found] == ["budget-allows-nothing", "node-cannot-drain"]
