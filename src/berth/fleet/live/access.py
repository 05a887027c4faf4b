"""Reads a member cluster's credentials. By default only inline ones count, since a kubeconfig can run commands."""

from typing import Any

import msgspec

from berth.fleet.members import Member, secret_value
from berth.runtime.client.kubeconfig import FILE_FIELDS, Context, context_in

_KUBECONFIG_KEYS = ("kubeconfig", "value", "config")  # Crossplane's, Cluster API's, and a common one
_RUNS_A_COMMAND = ("exec", "auth-provider")


class _Tls(msgspec.Struct, rename="camel"):
    ca_data: str = ""
    cert_data: str = ""
    key_data: str = ""
    insecure: bool = False
    server_name: str = ""


class _AwsAuthError(ValueError):
    pass


class _ArgoConfig(msgspec.Struct, rename="camel"):
    bearer_token: str = ""
    proxy_url: str = ""
    tls_client_config: _Tls = msgspec.field(default_factory=_Tls)
    exec_provider_config: dict[str, Any] | None = None
    aws_auth_config: dict[str, Any] | None = None


def context_of(member: Member, allow_unsafe: bool) -> Context:
    """The kubeconfig context in the member's Secret.

    Raises ValueError, with a message that quotes none of the Secret.
    """
    secret = member.secret
    if secret is None:
        raise ValueError("it has no kubeconfig Secret")
    try:
        if server := secret_value(secret, "server"):
            context = _from_argo(member.name, server, secret_value(secret, "config") or "{}")
        else:
            context = context_in(next(filter(None, (secret_value(secret, key) for key in _KUBECONFIG_KEYS)), ""))
    except _AwsAuthError:
        raise
    except (ValueError, TypeError):
        raise ValueError("its Secret holds no kubeconfig that can be read") from None
    unsafe = [name for name in (*_RUNS_A_COMMAND, *FILE_FIELDS) if name in context.user or name in context.cluster]
    if unsafe and not allow_unsafe:
        raise ValueError(f"its kubeconfig uses {', '.join(unsafe)}, which needs --allow-member-exec")
    return Context(member.name, "default", context.cluster, context.user)


def _from_argo(name: str, server: str, text: str) -> Context:
    config = msgspec.json.decode(text, type=_ArgoConfig)
    tls, plugin = config.tls_client_config, config.exec_provider_config
    if config.aws_auth_config:
        raise _AwsAuthError("its Secret uses awsAuthConfig, with which only Argo CD itself can log in")
    cluster = {
        "server": server,
        "certificate-authority-data": tls.ca_data,
        "insecure-skip-tls-verify": tls.insecure,
        "tls-server-name": tls.server_name,
        "proxy-url": config.proxy_url,
    }
    user: dict[str, Any] = {
        "token": config.bearer_token,
        "client-certificate-data": tls.cert_data,
        "client-key-data": tls.key_data,
    }
    if plugin:
        user["exec"] = plugin | {
            "env": [{"name": key, "value": value} for key, value in dict(plugin.get("env") or {}).items()]
        }
    return Context(name, "default", *({key: value for key, value in each.items() if value} for each in (cluster, user)))
