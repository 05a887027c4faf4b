"""The comparisons let additions through, and nothing else."""

import pytest

from tests.release.fixture_files import changes
from tests.release.schemas import demands, tightened

THEN = {"name": "a", "nodes": [{"count": 1}]}
FIELD = {"type": "integer", "minimum": 0, "enum": [1, 2]}


def test_an_added_key_is_no_change():
    assert changes(THEN, {"name": "a", "nodes": [{"count": 1.0, "zone": "b"}], "input": {}}) == []


@pytest.mark.parametrize(
    "nodes", [None, [], [{}], [{"count": 2}], [{"count": True}], [{"count": "1"}], [{"count": 1}] * 2]
)
def test_anything_else_is_a_change(nodes):
    assert len(changes(THEN, THEN | {"nodes": nodes})) == 1


@pytest.mark.parametrize(
    ("schema", "faults"),
    [
        ({"properties": {"size": FIELD | {"minimum": -1, "enum": [1, 2, 3]}, "new": FIELD}}, 0),
        ({"properties": {"count": FIELD}}, 1),
        ({"properties": {"size": FIELD}, "required": ["size"]}, 1),
        ({"properties": {"size": FIELD | {"type": "string"}}}, 1),
        ({"properties": {"size": FIELD | {"minimum": 1, "maximum": 5, "enum": [1]}}}, 3),
    ],
)
def test_a_schema_may_only_take_more(schema, faults):
    assert len(tightened(demands({"properties": {"size": FIELD}}), demands(schema))) == faults
