"""TLS contexts and proxies."""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from yarl import URL

from kustos.kube.kubeconfig_file import KubeconfigError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def tls_context(authority: bytes = b"", *, insecure: bool = False) -> ssl.SSLContext:
    """Trusts the certificates in `authority`, or without any the system's."""
    # Not `create_default_context`: from Python 3.13 it is strict about extensions that many clusters' CAs lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authority:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=b"\n".join(_CERTIFICATE.findall(authority)).decode() or "none")
        except (ssl.SSLError, ValueError):
            raise KubeconfigError("the certificate authority is not a PEM certificate") from None
    return context


def load_client_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    if not (certificate and key):
        raise KubeconfigError("a client certificate and its key must be given together")
    try:
        with _in_memory(certificate) as certificate_path, _in_memory(key) as key_path:
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(certificate_path, key_path, password="")
    except OSError:
        raise KubeconfigError("the client certificate and key are not a matching, unencrypted PEM pair") from None


@contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """`ssl` reads keys from paths alone. This one leads to no disk."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("kubeconfig")
        writer = os.dup(descriptor)
    else:
        descriptor, writer = os.pipe()
        os.set_blocking(writer, False)
    try:
        with os.fdopen(writer, "wb") as stream:
            stream.write(data)
        yield f"/dev/fd/{descriptor}"
    finally:
        os.close(descriptor)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def proxy_from_environment(url: URL) -> str | None:
    """HTTPS_PROXY, HTTP_PROXY and NO_PROXY as Go reads them: clusters list their service network as a CIDR."""
    proxy = _variable(f"{url.scheme}_proxy")
    host = (url.host or "").lower()
    if not proxy or is_loopback(host):
        return None
    if any(_exempts(entry.strip(), host, url.port) for entry in _variable("no_proxy").lower().split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _exempts(entry: str, host: str, port: int | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    if with_port := re.fullmatch(r"\[?(.+?)\]?:(\d+)", entry):
        return int(with_port[2]) == port and _exempts(with_port[1], host, None)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return entry == "*" or (bool(entry) and (host == entry or host.endswith(f".{entry}")))
