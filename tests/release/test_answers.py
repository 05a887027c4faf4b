"""The examples, and what the release stored, get the release's answers. See record.py for the fixtures."""

import json
from functools import reduce
from operator import getitem

import pytest

from tests.release.answers import LINES, json_fields
from tests.release.fixture_files import changes, released

# Where the release was wrong: the path of a value, and what it is now.
CORRECTED = {
    # It gave a budget and the node that the budget blocks as two findings. The node is now in `affected`.
    "upgrade.doctor": {
        "/result/findings": [
            {"check": "budget-allows-nothing", "severity": "warning", "object": "PodDisruptionBudget/default/legacy"}
        ]
    },
    # It evicted both replicas of a Deployment with no budget at once. Node c now waits for the first replacement.
    "managed.upgrade": {
        "/result/pools/0/command": None,  # it named a machine pool "default", which does not exist
        "/result/profiles/1/seconds": 360.0,
        "/result/profiles/1/lowerBoundSeconds": 360.0,  # 30 s for that replacement, 30 to stop, 300 for the node
        "/result/profiles/1/steps/1/start": 30.0,
        "/result/profiles/1/steps/1/drained": 60.0,
        "/result/profiles/1/steps/1/end": 360.0,
        "/result/profiles/1/evictions/1/at": 30.0,
        "/result/profiles/1/evictions/1/readyAt": 60.0,
        "/result/profiles/1/evictions/2/at": 30.0,
        "/result/profiles/1/evictions/2/readyAt": 360.0,
    },
}


def corrected(answer, values):
    for path, value in values.items():
        *above, last = (int(part) if part.isdecimal() else part for part in path.split("/")[1:])
        reduce(getitem, above, answer)[last] = value
    return answer


def without_new_codes(result):
    """A warning or a finding of a kind that the release did not have is an addition."""
    known = set(released("codes"))
    known -= {"budget-from-sidecar"} if result["kind"] == "Checkup" else set()  # only `berth limits` gave it
    lists = {"warnings": "code", "findings": "check"}
    return result | {
        name: [each for each in result[name] if each[key] in known] for name, key in lists.items() if name in result
    }


@pytest.mark.parametrize("name", LINES)
def test_an_answer_and_its_exit_status_are_as_released(ask, name):
    status, out = ask(LINES[name])
    now = {"exit": status, "result": without_new_codes(json.loads(out))}
    then = corrected(released(f"answers/{name}"), CORRECTED.get(name, {}))
    assert changes(then, now) == [], f"berth {LINES[name]}"


@pytest.fixture(scope="module")
def fields(ask):
    return json_fields(json.loads(ask(line)[1]) for line in LINES.values())


@pytest.mark.parametrize("kind", released("fields"))
def test_a_result_has_every_released_field_with_its_types(fields, kind):
    assert changes(released("fields")[kind], fields[kind]) == []


def test_a_released_snapshot_opens_whole(ask):
    _, out = ask("snapshot -f tests/release/fixtures/snapshot.json")
    assert changes(released("snapshot"), json.loads(out)) == []
