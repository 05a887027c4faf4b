"""Checks how deeply JSON is nested, since code that walks decoded JSON would hit Python's recursion limit."""

from collections.abc import Iterator

from berth.kube.read.input_limits import MAX_NESTING

TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"

_PIECE_BYTES = 2**19  # the arrays of one piece stay in the processor's cache


def is_too_deep(json: bytes, limit: int = MAX_NESTING) -> bool:
    """Whether valid JSON is nested past the limit.

    It scans whole dumps, so it gives each byte one bit and works on 64 of them at a time, as simdjson does.
    """
    if len(json) < 2**16 and json.count(b"{") + json.count(b"[") <= limit:
        return False
    import numpy as np

    depth, starts_in_string = 0, False
    for piece in _without_escapes(json):
        text = np.frombuffer(piece.ljust(len(piece) // 64 * 64 + 64), np.uint8)
        folded = text | 32  # square brackets become braces
        in_string, opens, closes = (
            np.packbits(each == ord(sign), bitorder="little").view("<u8")
            for each, sign in ((text, '"'), (folded, "{"), (folded, "}"))
        )
        for shift in (1, 2, 4, 8, 16, 32):  # each bit becomes the parity of the quotes up to it in its word
            in_string ^= in_string << shift
        is_odd = in_string >> 63
        ends_in_string = np.bitwise_xor.accumulate(is_odd) ^ starts_in_string
        outside = ~(in_string ^ -(ends_in_string ^ is_odd))
        opens, closes = opens & outside, closes & outside
        closed = np.bitwise_count(closes).view(np.int8)
        depths = depth + (np.bitwise_count(opens).view(np.int8) - closed).cumsum()  # at the end of each word
        if (depths + closed).max() > limit:  # it may be, so go through the bytes
            up, down = (np.unpackbits(each.view(np.uint8), bitorder="little").view(np.int8) for each in (opens, closes))
            if depth + (up - down).cumsum().max() > limit:
                return True
        depth, starts_in_string = int(depths[-1]), bool(ends_in_string[-1])
    return False


def _without_escapes(json: bytes) -> Iterator[bytes]:
    """The JSON in pieces, without its escaped quotes and backslashes."""
    start = 0
    while piece := json[start : start + _PIECE_BYTES]:
        start += len(piece)
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
            start += piece.endswith(b"\\")  # the byte that it escapes
        yield piece
