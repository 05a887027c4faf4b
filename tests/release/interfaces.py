"""Describes the installed Berth's commands and Python API as data. Run as a module, it prints all that it can see."""

import inspect
import json
from enum import EnumType
from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec
from msgspec import inspect as types
from typer.main import get_command

import berth
from berth.cli.main import app
from tests.release import source


def commands(command=None, line="berth"):
    """Each name of a flag has its own entry, so a flag may gain a name. Arguments go by position."""
    command = command or get_command(app)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    own = {f"argument {index}": _parameter(each) for index, each in enumerate(arguments)}
    for option in (each for each in command.params if each not in arguments):
        names = option.opts + option.secondary_opts
        for name in names:
            own[name] = _parameter(option) | {f"also {other}": True for other in names if other != name}
    own |= {name: {} for name in command.context_settings.get("help_option_names", ())}
    found = {line: own}
    for name, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{line} {name}")
    return found


def _parameter(parameter):
    default = getattr(parameter.default, "value", parameter.default)
    found = {
        "default": str(default) if isinstance(default, Path) else default,
        "required": parameter.required,
        "repeatable": parameter.multiple or parameter.nargs == -1,
        "switch": getattr(parameter, "is_flag", False),
    }
    if choices := _choices(parameter.type_descriptor.annotation):
        found["choices"] = dict.fromkeys(choices, True)
    bounds = {name: getattr(parameter, name, None) for name in ("min", "max")}
    return found | (bounds if any(each is not None for each in bounds.values()) else {})


def _choices(annotation):
    if isinstance(annotation, EnumType):
        return [each.value for each in annotation]
    inner = get_args(annotation)
    return inner if get_origin(annotation) is Literal else [choice for each in inner for choice in _choices(each)]


def python_api():
    return {name: _exported(getattr(berth, name)) for name in berth.__all__}


def _exported(thing):
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        return {"parameters": {each.name: _argument(position, each) for position, each in enumerate(parameters)}}
    if not inspect.isclass(thing):
        return {}
    if issubclass(thing, Exception):
        public = (each.__name__ for each in thing.__mro__[1:])
        return {"bases": {name: True for name in public if name in (*berth.__all__, "Exception")}}
    return {"fields": dict(_fields(types.type_info(thing), ""))} if issubclass(thing, msgspec.Struct) else {}


def _argument(position, parameter):
    required = parameter.default is parameter.empty and "VAR_" not in parameter.kind.name
    found = {"kind": parameter.kind.name, "required": required}
    found |= {} if parameter.kind is parameter.KEYWORD_ONLY else {"position": position}
    return found | ({} if parameter.default is parameter.empty else {"default": repr(parameter.default)})


def _fields(info, path):
    """The type of each attribute, at any depth. The names of nested classes are not public."""
    options = getattr(info, "types", [info])
    if path:
        yield path, " | ".join(sorted(map(_type_name, options)))
    for option in options:
        for field in getattr(option, "fields", ()):
            yield from _fields(field.type, f"{path}.{field.name}".lstrip("."))
        if inner := getattr(option, "item_type", None) or getattr(option, "value_type", None):
            yield from _fields(inner, f"{path}[]")


def _type_name(info):
    if isinstance(info, types.Metadata):
        return _type_name(info.type)
    is_text = isinstance(info, types.LiteralType | types.EnumType)
    return "str" if is_text else type(info).__name__.removesuffix("Type").lower()


if __name__ == "__main__":
    codes = source.codes()
    described = {"commands": commands(), "python": python_api(), "metrics": source.metrics(), "routes": source.routes()}
    print(json.dumps(described | {"codes": sorted(codes.whole), "prefixes": sorted(codes.prefixes)}))
