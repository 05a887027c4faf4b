"""Reads objects whose schema Berth does not know. A wrong type anywhere reads as nothing."""

import re
from functools import lru_cache
from typing import Any

from berth.kube.objects.fleet import Json


@lru_cache(maxsize=1024)
def _steps(path: str) -> list[str]:
    return [step.replace(r"\.", ".") for step in re.split(r"(?<!\\)\.", path) if step]


def values_at(found: Any, path: str) -> list[Any]:
    """The values at a dotted path. It passes through lists, since some API versions wrap a block in a list of one."""
    level = [found]
    for step in _steps(path):
        outer, level = level, []
        for each in outer:
            if isinstance(each, dict) and step in each:
                level += value if isinstance(value := each[step], list) else [value]
    return [value for value in level if value not in (None, "")]


def text_at(found: Any, path: str) -> str:
    for value in values_at(found, path):
        if isinstance(value, str):
            return value
    return ""


def objects_at(found: Any, path: str) -> list[Json]:
    return [value for value in values_at(found, path) if isinstance(value, dict)]


def condition_of(found: Any, *types: str) -> Json | None:
    return next((each for each in objects_at(found, "status.conditions") if each.get("type") in types), None)
