"""How long work says where it is, without knowing who is listening."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int | None], None]
"""Called with the task, how much is done, and the total if it is known."""


def silent(task: str, done: int, total: int | None) -> None:
    """Report to nobody."""


def reporting(progress: Progress, task: str, items: Collection[T]) -> Iterator[T]:
    """Yields the items, and reports now and then how many are done."""
    for done, item in enumerate(items):
        if not done % 200:
            progress(task, done, len(items))
        yield item
