"""Chooses the proxy for a URL from HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""

import ipaddress
import os
import re
import urllib.request
from contextlib import suppress
from functools import lru_cache

from yarl import URL

from kustos.network import NetworkConfigError

_SCHEMES = ("http", "https", "socks5", "socks5h")
_SOCKS_PORT = 1080
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})")


def proxy_for(url: URL) -> URL | None:
    """Returns the proxy that the environment names for this URL, if any. Raises NetworkConfigError."""
    name = f"{url.scheme.upper()}_PROXY"
    proxy = _variable(name)
    if not proxy or _is_exempt(url.origin(), _variable("NO_PROXY")):
        return None
    return parse_proxy(proxy, name)


def spell_out_exemption(url: URL) -> None:
    """Adds the URL's host to `no_proxy` if only our rules exempt it, for a library that reads the variable itself."""
    host = url.host_subcomponent or ""
    if _is_exempt(url.origin(), no_proxy := _variable("NO_PROXY")) and not urllib.request.proxy_bypass(host):
        os.environ["no_proxy"] = f"{os.environ.get('no_proxy') or no_proxy},{host}"


def parse_proxy(text: str, what: str) -> URL:
    """Reads a proxy's address, in which `http://` is optional. `what` names the setting for the error."""
    text = text.strip()
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in _SCHEMES and url.host:
            return url if url.port else url.with_port(_SOCKS_PORT)
    raise NetworkConfigError(f"{what} is not an http, https or socks5 URL")


def is_socks(proxy: URL) -> bool:
    return proxy.scheme.startswith("socks")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


@lru_cache(256)
def _is_exempt(origin: URL, no_proxy: str) -> bool:
    host = origin.host or ""
    # A name outside ASCII has two spellings, and Flux's own addresses end in a dot that users often leave out.
    spellings = {form for each in (host, origin.raw_host or "") for form in (each, each.rstrip("."))}
    entries = filter(None, (entry.strip() for entry in no_proxy.lower().split(",")))
    return is_loopback(host) or any(_covers(entry, each, origin.port) for entry in entries for each in spellings)


def _covers(entry: str, host: str, port: int | None) -> bool:
    if entry == "*":
        return True
    if match := _WITH_PORT.fullmatch(entry):
        if int(match[3]) != port:
            return False
        entry = match[1] or match[2]
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")
