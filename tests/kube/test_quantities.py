import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from berth.kube.objects.pod import Pod
from berth.kube.quantity import format_amount, parse_quantity, scheduler_units
from tests.builders import cluster_of, node, plan, pod
from tests.kube.reading import table

seeded = settings(derandomize=True, database=None, deadline=None)


@table(
    ("text", "millis"),
    {
        "whole": ("2", 2000),
        "a decimal fraction has no binary error": ("1.001", 1001),
        "thousandths": ("250m", 250),
        "finer amounts round up": ("1n", 1),
        "decimal suffix": ("1G", 10**12),
        "binary suffix with a fraction": ("1.5Ki", 1_536_000),
        "exponent": ("12e6", 12 * 10**9),
        "E alone is exa": ("1E", 10**21),
        "past a float's precision": ("9007199254740993", 9_007_199_254_740_993_000),
        "sign, bare point and spaces": (" +1. ", 1000),
        "the largest amount is a cap": ("8Ei", 9_223_372_036_854_775_807_000),
    },
)
def test_value(text, millis):
    assert parse_quantity(text) == millis


@pytest.mark.parametrize("text", ["", "1K", "1ki", "1GB", "1 Gi", "1,5", "Gi", "1e3Gi", "12e4567", "-1", "٣", True])
def test_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        parse_quantity(text)


def test_numbers_need_no_quotes():
    found = cluster_of(pod("p", cpu=0.1, memory=1e9)).get(Pod, "default/p")
    assert found.shape.requests == {"cpu": 100, "memory": 10**9, "pods": 1}


def test_a_null_amount_is_unset():
    assert cluster_of(pod("p", memory=None)).get(Pod, "default/p").shape.requests == {"cpu": 100, "pods": 1}


@table(
    ("room", "asked", "placed"),
    {
        "the last byte fits": ("1Gi", "1073741824", 1),
        "one byte more does not": ("1Gi", "1073741825", 0),
        "the largest request does not wrap around": ("1Gi", "8Ei", 0),
        "the largest room does not wrap around": ("8Ei", "1Gi", 1),
    },
)
def test_fit_is_exact(room, asked, placed):
    assert len(plan(node("a", memory=room), pod("p", memory=asked))["placements"]) == placed


@seeded
@given(st.sampled_from(["cpu", "memory", "example.com/gpu"]), st.integers(0, 2**22), st.sampled_from([1, 10**9, 2**30]))
def test_what_is_printed_reads_back(resource, count, unit):
    text = format_amount(resource, count * unit)
    assert scheduler_units({resource: parse_quantity(text)}) == {resource: count * unit}


@seeded
@given(st.integers(0, 2**63 - 1))
def test_spellings_of_one_amount_agree(millis):
    spellings = (f"{millis}m", f"{millis}000u", f"{millis}e-3", f"{millis // 1000}.{millis % 1000:03}")
    assert set(map(parse_quantity, spellings)) == {millis}
