"""TLS settings that accept the servers that Go accepts, and that follow their files as these change."""

import base64
import hashlib
import os
import re
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from kustos.network import NetworkConfigError
from kustos.network.roots import read_files, system_roots

RELOAD_PERIOD = 60.0
_MOST_NAMESAKES = 8  # Each can cost a handshake, and a bundle may be a tenant's.
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")

# A client certificate and its key, as PEM. Both are empty where there is none.
KeyPair = tuple[bytes, bytes]


class Tls:
    """Which authorities to trust, and which client certificate to present.

    Both are functions, which are called again after a minute and whenever a server cannot be verified. Changed
    material gives a new context, and so new connections. The methods block, and any thread may call them.
    """

    def __init__(
        self,
        authorities: Callable[[], bytes] | None = None,
        key_pair: Callable[[], KeyPair] = lambda: (b"", b""),
        *,
        insecure: bool = False,
    ) -> None:
        """Describes whom to trust, and who we are.

        With no `authorities`, the system's are trusted. Nothing is read until it is needed.
        """
        self._read_authorities = authorities
        self._read_key_pair = key_pair
        self._insecure = insecure
        self._lock = threading.RLock()
        self._digest = self._authorities_digest = b""
        self._key_pair: KeyPair = (b"", b"")
        self._reload_at = 0.0
        self._whole: ssl.SSLContext | None = None
        self._narrowed: list[ssl.SSLContext] | None = None
        self._preferred: ssl.SSLContext | None = None

    def load(self) -> "Tls":
        """Reads the material now. Raises NetworkConfigError, or whatever the two functions raise."""
        with self._lock:
            self._reload_at = time.monotonic() + RELOAD_PERIOD
            pem = b"" if self._insecure else (self._read_authorities or system_roots)()
            key_pair = self._read_key_pair()
            digest = hashlib.sha256(b"\0".join((pem, *key_pair))).digest()
            if digest != self._digest:
                context = _context(certificates := _certificates(pem), key_pair, insecure=self._insecure)
                if self._read_authorities and not self._insecure:
                    if not context.cert_store_stats()["x509"]:
                        raise NetworkConfigError("the certificate authority is not a PEM certificate")
                    self._authorities_digest = hashlib.sha256(b"".join(sorted(certificates))).digest()
                self._digest, self._key_pair, self._narrowed = digest, key_pair, None
                self._whole = self._preferred = context
        return self

    def authorities_digest(self) -> bytes:
        """Returns a digest of the authorities that were given. It is empty if none were, or if none is checked."""
        self.context()
        return self._authorities_digest

    def present(self, key_pair: KeyPair) -> None:
        """Uses this client certificate from now on. Raises NetworkConfigError."""
        self._read_key_pair = lambda: key_pair
        self.load()

    def cached_context(self) -> ssl.SSLContext | None:
        """Returns the context to try first without blocking, or None if it is time to call `context`."""
        return self._preferred if time.monotonic() < self._reload_at else None

    def context(self) -> ssl.SSLContext:
        """Returns the context to try first."""
        with self._lock:
            if self.cached_context() is None:
                self._reload()
            assert self._preferred
            return self._preferred

    def alternatives(self, failed: ssl.SSLContext) -> list[ssl.SSLContext]:
        """Returns the contexts to try after one could not verify a server.

        The authorities may have been replaced. Or two of them share a name: Go then tries each, while OpenSSL takes
        the first that no key identifier rules out, and gives up if that one did not sign. No order of the bundle
        suits the servers of both, so each gets a context without its namesakes.
        """
        with self._lock:
            self._reload()
            assert self._whole
            if self._narrowed is None:
                self._narrowed = [_context(each, self._key_pair) for each in _without_namesakes(self._whole)]
            return [context for context in (self._whole, *self._narrowed) if context is not failed]

    def prefer(self, context: ssl.SSLContext) -> None:
        """Tries this alternative first from now on, unless it is already out of date."""
        if context is self._whole or context in (self._narrowed or ()):
            self._preferred = context

    def _reload(self) -> None:
        try:
            self.load()
        except Exception:
            # A file may be in the middle of being replaced, so the last good material stands.
            if self._whole is None:
                raise


def system_tls(extra_bundle: str = "") -> Tls:
    """Returns the shared settings that trust the system's authorities, and those in the file `extra_bundle`."""
    return _system_tls(extra_bundle, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _system_tls(extra_bundle: str, *_environment: str | None) -> Tls:
    return Tls(lambda: system_roots() + read_files([Path(extra_bundle)])) if extra_bundle else Tls()


def is_unverified(error: BaseException) -> bool:
    """Tells whether a certificate's verification caused this error, however deeply a library has wrapped that."""
    chain = [error]
    for each in chain:
        chain += [inner for inner in (each.__cause__, each.__context__) if inner and inner not in chain]
    return any(isinstance(each, ssl.SSLCertVerificationError) for each in chain)


def _certificates(pem: bytes) -> list[bytes]:
    found = []
    for body in _CERTIFICATE.findall(pem):
        with suppress(ValueError):
            found.append(base64.b64decode(body))
    return list(dict.fromkeys(found))


def _context(authorities: Iterable[bytes], key_pair: KeyPair, *, insecure: bool = False) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 it demands extensions that many private authorities lack.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    for certificate in authorities:
        with suppress(ssl.SSLError, ValueError):  # One damaged certificate does not spoil the others.
            context.load_verify_locations(cadata=certificate)
    if any(key_pair):
        _load_key_pair(context, *key_pair)
    return context


def _without_namesakes(context: ssl.SSLContext) -> list[list[bytes]]:
    """For each authority that shares its name, returns the bundle in which it alone has that name."""
    subjects = (each["subject"] for each in context.get_ca_certs())
    names = dict(zip(context.get_ca_certs(binary_form=True), subjects, strict=True))
    counts = Counter(names.values())
    namesakes = [certificate for certificate, name in names.items() if counts[name] > 1][:_MOST_NAMESAKES]
    return [[chosen, *(other for other, name in names.items() if name != names[chosen])] for chosen in namesakes]


def _load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    if not (certificate and key):
        raise NetworkConfigError("a client certificate and its key must be given together")
    try:
        with _in_memory(certificate) as certificate_path, _in_memory(key) as key_path:
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(certificate_path, key_path, password="")
    except OSError:
        raise NetworkConfigError("the client certificate and key are not a matching, unencrypted PEM pair") from None


@contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """Yields a path to the data that leads to no disk, since `ssl` reads keys from paths alone."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("key-pair")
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
