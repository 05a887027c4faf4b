"""The `oidc` auth-provider: uses a kubeconfig's ID token, and refreshes it when it expires, as client-go does."""

import asyncio
import base64
import math
import time
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec

from berth.errors import ClusterError
from berth.runtime.client.kubeconfig import Context, UserEntry, read_user
from berth.runtime.client.kubeconfig_tokens import check_writable, refresh_lock, save_tokens
from berth.runtime.client.login import Login
from berth.runtime.client.proxy import proxy_for
from berth.runtime.client.tls import data_or_file, tls_context

_REFRESH_EARLY_SECONDS = 10
_TIMEOUT = 30.0
_unsaved: dict[bytes, dict[str, str]] = {}  # the newest tokens of each user that does not come from a file


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, Any] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The fields of `config` that are not empty."""
        return {key: value for key, value in (self.config or {}).items() if value}


class _Config(msgspec.Struct, rename="kebab"):
    idp_issuer_url: str = ""
    idp_certificate_authority: str = ""
    idp_certificate_authority_data: str = ""
    client_id: str = ""
    client_secret: str = ""
    id_token: str = ""
    refresh_token: str = ""


class _Claims(msgspec.Struct):
    exp: float = math.inf


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _TokenResponse(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None
    error_description: str | None = None


class _OidcError(Exception):
    pass


def oidc_login(context: Context, provider: AuthProvider) -> Login:
    """A valid ID token. New tokens are saved to the kubeconfig file that defines the user. It blocks."""
    try:
        config = _config(provider)
        token = _token_from_file(context.user_entry, config) if context.user_entry else _token_from_memory(config)
    except _OidcError as error:
        raise ClusterError(f"The OIDC login of context {context.name} failed: {error}") from None
    return Login(token, _expiry(token))


def _config(provider: AuthProvider) -> _Config:
    return msgspec.convert(provider.settings, _Config)


def _token_from_file(entry: UserEntry, original: _Config) -> str:
    if not entry.path.is_file():  # a pipe, which can be read only once, or a file that has been deleted
        if _is_fresh(original):
            return original.id_token
        raise _OidcError(f"there is no valid id-token, and new tokens cannot be saved, since {entry.path} is no file")
    with refresh_lock(entry.path):
        # kubectl, or another of Berth's processes, may have spent the refresh token that was read at the start.
        config = _config(msgspec.convert(read_user(entry).get("auth-provider") or {"name": ""}, AuthProvider))
        if (config.idp_issuer_url, config.client_id) != (original.idp_issuer_url, original.client_id):
            raise _OidcError(f"user {entry.name} in {entry.path} no longer has the same issuer and client")
        if _is_fresh(config):
            return config.id_token
        check_writable(entry.path)
        tokens = asyncio.run(_refresh(config))
        save_tokens(entry, tokens)
    return _id_token(tokens)


def _token_from_memory(original: _Config) -> str:
    tokens = _unsaved.setdefault(msgspec.json.encode(original), {})
    config = msgspec.convert(msgspec.to_builtins(original) | tokens, _Config)
    if _is_fresh(config):
        return config.id_token
    tokens |= (new := asyncio.run(_refresh(config)))
    return _id_token(new)


def _is_fresh(config: _Config) -> bool:
    return time.time() + _REFRESH_EARLY_SECONDS < _expiry(config.id_token)


def _expiry(token: str) -> float:
    """The JWT's `exp`, or 0 if that cannot be read. The API server checks the signature."""
    try:
        _, claims, _ = token.split(".")
        return msgspec.json.decode(base64.urlsafe_b64decode(claims + "=="), type=_Claims, strict=False).exp
    except ValueError:
        return 0


def _id_token(tokens: dict[str, str]) -> str:
    if "id-token" not in tokens:
        raise _OidcError("the provider gave no id_token. Log in again, with the scope openid.")
    return tokens["id-token"]


async def _refresh(config: _Config) -> dict[str, str]:
    """Spends the refresh token. Returns the new tokens, by their names in a kubeconfig."""
    if not (config.refresh_token and config.idp_issuer_url and config.client_id):
        raise _OidcError("there is no valid id-token, and a refresh needs refresh-token, idp-issuer-url and client-id")
    tls = tls_context(data_or_file(config.idp_certificate_authority_data, config.idp_certificate_authority))
    url = f"{config.idp_issuer_url.removesuffix('/')}/.well-known/openid-configuration"
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT)
    try:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls), timeout=timeout) as session:
            async with session.get(url, proxy=proxy_for(url), raise_for_status=True) as response:
                url = msgspec.json.decode(await response.read(), type=_Discovery).token_endpoint
            answer = await _request_tokens(session, url, config)
    except aiohttp.ClientResponseError as error:
        raise _OidcError(f"{url}: HTTP {error.status}") from None
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        raise _OidcError(f"{url}: {str(error) or 'timed out'}") from None
    tokens = {"id-token": answer.id_token, "refresh-token": answer.refresh_token}
    return {name: token for name, token in tokens.items() if token}


async def _request_tokens(session: aiohttp.ClientSession, url: str, config: _Config) -> _TokenResponse:
    """Providers take the client's ID and secret in a header or in the form, so it tries both, as Go's oauth2 does."""
    form = {"grant_type": "refresh_token", "refresh_token": config.refresh_token}
    pair = f"{quote_plus(config.client_id)}:{quote_plus(config.client_secret)}"
    in_header = form, {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    in_form = form | {"client_id": config.client_id}, dict[str, str]()
    if config.client_secret:
        in_form[0]["client_secret"] = config.client_secret
    refusals: dict[str, None] = {}
    for data, headers in (in_header, in_form) if config.client_secret else (in_form, in_header):
        async with session.post(url, data=data, headers=headers, proxy=proxy_for(url), allow_redirects=False) as reply:
            try:
                answer = msgspec.json.decode(await reply.read(), type=_TokenResponse)
            except msgspec.DecodeError:
                answer = _TokenResponse(error="not a token response")
        if reply.status < 300 and not answer.error:
            return answer
        refusals[" ".join(filter(None, (f"HTTP {reply.status}", answer.error, answer.error_description)))] = None
    reasons = "; ".join(refusals)
    for secret in filter(None, (config.refresh_token, config.client_secret)):  # some providers quote what they refuse
        reasons = reasons.replace(secret, "[hidden]")
    raise _OidcError(f"{url} did not refresh the token: {reasons}")
