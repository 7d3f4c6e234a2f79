"""Credentials that change while we run: token files and exec plugins."""

import asyncio
import math
import os
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from kustos.kube.config import Headers
from kustos.kube.kubeconfig_file import Exec, KubeconfigError
from kustos.network import NetworkConfigError
from kustos.network.tls import Tls

TOKEN_FILE_PERIOD = 60.0
PLUGIN_TIMEOUT = 60.0
INTERACTIVE_PLUGIN_TIMEOUT = 600.0
EXPIRY_MARGIN = 10.0


def header(name: str, value: str) -> tuple[str, str]:
    if not value.isprintable():
        raise KubeconfigError(f"the value for the {name} header holds a line break or a control character")
    return name, value


def bearer(token: str) -> Headers:
    return [header("Authorization", f"Bearer {token.strip()}")]


class TokenFile:
    """The kubelet replaces a ServiceAccount's token well before it expires."""

    def __init__(self, path: Path, fallback: str = "") -> None:
        self._path = path
        self._headers = bearer(fallback) if fallback else ()
        self._read()

    async def headers(self) -> Headers:
        if time.monotonic() >= self._read_again:
            self._read()
        return self._headers

    def forget(self) -> None:
        self._read_again = 0.0

    def _read(self) -> None:
        self._read_again = time.monotonic() + TOKEN_FILE_PERIOD
        try:
            token, problem = self._path.read_text(errors="replace").strip(), "it is empty"
        except OSError as error:
            token, problem = "", str(error.strerror)
        if token:
            self._headers = bearer(token)
        elif not self._headers:  # Otherwise the last token stands: the file may be in the middle of a swap.
            raise KubeconfigError(f"cannot read the token file {self._path}: {problem}")


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Status


class ExecPlugin:
    """Runs the program on the first request, and again when its answer expires or is refused.

    A tenant's plugin gets no terminal, and what it prints is not quoted, since the error ends up in a status.
    """

    def __init__(self, spec: Exec, cluster: dict[str, Any], tls: Tls | None, *, tenant: bool) -> None:
        self._spec = spec
        self._cluster = cluster
        self._tls = tls
        self._tenant = tenant
        self._lock = asyncio.Lock()
        self._headers: Headers = ()
        self._expires = 0.0

    async def headers(self) -> Headers:
        if time.time() >= self._expires:
            async with self._lock:
                if time.time() >= self._expires:
                    self._accept(await self._run())
        return self._headers

    def forget(self) -> None:
        self._expires = 0.0

    def _accept(self, output: bytes) -> None:
        try:
            status = msgspec.json.decode(output, type=_ExecCredential).status
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._error("did not print an ExecCredential") from None
        certificate = status.client_certificate_data or ""
        if not (status.token or certificate):
            raise self._error("gave neither a token nor a client certificate")
        if self._tls and certificate:
            try:
                self._tls.present((certificate.encode(), (status.client_key_data or "").encode()))
            except NetworkConfigError as error:
                raise self._error(f"gave an unusable certificate: {error}") from None
        self._headers = bearer(status.token) if status.token else ()
        expiry = status.expiration_timestamp
        self._expires = expiry.timestamp() - EXPIRY_MARGIN if expiry else math.inf

    async def _run(self) -> bytes:
        spec = self._spec
        at_terminal = not self._tenant and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        interactive = at_terminal and spec.interactive_mode != "Never"
        if spec.interactive_mode == "Always" and not interactive:
            raise self._error("needs a terminal")
        request = {
            "apiVersion": spec.api_version,
            "kind": "ExecCredential",
            "spec": {"interactive": interactive, **({"cluster": self._cluster} if spec.provide_cluster_info else {})},
        }
        environment = os.environ | {variable.name: variable.value for variable in spec.env}
        try:
            process = await asyncio.create_subprocess_exec(
                spec.command,
                *spec.args,
                env=environment | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=None if at_terminal else asyncio.subprocess.PIPE,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "an argument is not valid"
            raise self._error(f"cannot be started: {cause}. {spec.install_hint}".strip()) from None
        try:
            async with asyncio.timeout(INTERACTIVE_PLUGIN_TIMEOUT if at_terminal else PLUGIN_TIMEOUT):
                output, complaint = await process.communicate()
        except TimeoutError:
            raise self._error("did not answer in time") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.kill()
        if process.returncode:
            last_line = "" if self._tenant else (complaint or b"").decode(errors="replace").strip().rpartition("\n")[2]
            raise self._error(f"failed with exit code {process.returncode}{last_line and f': {last_line[:500]}'}")
        return output

    def _error(self, problem: str) -> KubeconfigError:
        return KubeconfigError(f"the credential plugin {self._spec.command} {problem}")
