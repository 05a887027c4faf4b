"""Finds codes, metrics and HTTP routes in the syntax trees of the installed package, wherever its files are.

A code is whatever is passed for a field or parameter named `code` or `check`, so no class or function is known here by
name. It may be a literal, a variable, a constant, either side of a conditional, or an entry of a table.
"""

import ast
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import berth

_PACKAGE = Path(berth.__file__).parent
_CODE_NAMES = {"code", "check"}
_CODE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_METRIC_TYPES = {"Counter", "Gauge", "Histogram", "Summary"}
_METHODS = {"get", "post", "put", "patch", "delete"}


class Scope:
    """The expressions that each name is given in a module or a function."""

    def __init__(self, outer=None):
        self.outer, self.names = outer, defaultdict(list)

    def bind(self, target, value):
        if isinstance(value, ast.IfExp):
            self.bind(target, value.body)
            self.bind(target, value.orelse)
        elif isinstance(target, ast.Name):
            self.names[target.id].append(value)
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self.bind(*pair)

    def values(self, node, depth=8):
        """The expressions that `node` may stand for."""
        match node if depth else None:
            case ast.Name(id=name) | ast.Attribute(attr=name) if isinstance(node, ast.Name) or name.isupper():
                found = self._given(name)
            case ast.IfExp():
                found = [node.body, node.orelse]
            case ast.BoolOp():
                found = node.values
            case ast.Subscript(value=table, slice=key):
                found = self._entries(table, key, depth)
            case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *default]):
                found = self._entries(table, key, depth) + default
            case _:
                return [node]
        return [value for each in found for value in self.values(each, depth - 1)]

    def strings(self, node):
        return [each.value for each in self.values(node) if _is_text(each)]

    def _given(self, name):
        return self.names[name] if name in self.names or not self.outer else self.outer._given(name)

    def _entries(self, table, key, depth):
        tables = [each for each in self.values(table, depth - 1) if isinstance(each, ast.Dict)]
        pairs = [pair for each in tables for pair in zip(each.keys, each.values, strict=True)]
        return [value for name, value in pairs if not (_is_text(key) and _is_text(name)) or key.value == name.value]


class Call(NamedTuple):
    node: ast.Call
    scope: Scope
    file: str

    @property
    def callee(self):
        return getattr(self.node.func, "id", None) or getattr(self.node.func, "attr", "")

    @property
    def receiver(self):
        return getattr(getattr(self.node.func, "value", None), "id", "")

    def keywords(self, *names):
        return [each.value for each in self.node.keywords if each.arg in names]


class Package:
    def __init__(self):
        self.calls = []
        self.strings = defaultdict(set)  # by file
        self.code_positions = defaultdict(set)  # by the name of a class, a function, or `Class.method`
        constants = Scope()  # of all modules, which stands in for following imports
        for path in sorted(_PACKAGE.rglob("*.py")):
            module = Scope(constants)
            self._visit(ast.parse(path.read_bytes()), module, path.relative_to(_PACKAGE).as_posix(), None)
            for name in filter(str.isupper, module.names):
                constants.names[name] += module.names[name]

    def _visit(self, node, scope, file, owner):
        kind = type(node)
        if kind is ast.Constant:
            self.strings[file].add(node.value)
        elif kind is ast.Call:
            self.calls.append(Call(node, scope, file))
        elif kind is ast.Assign:
            scope.bind(node.targets[0], node.value)
        elif kind in (ast.AnnAssign, ast.NamedExpr):
            scope.bind(node.target, node.value)
        elif kind is ast.ClassDef:
            owner = node.name
            self._note(owner, [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)])
        elif kind in (ast.FunctionDef, ast.AsyncFunctionDef):
            scope, owner = self._enter(node, scope, owner), None
        for child in ast.iter_child_nodes(node):
            if type(child) is not ast.Name:
                self._visit(child, scope, file, owner)

    def _enter(self, function, outer, owner):
        parameters = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
        if owner is None:
            self._note(function.name, parameters)
        elif function.name == "__init__":
            self._note(owner, parameters)
        else:
            self._note(f"{owner}.{function.name}", parameters)
            self._note(f"self.{function.name}", parameters)
        scope = Scope(outer)
        scope.names.update({name: [] for name in parameters})
        return scope

    def _note(self, callee, parameters):
        self.code_positions[callee] |= {index for index, name in enumerate(parameters) if name in _CODE_NAMES}


class Codes(NamedTuple):
    whole: dict  # the place of each code
    prefixes: dict  # the place of each f-string such as f"limited-by-{what}", by its start
    endings: dict  # for each prefix, the strings of its file

    def __contains__(self, code):
        return code in self.whole or any(
            code.startswith(prefix) and code.removeprefix(prefix) in endings for prefix, endings in self.endings.items()
        )


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


_package = cache(Package)


@cache
def codes():
    package, found = _package(), Codes({}, {}, defaultdict(set))
    for call in package.calls:
        positions = package.code_positions[call.callee] | package.code_positions[f"{call.receiver}.{call.callee}"]
        given = [each for index, each in enumerate(call.node.args) if index in positions] + call.keywords(*_CODE_NAMES)
        place = f"{call.file}:{call.node.lineno}"
        for value in (value for each in given for value in call.scope.values(each)):
            if _is_text(value) and _CODE.fullmatch(value.value):
                found.whole.setdefault(value.value, place)
            elif isinstance(value, ast.JoinedStr) and _is_text(start := value.values[0]):
                found.prefixes.setdefault(start.value, place)
                found.endings[start.value] |= package.strings[call.file]
    return found


def metrics():
    found = {}
    for call in _package().calls:
        if call.callee in _METRIC_TYPES and call.node.args:
            given = call.node.args[2:3] + call.keywords("labelnames")
            listed = [label for each in given for value in call.scope.values(each) for label in value.elts]
            labels = sorted(name for label in listed for name in call.scope.strings(label))
            for name in call.scope.strings(call.node.args[0]):
                served = f"{name.removesuffix('_total')}_total" if call.callee == "Counter" else name
                found[served] = {"type": call.callee.lower(), "labels": labels}
    return {name: found[name] for name in sorted(found) if name.startswith("berth_")}


def routes():
    """Those declared as aiohttp's `web.get(path, handler)` or `router.add_get(path, handler)`."""
    found = set()
    for call in _package().calls:
        method = call.callee.removeprefix("add_")
        if method in _METHODS and call.node.args and (call.receiver == "web" or method != call.callee):
            found |= {f"{method.upper()} {path}" for path in call.scope.strings(call.node.args[0])}
    return sorted(found)
