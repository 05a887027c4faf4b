"""The expected values are kubectl 1.34's."""

import json
import tracemalloc

import pytest

from berth.kube.read.documents import split_documents
from berth.kube.read.yaml_documents import yaml_documents
from tests.kube.reading import table


def value_of(text):
    (document,) = yaml_documents(text.encode())
    return json.loads(document)["v"]


@table(
    ("text", "expected"),
    {
        "an equals sign is text": ("=", "="),
        "a git hash that overflows is text": ("12e4567", "12e4567"),
        "a timestamp is text": ("2026-01-31T09:00:00Z", "2026-01-31T09:00:00Z"),
        "a date is text": ("2026-01-31", "2026-01-31"),
        "there is no base 60": ("1:30", "1:30"),
        "a version is text": ("1.2.3", "1.2.3"),
        "y is true": ("y", True),
        "Off is false": ("Off", False),
        "mixed case is text": ("oFF", "oFF"),
        "a tilde is null": ("~", None),
        "nothing is null": ("", None),
        "a leading zero is octal": ("0644", 420),
        "a leading zero before an 8 is decimal": ("089", 89),
        "hexadecimal": ("0x10", 16),
        "underscores part digits": ("1_000", 1000),
        "an exponent needs no point": ("1e3", 1000),
        "a fraction": (".5", 0.5),
        "quotes keep text": ('"yes"', "yes"),
        "a str tag keeps text": ("!!str 12", "12"),
        "an int tag reads quoted text": ('!!int "12"', 12),
        "escaped control characters": ('"\\e[0m"', "\x1b[0m"),
        "keys become text": ("{1: a, on: b}", {"1": "a", "true": "b"}),
        "a key after a merge wins": ("{<<: {a: 1, b: 1}, a: 2}", {"a": 2, "b": 1}),
        "a key before a merge loses": ("{a: 2, <<: {a: 1}}", {"a": 1}),
        "the first of several merges wins": ("{<<: [{a: 1}, {a: 2}]}", {"a": 1}),
        "an alias repeats its anchor": ("[&x {a: 1}, *x]", [{"a": 1}, {"a": 1}]),
    },
)
def test_meaning(text, expected):
    found = value_of(f"v: {text}")
    assert (found, type(found)) == (expected, type(expected))


def test_an_anchor_ends_with_its_document():
    with pytest.raises(ValueError, match=r"line 3: alias \*x"):
        list(yaml_documents(b"a: &x 1\n---\nb: *x\n"))


def test_a_list_is_never_held_whole():
    item = f"- {{apiVersion: v1, kind: Node, metadata: {{name: {'a' * 1000}}}}}\n"
    data = f"apiVersion: v1\nitems:\n{item * 2000}kind: List\n".encode()
    tracemalloc.start()
    try:
        count = sum(1 for _ in split_documents(data))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 2000
    assert peak < len(data) / 4
