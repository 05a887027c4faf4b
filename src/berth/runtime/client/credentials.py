"""Loads the server address, TLS settings and credentials from a kubeconfig or the pod's service account."""

import logging
import os
import ssl
import time
import urllib.request
from dataclasses import dataclass, field
from datetime import datetime
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from berth.config.target import Target
from berth.errors import ClusterError, InputError
from berth.runtime.client.kubeconfig import Context, choose_context

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60
_RENEW_EARLY_SECONDS = 30


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    headers: dict[str, str] = field(repr=False)
    good_until: float  # on the monotonic clock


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


def load_credentials(context: Context) -> Credentials:
    """Reads the context's credential files and runs its exec plugin. It blocks."""
    try:
        settings, expiry = _log_in(context)
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubectl takes the looser certificates of older clusters
        if not settings.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except (OSError, ValueError) as error:
        raise InputError(f"context {context.name}: {error}") from None
    headers = {"Authorization": token.strip()} if (token := settings.api_key.get("BearerToken")) else {}
    if "as" in context.user:
        headers["Impersonate-User"] = context.user["as"]
    if expiry:
        lifetime = max(expiry.timestamp() - time.time() - _RENEW_EARLY_SECONDS, 1)
    else:
        lifetime = _REREAD_SECONDS if "tokenFile" in context.user else float("inf")
    proxy = context.cluster.get("proxy-url") or _proxy_from_environment(settings.host)
    server_name = context.cluster.get("tls-server-name")
    return Credentials(settings.host, tls, server_name, proxy, headers, time.monotonic() + lifetime)


def _log_in(context: Context) -> tuple[Any, datetime | None]:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": context.cluster}],
        "users": [{"name": "chosen", "user": context.user}],
    }
    # The library only logs a plugin's failure, and carries on with no credentials.
    logged = BufferingHandler(capacity=100)
    logging.getLogger().addHandler(logged)
    try:
        loader, settings = KubeConfigLoader(config, active_context="chosen"), Configuration()
        loader.load_and_set(settings)
    except ConfigException as error:
        raise ValueError(str(error)) from None
    finally:
        logging.getLogger().removeHandler(logged)
    if context.user.keys() & {"exec", "auth-provider"} and not (settings.api_key or settings.cert_file):
        cause = "; ".join(record.getMessage() for record in logged.buffer) or "it gave no credentials"
        raise ClusterError(f"The credential plugin of context {context.name} failed: {cause}")
    return settings, getattr(loader, "expiry", None)


def _proxy_from_environment(server: str) -> str | None:
    url = urlsplit(server)
    if url.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.netloc):
        return None
    return urllib.request.getproxies().get(url.scheme)
