"""Makes seeded input that is nearly valid. FUZZ_TIMES=100 runs a hundred times as many seeds."""

import copy
import functools
import json
import os
import random
from inspect import Signature, signature

from msgspec import inspect

_TIMES = int(os.environ.get("FUZZ_TIMES", "1"))
_PIECES = [
    *" \t\n\0,=!()[]{}$%:/.-+_\\'\"eE0179msh",
    "٣",
    "²",
    "\uff11",
    "\u017f",
    "\u0130",
    "\udcff",
    "9" * 5000,
    "${",
    "nan",
]
_TEXTS = [
    "",
    " ",
    "a",
    "n0",
    "a/b",
    "a b",
    "*",
    "..",
    "é\n\x1b",
    "x" * 300,
    "0",
    "-1",
    "nan",
    "100%",
    "true",
    "${",
    "5m\n",
]
_INTEGERS = [0, -1, 1, 2, 7, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 10**30, 10**400]
_QUANTITIES = ["0", "1n", "1", "8Ei", "1e999", "1e-999", 0.5]
_TIMES_OF_DAY = [
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
    "0001-01-01T00:00:00Z",
    "2026-01-01T00:00:00Z",
]
_ANYTHING = [None, True, 1.5, 1e300, [], [None], [[]], ["a"], [{}], {}, {"": None}, {"a": {"b": 1}}, {"a": 1}]
# JSON that a decoder accepts only while it skips over it.
_UNDECODABLE = {"<huge>": b"1e999", "<latin>": b'"Zo\xeb"', "<digits>": b"9" * 5000, "<deep>": b"[" * 700 + b"]" * 700}


def fuzzed(examples, draw=lambda chance: chance):
    """Runs the test once for each seed. Its last argument is drawn from that seed; those before it are pytest's."""

    def decorate(test):
        @functools.wraps(test)
        def run(**given):
            for seed in range(examples * _TIMES):
                drawn = draw(random.Random(seed))
                try:
                    test(**given, **{last.name: drawn})
                except Exception as error:
                    error.add_note(f"With seed {seed}: {drawn!r:.300}")
                    raise

        *others, last = signature(test).parameters.values()
        run.__signature__ = Signature(others)
        return run

    return decorate


def misspelt(chance, text):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        piece = chance.choice(["", chance.choice(_PIECES), text[chance.randint(0, len(text)) :]])
        text = text[:start] + piece + text[start + chance.choice([0, 0, 1, 3]) :]
    return text


def text_near(*valid):
    def draw(chance):
        if chance.random() < 0.8:
            return misspelt(chance, chance.choice(valid))
        return "".join(chance.choices(_PIECES, k=chance.randint(0, 8)))

    return draw


def damaged(chance, document):
    """A copy with one value, at any depth, removed, misspelt or of any other type."""
    holder, key = chance.choice(list(_slots(document := copy.deepcopy(document))))
    if chance.random() < 0.2:
        del holder[key]
    elif isinstance(holder[key], str) and chance.random() < 0.5:
        holder[key] = misspelt(chance, holder[key]).encode(errors="replace").decode()
    else:
        holder[key] = copy.deepcopy(
            chance.choice(chance.choice([_ANYTHING, _ANYTHING, _TEXTS, _INTEGERS, [*_UNDECODABLE]]))
        )
    return document


def as_json(document):
    data = json.dumps(document).encode()
    for placeholder, raw in _UNDECODABLE.items():
        data = data.replace(f'"{placeholder}"'.encode(), raw)
    return data


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


def stretched(chance, value, shape):
    """A copy in which one field that Berth reads, present or not, has an odd value of the right type."""
    match shape:
        case inspect.StructType(fields=fields) if fields:
            found = dict(value) if isinstance(value, dict) else {}
            wanted = [each for each in fields if each.required and each.encode_name not in found]
            for field in [*wanted, *chance.choices(fields, k=1 if found else 3)]:
                found[field.encode_name] = stretched(chance, found.get(field.encode_name), field.type)
            return found
        case inspect.CollectionType(item_type=item):
            items = list(value) if isinstance(value, list) and value else [None]
            position = chance.randrange(len(items))
            items[position : position + chance.randint(0, 1)] = [stretched(chance, items[position], item)]
            return [each for each in items if each is not None]
        case inspect.DictType(value_type=item):
            found = value if isinstance(value, dict) else {}
            key = chance.choice([*found, "cpu", "memory", "pods", "storage", ""])
            return found | {key: stretched(chance, found.get(key), item)}
        case inspect.UnionType(types=types):
            return stretched(chance, value, chance.choice(types))
        case inspect.Metadata(type=inner):
            return stretched(chance, value, inner)
    return chance.choice(_odd_scalars(shape))


def _odd_scalars(shape):
    if isinstance(shape, inspect.LiteralType):
        return shape.values
    by_type = {
        inspect.StrType: _TEXTS,
        inspect.IntType: _INTEGERS,
        inspect.FloatType: [0, -1, 5e-324, 1e30, 1.7e308],
        inspect.BoolType: [True, False],
        inspect.DateTimeType: _TIMES_OF_DAY,
        inspect.CustomType: _QUANTITIES,
    }
    return by_type.get(type(shape), _ANYTHING)
