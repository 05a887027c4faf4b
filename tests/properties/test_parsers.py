"""Each parser either refuses with a short message of its own, or gives something that can be used."""

import json
import math
import re
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import typer

from berth.autoscaler.scale_up.caps import parse_caps
from berth.cli import options
from berth.errors import InputError
from berth.fleet.paths import values_at
from berth.fleet.substitution import substituted
from berth.kube.duration import format_duration, parse_duration
from berth.kube.objects.own_kinds import StrictSelector
from berth.kube.quantity import parse_quantity, quantity_text
from berth.kube.read.documents import as_utf8, split_documents
from berth.kube.read.yaml_scalars import plain_scalar
from berth.kube.selector_text import parse_selector
from berth.kube.selectors import compile_selector, matches
from berth.kube.version import parse_version
from berth.upgrade.settings import Caps
from berth.upgrade.window import parse_window
from tests import builders as make
from tests.nodegroups import machines
from tests.properties.fuzzing import damaged, fuzzed, text_near

PYTHONS_OWN_WORDS = re.compile("invalid literal|could not convert|Exceeds the limit|isoformat|must be in|embedded null")


def parsed(parse, written):
    """Returns the parsed value, or None if the parser refuses it."""
    try:
        return parse(written)
    except (ValueError, InputError, typer.BadParameter) as error:
        assert type(error) in (ValueError, InputError, typer.BadParameter, msgspec.ValidationError)
        assert 0 < len(str(error)) < 1000
        assert not PYTHONS_OWN_WORDS.search(str(error))
        return None


@fuzzed(2000, text_near("250m", "1.5Gi", "1e3", "+.5E-2", "8Ei"))
def test_a_quantity_reads_back_as_itself(text):
    amount = parsed(parse_quantity, text)
    assert amount is None or parse_quantity(quantity_text(amount)) == amount >= 0


@fuzzed(2000, text_near("90s", "1h30m", "0", "1.5h", "250ms"))
def test_a_duration_reads_back_as_itself(text):
    seconds = parsed(parse_duration, text)
    assert seconds is None or parse_duration(format_duration(seconds)) == round(seconds)
    assert seconds is None or datetime(2026, 1, 1) + timedelta(seconds=seconds) >= datetime(2026, 1, 1)


@fuzzed(2000, text_near("zone=a,tier!=db", "zone in (a,b),!gpu", "a.io/b notin (c),d==e,f"))
def test_a_selector_has_one_requirement_for_each_clause(text):
    selector = parsed(parse_selector, text)
    clauses = re.sub(r"\(.*?\)", "", text, flags=re.DOTALL).split(",") if text.strip() else []
    assert selector is None or len(selector) == len(clauses)


@fuzzed(100)
def test_a_structured_selector_selects_what_kubernetes_would(chance):
    tests = [{"key": "a", "operator": "In", "values": ["1"]}, {"key": "b", "operator": "DoesNotExist"}]
    written, labels = damaged(chance, {"matchLabels": {"c": "3"}, "matchExpressions": tests}), {"a": "1", "c": "3"}
    if (selector := parsed(lambda each: msgspec.convert(each, StrictSelector), written)) is not None:
        holds = [labels.get(key) == value for key, value in written.get("matchLabels", {}).items()]
        for each in written.get("matchExpressions", []):
            found = labels.get(each["key"]) in each["values"] if "In" in each["operator"] else each["key"] in labels
            holds.append(found != ("Not" in each["operator"]))
        assert matches(compile_selector(selector), labels) == all(holds)


@fuzzed(2000, text_near("shop-${ordinal}", "$${HOME} ${values.tier}$", "${ordinal}${ordinal}"))
def test_substitution_makes_one_pass_and_any_text_can_be_escaped(text):
    known = {"ordinal": "<${values.tier}>", "values.tier": "gold"}
    result = parsed(lambda each: substituted(each, known), text)
    assert result is None or result.count("<${values.tier}>") == len(re.findall(r"(?<!\$)\$\{ordinal}", text))
    assert substituted([{"a": text.replace("${", "$${")}], {}) == [{"a": text}]


@fuzzed(1000, text_near("v1.34.3-eks-113cf36", "1.9"))
def test_a_version_is_known_or_empty(text):
    version = parse_version(text)
    assert version == () or version == tuple(map(int, re.findall("[0-9]+", text)[:2]))


@fuzzed(1000, text_near("3", "10%", "gpu=1,25%"))
def test_a_share_of_a_pool_is_within_the_pool(text):
    caps = parsed(Caps.parse, [text])
    for pool, amount in caps.amounts.items() if caps else ():
        assert 0 <= caps.of(pool, 7, round_up=True) <= (7 if "%" in amount else 999_999)


@fuzzed(1000, text_near("nodes=100", "cpu=400,memory=2Ti", "nvidia.com/gpu=8"))
def test_cluster_caps_are_whole_amounts(text):
    caps = parsed(parse_caps, [text])
    assert caps is None or all(type(amount) is int and amount >= 0 for amount in caps.values())


@fuzzed(2000, text_near("Mon-Fri 22:00-06:00 Europe/Berlin", "Sat,Sun 01:00-23:59", "00:00-04:00 UTC"))
def test_a_window_opens_on_its_days(text):
    if window := parsed(parse_window, text):
        monday = datetime.combine(datetime(2026, 1, 5), window.opens, window.zone)
        assert window.is_open(monday + timedelta(days=min(window.days)))


@fuzzed(1000, text_near("127.0.0.1:9443", "[::1]:0", ":8080"))
def test_an_address_has_a_host_that_can_be_looked_up(text):
    if found := parsed(lambda each: options.address("--listen", each), text):
        assert found.host.encode("idna") and "\0" not in found.host and 0 <= found.port < 2**16


@fuzzed(1000, text_near("2026-01-31T09:00:00Z", "0001-01-01T00:00:00+01:00", "9999-12-31"))
def test_the_present_can_be_reckoned_with(text):
    if moment := parsed(options._timestamp, text):
        assert (moment - timedelta(days=1)).astimezone(UTC) < moment + timedelta(days=1)


@fuzzed(1000, text_near("spec.blocks.region", r"spec.a\.b"))
def test_a_field_path_finds_only_what_is_there(path):
    found = {"spec": {"blocks": [{"region": "north"}, None, 3], "a.b": "south"}}
    assert all(json.dumps(value) in json.dumps(found) for value in values_at(found, path))


@fuzzed(2000, text_near("0644", "0x1F", "-1_000", "1.5e3", "off", "12e4567"))
def test_a_yaml_scalar_is_a_json_value(text):
    value = plain_scalar(text)
    assert value == text if isinstance(value, str) else value is None or math.isfinite(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@fuzzed(
    300,
    text_near(
        "apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: Node, x: !!int 1}\n- <<: *a\n  y: |\n   z\n",
        '{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a\\u00e9"}}, null, {}]}\n{"a": 1e9}',
    ),
)
def test_a_file_splits_into_json_objects(encoding, text):
    try:
        documents = list(split_documents(as_utf8(text.encode(encoding, errors="surrogatepass"))))
    except ValueError as error:
        assert 0 < len(str(error)) < 1000
    else:
        assert all(each.kind and each.api_version and bytes(each.json).startswith(b"{") for each in documents)


ANNOTATIONS = {
    f"{machines.CAPACITY}labels": "a=b,c=d",
    f"{machines.CAPACITY}taints": "a=b:PreferNoSchedule",
    "machine.openshift.io/memoryMb": "16384",
    "cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime": "15m",
    "cluster.x-k8s.io/autoscaling-options-scaledownutilizationthreshold": "0.5",
    **machines.sizes(),
    **machines.ROOM,
    **machines.SLOTS,
}


@fuzzed(100)
def test_a_bad_annotation_stops_its_pool_scaling_and_is_named(chance):
    key = chance.choice(sorted(ANNOTATIONS))
    text = text_near(ANNOTATIONS[key])(chance).encode(errors="replace").decode()
    result = make.plan(machines.deployment(notes=ANNOTATIONS | {key: text}), make.pod("p"))
    assert len(result["placements"]) + len(result["pending"]) == 1
    for reason in (reason for each in result["pending"] for reason in each["reasons"]):
        if reason["code"] == "group-annotation-invalid":
            assert key in reason["message"] or "minimum size" in reason["message"]
            assert len(reason["message"]) < 1000 and not PYTHONS_OWN_WORDS.search(reason["message"])
