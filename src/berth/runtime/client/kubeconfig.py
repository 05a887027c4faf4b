"""Chooses a cluster and a user as kubectl does."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from berth.config.target import Target
from berth.errors import InputError
from berth.kube.read.documents import as_utf8
from berth.kube.read.yaml_documents import yaml_documents

FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class UserEntry(NamedTuple):
    """The kubeconfig file that defines a user, and the user's name in it."""

    path: Path
    name: str


@dataclass(frozen=True)
class Context:
    name: str
    namespace: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    user_entry: UserEntry | None = field(default=None, kw_only=True)  # None if the user does not come from a file


class _Reference(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    name: str
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None
    context: _Reference | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


def choose_context(target: Target) -> Context | None:
    """The context that kubectl would use. Of several files, the first to set a value wins. None with no kubeconfig."""
    current = target.context
    clusters: dict[str, dict[str, Any]] = {}
    users: dict[str, dict[str, Any]] = {}
    user_entries: dict[str, UserEntry] = {}
    contexts: dict[str, _Reference] = {}
    paths = _paths(target)
    for path in paths:
        file = _read(path)
        current = current or file.current_context
        clusters = {entry.name: _with_absolute_paths(entry.cluster, path) for entry in file.clusters or ()} | clusters
        users = {entry.name: _with_absolute_paths(entry.user, path) for entry in file.users or ()} | users
        user_entries = {entry.name: UserEntry(path.absolute(), entry.name) for entry in file.users or ()} | user_entries
        contexts = {entry.name: entry.context or _Reference() for entry in file.contexts or ()} | contexts
    if not (paths or current):
        return None
    where = ", ".join(map(str, paths)) or "kubeconfig"
    if not current or current not in contexts:
        problem = f"there is no context {current}" if current else "no current-context is set"
        raise InputError(f"{where}: {problem}. Pass --context; there are: {', '.join(sorted(contexts)) or 'none'}.")
    chosen = contexts[current]
    if not clusters.get(chosen.cluster, {}).get("server"):
        raise InputError(f"{where}: context {current} names cluster {chosen.cluster!r}, which has no server")
    user, user_entry = users.get(chosen.user, {}), user_entries.get(chosen.user)
    return Context(current, chosen.namespace or "default", clusters[chosen.cluster], user, user_entry=user_entry)


def read_user(entry: UserEntry) -> dict[str, Any]:
    """The user as its file has it now. Empty if it has been removed."""
    return {each.name: each.user for each in _read(entry.path).users or ()}.get(entry.name) or {}


def context_in(text: str) -> Context:
    """The current or only context of a kubeconfig that is given as text. Raises ValueError."""
    file = msgspec.json.decode(next(yaml_documents(text.encode()), b"{}"), type=_File)
    contexts = {entry.name: entry.context or _Reference() for entry in file.contexts or ()}
    name = file.current_context or (next(iter(contexts)) if len(contexts) == 1 else "")
    chosen = contexts.get(name, _Reference())
    cluster = next((entry.cluster for entry in file.clusters or () if entry.name == chosen.cluster), None) or {}
    user = next((entry.user for entry in file.users or () if entry.name == chosen.user), None) or {}
    if not cluster.get("server"):
        raise ValueError("it has no context with a server")
    return Context(name, "default", *({key: value for key, value in each.items() if value} for each in (cluster, user)))


def _paths(target: Target) -> list[Path]:
    if target.kubeconfig:
        return [Path(target.kubeconfig)]
    listed = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return [path for path in listed or [Path.home() / ".kube" / "config"] if path.exists()]


def _read(path: Path) -> _File:
    try:
        return msgspec.json.decode(next(yaml_documents(as_utf8(path.read_bytes())), b"{}"), type=_File)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not a kubeconfig: {error}") from None


def _with_absolute_paths(fields: dict[str, Any] | None, path: Path) -> dict[str, Any]:
    """Makes the entry's file paths absolute. In a kubeconfig they are relative to that file."""
    fields, folder = {key: value for key, value in (fields or {}).items() if value}, path.absolute().parent
    fields |= {key: str(folder / str(fields[key])) for key in FILE_FIELDS if key in fields}
    if isinstance(plugin := fields.get("exec"), dict) and os.sep in str(plugin.get("command")):
        fields["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return fields
