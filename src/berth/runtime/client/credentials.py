"""Loads the server address, TLS settings and credentials from a kubeconfig or the pod's service account."""

import asyncio
import base64
import math
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from berth.config.target import Target
from berth.errors import InputError
from berth.runtime.client.exec_plugin import ExecConfig, run_plugin
from berth.runtime.client.gcp import gcp_login
from berth.runtime.client.kubeconfig import Context, choose_context
from berth.runtime.client.login import Login
from berth.runtime.client.oidc import AuthProvider, oidc_login
from berth.runtime.client.proxy import proxy_for
from berth.runtime.client.tls import data_or_file, tls_context, use_client_certificate, use_client_certificate_files

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    login: Login | None
    renew_at: float  # in seconds since the epoch

    @property
    def expired(self) -> bool:
        return self.login is not None and time.time() > self.login.expires_at


class _Cluster(msgspec.Struct, rename="kebab"):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str = ""


class _User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    impersonate: str = msgspec.field(name="as", default="")
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None


def find_context(target: Target) -> Context:
    """Chooses the kubeconfig context, or else the in-cluster service account.

    Call it once in a process, so that `kubectl config use-context` cannot point that at another cluster.
    """
    if context := choose_context(target):
        return context
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (_SERVICE_ACCOUNT / "token").exists()):
        raise InputError("There is no kubeconfig. Pass --kubeconfig, set KUBECONFIG, or read files with -f.")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")}
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
    return Context("in-cluster", namespace, cluster, {"tokenFile": str(_SERVICE_ACCOUNT / "token")})


async def log_in(context: Context, rejected: Login | None = None) -> Credentials:
    """Loads the context's credentials, with those of its exec plugin or auth-provider.

    As in client-go, neither is asked if the user has a token or password, nor is a plugin if it has a certificate.
    """
    try:
        login = await _login(context, msgspec.convert(context.user, _User), rejected)
    except (OSError, ValueError) as error:
        raise InputError(f"context {context.name}: {error}") from None
    return await asyncio.to_thread(load_credentials, context, login)


async def _login(context: Context, user: _User, rejected: Login | None) -> Login | None:
    provider = user.auth_provider
    if user.token or user.token_file or user.username:
        return None
    if provider and provider.name == "oidc":
        # A thread cannot be cancelled between spending a refresh token and saving the next.
        return await asyncio.to_thread(oidc_login, context, provider)
    if provider and provider.name == "gcp":
        return await gcp_login(context, provider)
    if user.client_certificate or user.client_certificate_data:
        return None
    if user.exec:
        return await run_plugin(context, user.exec, rejected)
    if provider:
        raise ValueError(f"auth-provider {provider.name} is not supported, as in kubectl. Use an exec plugin.")
    return None


def load_credentials(context: Context, login: Login | None = None) -> Credentials:
    """Reads the context's certificates and token file, and adds what the login gave. It blocks."""
    try:
        cluster, user = msgspec.convert(context.cluster, _Cluster), msgspec.convert(context.user, _User)
        tls, headers = _tls(cluster, user, login), _headers(user, login)
        proxy = proxy_for(cluster.server, cluster.proxy_url)
    except (OSError, ValueError) as error:
        raise InputError(f"context {context.name}: {error}") from None
    renew_at = login.renew_at if login else time.time() + _REREAD_SECONDS if user.token_file else math.inf
    return Credentials(cluster.server.rstrip("/"), tls, cluster.tls_server_name, proxy, headers, login, renew_at)


def _tls(cluster: _Cluster, user: _User, login: Login | None) -> ssl.SSLContext:
    tls = tls_context(data_or_file(cluster.certificate_authority_data, cluster.certificate_authority))
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if login and login.certificate:
        use_client_certificate(tls, login.certificate.encode(), login.key.encode())
    elif user.client_certificate and not (user.client_certificate_data or user.client_key_data):
        use_client_certificate_files(tls, user.client_certificate, user.client_key or None)
    elif certificate := data_or_file(user.client_certificate_data, user.client_certificate):
        use_client_certificate(tls, certificate, data_or_file(user.client_key_data, user.client_key) or b"")
    return tls


def _static_token(user: _User) -> str:
    """The token file's content. As in client-go, `token` stands in for a file that is empty or cannot be read."""
    try:
        return (user.token_file and Path(user.token_file).read_text().strip()) or user.token
    except OSError:
        if not user.token:
            raise
        return user.token


def _headers(user: _User, login: Login | None) -> dict[str, str]:
    headers = {"Impersonate-User": user.impersonate} if user.impersonate else {}
    token = login.token if login else _static_token(user)
    if token := token.strip():
        headers["Authorization"] = f"Bearer {token}"
    elif user.username:
        headers["Authorization"] = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if not all(value.isprintable() for value in headers.values()):
        raise ValueError("its token or user name has a control character")
    return headers
