"""Downloading an archive and verifying its digest."""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable
from typing import IO, Protocol

import aiohttp
from blake3 import blake3
from yarl import URL

from kustos.api.backoff import backoff
from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactError, ArtifactMissing, describe
from kustos.network.session import Session

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
# A download has stalled when so few bytes arrive in so many seconds. A limit on silence alone would miss a trickle.
STALL_BYTES, STALL_SECONDS = 16 << 10, 30.0
_CONNECT = aiohttp.ClientTimeout(total=None, sock_connect=10)


class _Hash(Protocol):
    def update(self, data: bytes, /) -> object: ...
    def hexdigest(self) -> str: ...


_ALGORITHMS: dict[str, Callable[[], _Hash]] = {
    "sha256": hashlib.sha256,
    "sha384": hashlib.sha384,
    "sha512": hashlib.sha512,
    "blake3": blake3,
}


class _Transient(Exception):
    pass


class Downloader:
    def __init__(self, *, retries: int, max_bytes: int) -> None:
        self._retries = retries
        self._max_bytes = max_bytes
        self._session: Session | None = None

    async def fetch(self, url: str, digest: str, into: IO[bytes], on_retry: Callable[[str], None]) -> None:
        """Downloads into `into`, which ends up holding exactly the bytes that have this digest.

        Raises ArtifactError.
        """
        algorithm, expected = _parse_digest(digest)
        address = _address(url)
        shown = address.with_user(None).with_query(None)
        for attempt in range(self._retries + 1):
            into.seek(0)
            into.truncate()
            try:
                actual = await self._attempt(address, _ALGORITHMS[algorithm](), into)
                break
            except _Transient as error:
                if attempt == self._retries:
                    problem = f"giving up after {attempt + 1} attempt(s): {error}"
                    raise ArtifactError(f"failed to download archive from {shown}: {problem}", transient=True) from None
                on_retry(str(error))
            except ArtifactError as error:
                message = f"failed to download archive from {shown}: {error}"
                raise type(error)(message, transient=error.transient) from None
            await asyncio.sleep(backoff(attempt, FIRST_PAUSE, LONGEST_PAUSE))
        if actual != expected:
            raise ArtifactError(
                f"failed to verify archive: computed digest '{algorithm}:{actual}' doesn't match provided '{digest}'"
            )
        into.seek(0)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _attempt(self, url: URL, digest: _Hash, into: IO[bytes]) -> str:
        clock = asyncio.get_running_loop().time
        size = size_at_check = 0
        stall = asyncio.timeout(STALL_SECONDS)
        try:
            async with stall, await self._get(url) as response:
                _check_status(response)
                async for chunk in response.content.iter_any():
                    size += len(chunk)
                    if max(size, response.content_length or 0) > self._max_bytes:
                        raise ArtifactError(f"it is over the limit of {self._max_bytes} bytes")
                    digest.update(chunk)
                    into.write(chunk)
                    if size - size_at_check >= STALL_BYTES:
                        size_at_check = size
                        stall.reschedule(clock() + STALL_SECONDS)
        except (aiohttp.ClientConnectorCertificateError, aiohttp.TooManyRedirects, ValueError) as error:
            raise ArtifactError(_cause(error)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if stall.expired():
                # Not retried here: that would keep the status silent for minutes, and a newer artifact waiting.
                problem = f"it stalled for {format_duration(STALL_SECONDS)} after {size} bytes"
                raise ArtifactError(problem, transient=True) from None
            raise _Transient(_cause(error)) from None
        return digest.hexdigest()

    async def _get(self, url: URL) -> aiohttp.ClientResponse:
        return await self._connect().follow("GET", url)

    def _connect(self) -> Session:
        if self._session is None:
            self._session = Session(timeout=_CONNECT, auto_decompress=False, headers={"Accept-Encoding": "identity"})
        return self._session


def _cause(error: Exception) -> str:
    """Returns an error's text without the URL that some of aiohttp's errors quote, whose query may be a signature."""
    return re.sub(r",? ?url=\S+", "", describe(error))


def _check_status(response: aiohttp.ClientResponse) -> None:
    status = f"status: {response.status} {response.reason}"
    if response.status == 404:
        raise ArtifactMissing("file not found")
    if response.status == 429 or (response.status >= 500 and response.status != 501):
        raise _Transient(status)
    if response.status != 200:
        raise ArtifactError(status)


def _parse_digest(digest: str) -> tuple[str, str]:
    algorithm, _, value = digest.rpartition(":")
    algorithm = algorithm or "sha256"
    if not digest:
        raise ArtifactError("failed to verify archive: empty digest")
    if algorithm not in _ALGORITHMS:
        known = ", ".join(_ALGORITHMS)
        raise ArtifactError(f"failed to verify archive: the algorithm of digest '{digest}' is not one of {known}")
    length = len(_ALGORITHMS[algorithm]().hexdigest())
    if not re.fullmatch(f"[0-9a-f]{{{length}}}", value):
        raise ArtifactError(f"failed to verify archive: digest '{digest}' is not {length} lower-case hex digits")
    return algorithm, value


def _address(url: str) -> URL:
    host = os.environ.get("SOURCE_WATCHER_LOCALHOST" if "//source-watcher" in url else "SOURCE_CONTROLLER_LOCALHOST")
    try:
        address = URL(re.sub(r"(?<=//)[^/]*", lambda _: host, url, count=1) if host else url)
        if address.scheme in ("http", "https") and address.host:
            return address
    except ValueError:
        pass
    raise ArtifactError(f"failed to download archive: {url.partition('?')[0]!r} is not an http or https URL")
