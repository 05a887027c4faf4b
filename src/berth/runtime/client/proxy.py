"""Chooses the proxy for a URL from HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by the rules of Go's HTTP client."""

import os
import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_HOST_AND_PORT = re.compile(r"\[(.+)\](?::(\d+))?|([^:]+):(\d+)")


def proxy_for(url: str, proxy_url: str = "") -> str | None:
    """The proxy's URL, or None to connect directly. A kubeconfig's `proxy_url` overrides the environment.

    It resolves no names. Raises ValueError for a proxy that Berth cannot use.
    """
    proxy = proxy_url or _from_environment(url)
    if not proxy:
        return None
    try:
        parts = urlsplit(proxy := proxy if "://" in proxy else f"http://{proxy}")
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("its proxy is not a valid URL")  # not quoted, since it may have a password
    if parts.scheme not in ("http", "https"):
        raise ValueError(f"its proxy uses {parts.scheme}, and Berth supports only http and https proxies")
    return proxy


def _from_environment(url: str) -> str:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return ""
    if any(_matches(entry.strip(), host, port) for entry in _variable("no_proxy").lower().split(",")):
        return ""
    return _variable(f"{parts.scheme}_proxy")


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _matches(entry: str, host: str, port: int) -> bool:
    """Whether an entry of NO_PROXY covers the host. An entry that is not valid covers none."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    if found := _HOST_AND_PORT.fullmatch(entry):
        if int(found[2] or found[4] or port) != port:
            return False
        entry = found[1] or found[3]
    if address:
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
