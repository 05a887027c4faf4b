"""Saves refreshed OIDC tokens to a kubeconfig file, and leaves the rest of the file as it is."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from berth.errors import InputError
from berth.kube.read.documents import as_utf8
from berth.kube.read.yaml_documents import yaml_documents
from berth.runtime.client.kubeconfig import UserEntry

_LOCK_SECONDS = 5.0


@contextmanager
def refresh_lock(path: Path) -> Iterator[None]:
    """Lets one of Berth's processes at a time refresh the file's tokens, since a refresh token may work only once.

    kubectl's lock file is not held for that long: kubectl fails while it exists, and a kill would leave it behind.
    """
    if sys.platform == "win32":  # it has no flock, and `berth run`, with its several processes, does not run there
        yield
        return
    import fcntl

    with ExitStack() as stack:
        with suppress(OSError):  # not every folder can be read and locked, and kubectl logs in without that
            stack.callback(os.close, folder := os.open(path.resolve().parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def check_writable(path: Path) -> None:
    """Raises InputError if tokens could not be saved. Call it before spending the refresh token that the file has."""
    with _kubectl_lock(path):
        path.open("r+b").close()


def save_tokens(entry: UserEntry, tokens: dict[str, str]) -> None:
    """Sets these fields in the user's auth-provider. It writes in place, which keeps links, mounts, owner and mode."""
    with _kubectl_lock(entry.path), entry.path.open("r+b") as file:
        old = file.read()
        new = _with_tokens(as_utf8(old).removeprefix(codecs.BOM_UTF8).decode(), entry.name, tokens).encode()
        file.write(b"\n" * (len(new) - len(old)))  # on a full disk this fails before anything is overwritten
        file.flush()
        file.seek(0)
        file.write(new)
        file.truncate()
        os.fsync(file.fileno())


@contextmanager
def _kubectl_lock(path: Path) -> Iterator[None]:
    """Holds the lock file that kubectl takes to write a kubeconfig. An OSError becomes an InputError."""
    lock = path.with_name(f"{path.name}.lock")
    stop, retry = stop_after_delay(_LOCK_SECONDS), retry_if_exception_type(FileExistsError)
    try:
        Retrying(stop=stop, wait=wait_fixed(0.05), retry=retry, reraise=True)(lock.touch, exist_ok=False)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: refreshed OIDC tokens cannot be saved: {error}") from None


def _with_tokens(text: str, user: str, tokens: dict[str, str]) -> str:
    wanted = _parse(text)
    try:
        index = {each["name"]: index for index, each in enumerate(wanted["users"])}[user]
        wanted["users"][index]["user"]["auth-provider"]["config"].update(tokens)
    except (LookupError, TypeError, AttributeError):
        return text  # the user has just been removed
    try:
        edited = text
        for name, token in tokens.items():
            edited = _set_in_text(edited, index, name, token)
        if _parse(edited) == wanted:
            return edited
    except (LookupError, ValueError, yaml.YAMLError):
        pass
    # Anchors, merge keys or block scalars are in the way, so write every value anew, as kubectl always does.
    return msgspec.json.format(msgspec.json.encode(wanted)).decode() + "\n"


def _parse(text: str) -> Any:
    return msgspec.json.decode(next(yaml_documents(text.encode()), b"{}"))


def _set_in_text(text: str, user_index: int, name: str, token: str) -> str:
    config = _fields(next(yaml.compose_all(text, yaml.CSafeLoader)))["users"].value[user_index]
    for key in ("user", "auth-provider", "config"):
        config = _fields(config)[key]
    quoted = msgspec.json.encode(token).decode()
    if old := _fields(config).get(name):
        start, end = old.start_mark.index, old.end_mark.index
        return text[:start] + (quoted if end > start else f" {quoted}") + text[end:]
    first = config.value[0][0].start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    added = f'"{name}": {quoted}, ' if config.flow_style else f"{name}: {quoted}{newline}{' ' * first.column}"
    return text[: first.index] + added + text[first.index :]


def _fields(mapping: Any) -> dict[str, Any]:
    return {key.value: value for key, value in mapping.value}
