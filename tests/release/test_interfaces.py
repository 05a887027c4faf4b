"""What scripts, dashboards and values files name is as released. Additions pass. See record.py for the fixtures."""

import json
from datetime import datetime

import pytest
import yaml

import berth
from tests.release import interfaces, schemas, source
from tests.release.fixture_files import ROOT, changes, released


def newly_required(then, now):
    return [name for name in now if name not in then and now[name].get("required")]


def test_every_command_and_flag_is_as_released():
    then, now = released("commands"), interfaces.commands()
    assert changes(then, now) == []
    assert [(line, flag) for line in then for flag in newly_required(then[line], now[line])] == []


def test_the_python_api_is_as_released():
    then, now = released("python"), interfaces.python_api()
    assert changes(then, now) == []
    functions = [name for name in then if "parameters" in then[name]]
    assert [
        each for name in functions for each in newly_required(then[name]["parameters"], now[name]["parameters"])
    ] == []


def test_the_python_functions_return_the_exported_classes():
    snapshot = berth.load(ROOT / "examples/scale-down.yaml")
    results = snapshot, berth.plan(snapshot), berth.explain(snapshot, "default/debug"), berth.plan_upgrade(snapshot)
    assert [type(each) for each in results] == [berth.Snapshot, berth.Plan, berth.Explanation, berth.UpgradePlan]
    assert (type(snapshot.warnings), type(snapshot.now)) == (list, datetime)


def test_every_released_code_is_still_given():
    gone = [code for code in released("codes") if code not in source.codes()]
    assert gone == [], "If these are still given, tests/release/source.py says which ways of writing a code it can see."


def test_every_metric_keeps_its_name_type_and_labels():
    assert changes(released("metrics"), source.metrics()) == []


def test_every_http_route_is_still_served():
    assert set(released("routes")) - set(source.routes()) == set()


def test_chart_values_keep_their_defaults():
    values = yaml.safe_load((ROOT / "charts/berth/values.yaml").read_text())
    assert changes(released("chart")["defaults"], values) == []


def test_the_chart_accepts_every_released_value():
    schema = json.loads((ROOT / "charts/berth/values.schema.json").read_text())
    assert schemas.tightened(released("chart")["fields"], schemas.demands(schema)) == []


@pytest.fixture(scope="module")
def custom_kinds(ask):
    return schemas.custom_kinds(yaml.load_all(ask("crds")[1], yaml.CSafeLoader))


@pytest.mark.parametrize("kind", released("crds"))
def test_a_crd_accepts_every_released_field(custom_kinds, kind):
    then, now = released("crds")[kind], custom_kinds[kind]
    assert changes(then["served as"], now["served as"]) + schemas.tightened(then["fields"], now["fields"]) == []
