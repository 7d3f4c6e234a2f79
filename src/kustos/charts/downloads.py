"""Downloads, and a cache of them on disk by digest."""

import contextlib
import hashlib
import re
import tempfile
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from kustos.api.errors import innermost
from kustos.charts.errors import Unavailable
from kustos.charts.logins import Login
from kustos.kustomize.remote.urls import redact
from kustos.network.blocking import blocking_session

T = TypeVar("T")

MAX_BYTES = 128 << 20
_TIMEOUTS = (10, 60)


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def content(self) -> bytes:
        if self.status != 200:
            hint = "; log in with helm or docker" if self.status in (401, 403) else ""
            raise Unavailable(f"{redact(self.url)} answers with HTTP {self.status}{hint}")
        return self.body


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Downloads:
    """Serves one run of a command, from any number of threads."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache
        self._results: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()
        self._unreachable: dict[str, str] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """Does the work once for each key, so that both sides of a diff get the same answer."""
        mine: Future[T] = Future()
        with self._lock:
            future: Future[T] = self._results.setdefault(key, mine)
        if future is mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
        return future.result()

    def get(self, url: str, headers: Mapping[str, str] | None = None, login: Login | None = None) -> Reply:
        host = ""
        try:
            host = urlsplit(url).netloc.rpartition("@")[2]
            if host in self._unreachable:  # A hundred releases must not each wait for the same timeout.
                raise Unavailable(self._unreachable[host])
            with (
                blocking_session() as session,
                session.get(url, headers=headers, auth=login, timeout=_TIMEOUTS, stream=True) as response,
            ):
                body = bytearray()
                for chunk in response.iter_content(1 << 20):
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise Unavailable(f"{redact(url)} is over {MAX_BYTES >> 20} MiB")
                return Reply(url, response.status_code, response.headers, bytes(body))
        except (requests.RequestException, ValueError) as error:
            problem = f"cannot fetch from {host or redact(url)}: {redact(str(innermost(error)))}"
            if isinstance(error, requests.ConnectTimeout):
                self._unreachable[host] = problem
            raise Unavailable(problem) from None

    def by_digest(self, digest: str, download: Callable[[], bytes]) -> bytes:
        """Returns content from the cache, or else downloads it. Either way it has this digest."""
        if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
            raise Unavailable(f"{digest!r} is not a SHA-256 digest")
        with contextlib.suppress(OSError):
            if digest_of(data := self._file(digest).read_bytes()) == digest:
                return data
        if digest_of(data := download()) != digest:
            raise Unavailable(f"the download does not have the digest {digest}")
        self.keep(data)
        return data

    def keep(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # With no cache, the next run only takes longer.
            self._cache.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._cache, delete=False) as file:
                file.write(data)
            Path(file.name).replace(self._file(digest_of(data)))

    def _file(self, digest: str) -> Path:
        return self._cache / digest.replace(":", "-")
