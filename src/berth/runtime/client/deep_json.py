"""Decodes custom resources that are nested too deeply for Python, so that one of them cannot fail a whole list."""

import re
from collections.abc import Callable
from typing import TypeVar

from berth.kube.read.input_limits import MAX_NESTING

T = TypeVar("T")
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{}]')


def decode_shallowly(decode: Callable[[bytes], T], data: bytes) -> T:
    """Decodes JSON. If it is too deep to decode, whatever lies past the nesting limit is read as null."""
    try:
        return decode(data)
    except RecursionError:
        kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[0] in (b"[", b"{") and (depth := depth + 1) == MAX_NESTING + 1:
            kept += [data[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}") and (depth := depth - 1) == MAX_NESTING:
            start = token.end()
    return decode(b"".join([*kept, data[start:]]))
