"""How long work says where it is, without knowing who is listening."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the task, how much is done, and the total if it is known."""


def silent(task: str, done: int, total: int | None) -> None:
    """Report to nobody."""
