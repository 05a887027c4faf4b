"""Checks how deeply JSON is nested, since code that walks decoded JSON would hit Python's recursion limit."""

import re

from berth.kube.read.input_limits import MAX_NESTING

TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"

_PIECE = re.compile(rb"(?s).{1,1048576}+(?:(?<=\\)\\*+.)?")  # never ends inside an escape
_QUOTE_OR_BACKSLASH_ESCAPED = re.compile(rb'\\["\\]')
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes
_ALL_ELSE = bytes(set(range(256)) - set(b'"[{]}'))


def is_too_deep(json: bytes) -> bool:
    """Whether valid JSON is nested past the limit. It has no Python loop over tokens, since it scans whole dumps."""
    if len(json) < 2**16 and json.count(b"{") + json.count(b"[") <= MAX_NESTING:
        return False
    import numpy as np

    depth, open_quote = 0, b""
    for piece in _PIECE.finditer(json):
        brackets_and_quotes = open_quote + _QUOTE_OR_BACKSLASH_ESCAPED.sub(b"", piece[0]).translate(_STEPS, _ALL_ELSE)
        parts = brackets_and_quotes.replace(b'""', b"").split(b'"')  # every other part is inside a string
        depths = np.frombuffer(b"\0" + b"".join(parts[::2]), np.int8).cumsum()
        if depth + depths.max() > MAX_NESTING:
            return True
        depth, open_quote = depth + int(depths[-1]), b"" if len(parts) % 2 else b'"'
    return False
