"""Runs a kubeconfig's exec credential plugin, as client-go does."""

import asyncio
import base64
import contextlib
import math
import os
import shutil
import signal
import tempfile
import time
from datetime import datetime
from typing import IO, Any, Literal

import msgspec

from berth.errors import ClusterError
from berth.runtime.client.kubeconfig import Context
from berth.runtime.client.login import Login
from berth.runtime.client.tls import data_or_file

_TIMEOUT = 120.0
_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_logins: dict[bytes, Login] = {}  # for the whole process, so that a command with several clients logs in once


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class ExecConfig(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class _Extension(msgspec.Struct):
    name: str
    extension: Any = None


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class PluginError(Exception):
    pass


async def run_plugin(context: Context, config: ExecConfig, rejected: Login | None) -> Login:
    """The plugin's credentials. It runs only if its last are due for renewal, or are the `rejected` ones."""
    spec = {"cluster": _cluster_info(context.cluster)} if config.provide_cluster_info else {}
    key = msgspec.json.encode([config, spec])
    login = _logins.get(key)
    if login is None or login is rejected or time.time() >= login.renew_at:
        for due in [each for each, known in _logins.items() if time.time() >= known.renew_at]:
            del _logins[due]  # perhaps of a member cluster that has left the fleet
        try:
            login = _logins[key] = _parse(await plugin_output(config, spec), config)
        except PluginError as error:
            raise ClusterError(f"The credential plugin of context {context.name} failed: {error}") from None
    return login


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {name: cluster[name] for name in _CLUSTER_FIELDS if name in cluster}
    if pem := data_or_file(
        str(cluster.get("certificate-authority-data", "")), cluster.get("certificate-authority", "")
    ):
        info["certificate-authority-data"] = base64.b64encode(pem).decode()
    for each in msgspec.convert(cluster.get("extensions", []), list[_Extension]):
        if each.name == _EXTENSION:
            info["config"] = each.extension
    return info


async def plugin_output(config: ExecConfig, spec: dict[str, Any]) -> bytes:
    """Runs the plugin. Its stderr is Berth's, so that a prompt shows wherever Berth's output goes."""
    interactive = config.interactive_mode != "Never" and os.isatty(0)
    if config.interactive_mode == "Always" and not interactive:
        raise PluginError("it has interactiveMode: Always, and standard input is not a terminal")
    request = {"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec | {"interactive": interactive}}
    environment = os.environ | {each.name: each.value for each in config.env or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    # In its own session its children can be killed with it, but it could not read the terminal.
    own_session = os.name == "posix" and not (os.isatty(0) or os.isatty(2))
    # kubectl searches its own PATH, whatever the plugin's is. On Windows this also finds a .cmd file.
    found = shutil.which(config.command, path=environment.get("PATH")) or shutil.which(config.command)
    with _output_file() as output:
        try:
            process = await asyncio.create_subprocess_exec(
                found or config.command,
                *config.args or (),
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=output,
                env=environment,
                start_new_session=own_session,
            )
        except OSError as error:
            raise PluginError(f"{config.command}: {error.strerror}. {config.install_hint or ''}".strip()) from None
        try:
            async with asyncio.timeout(_TIMEOUT):
                status = await process.wait()
        except TimeoutError:
            raise PluginError(f"{config.command} did not finish in {_TIMEOUT:g} s, and was killed") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL) if own_session else process.kill()
                await process.wait()
        if status:
            raise PluginError(f"{config.command} exited with status {status}")
        output.seek(0)
        return output.read()


def _output_file() -> IO[bytes]:
    """A file for the plugin's output. A pipe would be held open by a browser that the plugin starts."""
    if hasattr(os, "memfd_create"):  # a container may have no folder that can be written
        return os.fdopen(os.memfd_create("credential"), "w+b")
    return tempfile.TemporaryFile()


def _parse(output: bytes, config: ExecConfig) -> Login:
    try:
        credential = msgspec.json.decode(output, type=_ExecCredential)
    except ValueError as error:
        raise PluginError(f"its output is not an ExecCredential: {error}") from None
    if credential.api_version != config.api_version:
        raise PluginError(f"it gave {credential.api_version}, and the kubeconfig asks for {config.api_version}")
    status = credential.status
    token, certificate, key = status.token or "", status.client_certificate_data or "", status.client_key_data or ""
    if bool(certificate) != bool(key) or not (token or certificate):
        raise PluginError("it must give a token, or a certificate with its key")
    expiry = status.expiration_timestamp
    is_set = expiry is not None and expiry.year > 1  # Go's zero time means that it never expires
    return Login(token, expiry.timestamp() if expiry and is_set else math.inf, certificate, key)
