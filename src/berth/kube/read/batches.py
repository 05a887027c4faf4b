"""Cuts the items of a large JSON List into batches as it is read, so that the file is never in memory whole."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import msgspec

from berth.kube.read.documents import HAND_WRITTEN_BYTES

_BATCH_BYTES = 2**18  # what is decoded from one stays in the processor's cache
_ITEMS = re.compile(rb'[{,]\s*+"items"\s*+:\s*+\[')
_BETWEEN_OBJECTS = re.compile(rb'\}\s*+,(?=\s*+\{\s*+"(?:kind"\s*+:\s*+"\w++"\s*+,\s*+")?apiVersion")')
# Lists inside an object, such as ownerReferences, have an apiVersion too, but no metadata just after it.
_START_OF_ITEM = re.compile(rb'\s*+\{(?:\s*+"(?:apiVersion|kind)"\s*+:\s*+"[^"]*+"\s*+,){2}\s*+"metadata"')


class Batches:
    """Yields JSON arrays, which are guesses: it cuts wherever an item seems to start.

    An array that is valid JSON was cut in the right place, since it starts where an item does. So the caller must
    parse each one before it asks for the next. It may stop at any one, which then stays in `rest`.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.size = stream.seek(0, 2)
        stream.seek(0)
        self._head = b""  # up to the first item
        self.position = 0  # where the items that were not taken start

    def __iter__(self) -> Iterator[bytes]:
        if self.size < HAND_WRITTEN_BYTES or not (head := _head(self._stream.read(HAND_WRITTEN_BYTES))):
            return
        position = len(head)
        while batch := self._batch_at(position):
            yield batch
            self._head = head
            self.position = position = position + len(batch) - 1

    def rest(self) -> bytes:
        """The file without the batches that were taken. Blanks keep it too large to be taken for hand-written YAML."""
        self._stream.seek(self.position)
        return self._head.ljust(HAND_WRITTEN_BYTES) + self._stream.read() if self._head else self._stream.read()

    def _batch_at(self, position: int) -> bytes | None:
        self._stream.seek(position)
        text, searched = self._stream.read(_BATCH_BYTES + _BATCH_BYTES // 8), _BATCH_BYTES
        while len(text) > searched:
            for cut in _BETWEEN_OBJECTS.finditer(text, searched):
                if _START_OF_ITEM.match(text, cut.end()):
                    return b"".join((b"[", memoryview(text)[: cut.end() - 1], b"]"))
            searched = len(text)
            text += self._stream.read(searched) if searched < 2**24 else b""
        return None


def _head(start: bytes) -> bytes | None:
    """What comes before the first item, if these are the first bytes of a JSON object with `items`."""
    for found in islice(_ITEMS.finditer(start), 10):  # a snapshot's scheduler settings may have some too
        try:
            msgspec.json.decode(start[: found.end()] + b"]}", type=dict[str, msgspec.Raw])
        except (ValueError, RecursionError):
            continue
        return start[: found.end()]
    return None
