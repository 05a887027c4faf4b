"""One pass of ${name} substitution in string values. It is not a template language."""

import re
from collections.abc import Callable, Mapping
from typing import Any

_VARIABLE = re.compile(r"\$(?P<escaped>\$)?\{(?P<name>[^{}]{0,200}\})?")


def substituted(value: Any, variables: Mapping[str, str]) -> Any:
    """Returns a copy with the variables replaced. Raises ValueError for a variable that is not known."""

    def replacement(found: re.Match[str]) -> str:
        if found["escaped"]:
            return found[0][1:]
        if (name := (found["name"] or "")[:-1]) not in variables:
            raise ValueError(f"{found[0]} is not a known variable; for the text itself write ${found[0]}")
        return variables[name]

    return _with_replacements(value, replacement)


def _with_replacements(item: Any, replacement: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(item, str):
        return _VARIABLE.sub(replacement, item) if "${" in item else item
    if isinstance(item, dict):
        return {key: _with_replacements(inner, replacement) for key, inner in item.items()}
    return [_with_replacements(inner, replacement) for inner in item] if isinstance(item, list) else item


def longest_length(text: str, lengths: Mapping[str, int]) -> int:
    """An upper bound on the text's length after substitution, given each variable's longest value."""
    names = (found["name"] or "" for found in _VARIABLE.finditer(text) if not found["escaped"]) if "${" in text else ()
    return len(text) + sum(lengths.get(name[:-1], 0) for name in names)
