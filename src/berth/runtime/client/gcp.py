"""The `gcp` auth-provider, which kubectl has dropped: uses its access token, or asks gcloud for a new one."""

import math
import time
from datetime import datetime

import msgspec

from berth.errors import ClusterError
from berth.runtime.client.exec_plugin import ExecConfig, PluginError, plugin_output
from berth.runtime.client.kubeconfig import Context
from berth.runtime.client.login import Login
from berth.runtime.client.oidc import AuthProvider

_REFRESH_EARLY_SECONDS = 60


class _Config(msgspec.Struct, rename="kebab"):
    access_token: str = ""
    expiry: datetime | None = None
    cmd_path: str = ""
    cmd_args: str | None = None


class _Credential(msgspec.Struct):
    access_token: str
    token_expiry: datetime


class _Output(msgspec.Struct):
    credential: _Credential


async def gcp_login(context: Context, provider: AuthProvider) -> Login:
    """The kubeconfig's access token while it lasts, and then one from `cmd-path`, which is not saved."""
    config = msgspec.convert(provider.settings, _Config)
    expires_at = config.expiry.timestamp() if config.expiry else math.inf
    if config.access_token and time.time() + _REFRESH_EARLY_SECONDS < expires_at:
        return Login(config.access_token, expires_at)
    if not config.cmd_path.strip():
        raise ValueError("its auth-provider gcp has no valid access-token and no cmd-path. Use gke-gcloud-auth-plugin.")
    command, *args = [config.cmd_path, *config.cmd_args.split()] if config.cmd_args else config.cmd_path.split()
    try:
        output = await plugin_output(ExecConfig("", command, args, interactive_mode="Never"), {})
        credential = msgspec.json.decode(output, type=_Output).credential
    except (PluginError, msgspec.DecodeError) as error:
        raise ClusterError(f"The cmd-path of context {context.name} failed: {error}") from None
    return Login(credential.access_token, credential.token_expiry.timestamp())
