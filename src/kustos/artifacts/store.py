"""The artifacts on disk: one copy for each source and digest, pinned while in use."""

import asyncio
import contextlib
import errno
import os
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from prometheus_client import Counter, Gauge

from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactError
from kustos.api.sources import Artifact
from kustos.artifacts.archive import Limits, unpack
from kustos.artifacts.download import Downloader
from kustos.tree import Index

DISK_BUDGET = 512 << 20
_IN_MEMORY = 1 << 20
_UNPACKING_THREADS = 4
_DISK_BLOCK = 4096
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_SHORTAGES = (*_DISK_FULL, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

_LOOKUPS = Counter("kustos_artifact_cache_total", "Uses of an artifact, by whether it was downloaded.", ["result"])
_HITS, _MISSES = _LOOKUPS.labels("hit"), _LOOKUPS.labels("miss")
_DISK = Gauge("kustos_artifact_cache_bytes", "Disk space that artifacts take.")


@dataclass(slots=True, eq=False)
class Unpacked:
    """An artifact on disk. `root` is a pack, which `tree.pack.PackedTree` reads."""

    root: Path
    index: Index
    size: int


@dataclass(slots=True, eq=False)
class _Entry:
    """One artifact from its download to its removal. Waiting for the download pins it too."""

    source: str
    artifact: Artifact
    deadline: float
    pins: int = 0
    unpacked: Unpacked | None = None
    download: asyncio.Task[Unpacked] | None = None
    timer: asyncio.Timeout | None = field(default=None, repr=False)
    last_error: str = ""

    def serves(self, artifact: Artifact) -> bool:
        if self.artifact.digest != artifact.digest:
            return False
        if self.unpacked:
            return not self.unpacked.index.damaged and self.unpacked.root.exists()
        return self.artifact.url == artifact.url and not (self.timer and self.timer.expired())

    def wait_until(self, deadline: float) -> None:
        if deadline > self.deadline:
            self.deadline = deadline
            if self.timer:
                self.timer.reschedule(deadline)

    def too_slow(self, seconds: float) -> ArtifactError:
        cause = f" (last error: {self.last_error})" if self.last_error else ""
        waited = format_duration(round(seconds, 3))
        return ArtifactError(f"failed to download archive: timeout after {waited}{cause}", transient=True)


class ArtifactStore:
    """Keeps each source's latest artifact. Over the budget, those not in use go, the longest unused first."""

    def __init__(
        self,
        folder: Path,
        *,
        retries: int,
        limits: Limits | None = None,
        disk_budget: int = DISK_BUDGET,
        downloader: Downloader | None = None,
    ) -> None:
        self._folder = folder
        self._limits = limits or Limits()
        self._budget = disk_budget
        self._downloader = downloader or Downloader(retries=retries, max_bytes=self._limits.archive_bytes)
        self._threads = ThreadPoolExecutor(_UNPACKING_THREADS, thread_name_prefix="unpack")
        self._entries: dict[str, list[_Entry]] = {}  # by source, oldest first
        self._latest: dict[str, _Entry] = {}  # by source, longest unused first
        self._downloads: set[asyncio.Task[Unpacked]] = set()
        self._size = 0
        # A container that restarts keeps its /tmp.
        self._remove_packs()

    @contextlib.asynccontextmanager
    async def open(self, source_uid: str, artifact: Artifact, *, timeout: float) -> AsyncIterator[Unpacked]:
        """Yields the artifact, after downloading it if need be.

        Raises ArtifactError, which is ArtifactMissing where the server answers 404.
        """
        deadline = asyncio.get_running_loop().time() + timeout
        entry = next((each for each in self._entries.get(source_uid, ()) if each.serves(artifact)), None)
        (_HITS if entry else _MISSES).inc()
        entry = entry or self._start(source_uid, artifact, deadline)
        entry.pins += 1
        try:
            yield entry.unpacked or await self._wait(entry, deadline, timeout)
        finally:
            entry.pins -= 1
            if self._latest.get(source_uid) is entry:
                self._latest[source_uid] = self._latest.pop(source_uid)
            self._tidy(entry)

    def forget(self, source_uid: str) -> None:
        """Drops the artifacts of a source that is gone. What is in use or still downloading is removed afterwards."""
        self._latest.pop(source_uid, None)
        for entry in self._entries.pop(source_uid, ()):
            self._tidy(entry)

    async def close(self) -> None:
        for download in self._downloads:
            download.cancel()
        await asyncio.gather(*self._downloads, return_exceptions=True)
        await self._downloader.close()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        for source_uid in list(self._entries):
            self.forget(source_uid)
        self._remove_packs()

    def _start(self, source_uid: str, artifact: Artifact, deadline: float) -> _Entry:
        entry = _Entry(source_uid, artifact, deadline)
        self._entries.setdefault(source_uid, []).append(entry)
        # A task of its own, so that it outlives a waiter who is cancelled.
        entry.download = asyncio.create_task(self._fetch(entry))
        self._downloads.add(entry.download)
        entry.download.add_done_callback(lambda download: self._publish(entry, download))
        return entry

    async def _wait(self, entry: _Entry, deadline: float, timeout: float) -> Unpacked:
        assert entry.download
        entry.wait_until(deadline)
        try:
            async with asyncio.timeout_at(deadline):
                return await asyncio.shield(entry.download)
        except TimeoutError:
            raise entry.too_slow(timeout) from None

    async def _fetch(self, entry: _Entry) -> Unpacked:
        def remember(error: str) -> None:
            entry.last_error = error

        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(self._folder)) as archive:
                async with asyncio.timeout_at(entry.deadline) as entry.timer:
                    await self._downloader.fetch(entry.artifact.url, entry.artifact.digest, archive, remember)
                entry.timer = None
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._write_pack, archive)
        except TimeoutError:
            raise
        except OSError as error:
            if error.errno in _DISK_FULL:
                self._remove_idle()
            message = f"failed to store the artifact in {self._folder}: {error.strerror}"
            raise ArtifactError(message, transient=error.errno in _SHORTAGES) from None
        finally:
            # An expired one stays, so that nobody joins this download in the moment before it is unlisted.
            if entry.timer and not entry.timer.expired():
                entry.timer = None

    def _write_pack(self, archive: IO[bytes]) -> Unpacked:
        descriptor, name = tempfile.mkstemp(suffix=".pack", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb", buffering=1 << 18) as out:
                index = unpack(archive, out, self._limits)
                return Unpacked(Path(name), index, out.tell() + -out.tell() % _DISK_BLOCK)
        except BaseException:
            Path(name).unlink(missing_ok=True)
            raise

    def _publish(self, entry: _Entry, download: asyncio.Task[Unpacked]) -> None:
        self._downloads.discard(download)
        entry.download = None
        if download.cancelled() or download.exception():
            self._unlist(entry)
            return
        entry.unpacked = download.result()
        self._resize(entry.unpacked.size)
        listed = self._entries.get(entry.source, [])
        previous = self._latest.get(entry.source)
        # A slow download of an earlier revision does not displace a later one.
        if entry in listed and (previous is None or listed.index(previous) < listed.index(entry)):
            self._latest[entry.source] = entry
            if previous:
                self._tidy(previous)
        self._tidy(entry)

    def _tidy(self, entry: _Entry) -> None:
        if not entry.pins and self._latest.get(entry.source) is not entry:
            self._remove(entry)
        # One is always kept: a monorepo over the budget must not be downloaded for each of its users.
        while self._size > self._budget and len(self._latest) > 1:
            idle = next((each for each in self._latest.values() if not each.pins and each is not entry), None)
            if idle is None:
                break
            self._remove(self._latest.pop(idle.source))

    def _remove_idle(self) -> None:
        """Frees the disk of every artifact that is not in use, so that the next attempt may fit."""
        for entry in [each for each in self._latest.values() if not each.pins]:
            self._remove(self._latest.pop(entry.source))

    def _remove(self, entry: _Entry) -> None:
        if entry.unpacked:
            self._unlist(entry)
            self._resize(-entry.unpacked.size)
            with contextlib.suppress(OSError):
                entry.unpacked.root.unlink()
            entry.unpacked = None

    def _unlist(self, entry: _Entry) -> None:
        if others := [each for each in self._entries.get(entry.source, ()) if each is not entry]:
            self._entries[entry.source] = others
        else:
            self._entries.pop(entry.source, None)

    def _resize(self, change: int) -> None:
        self._size += change
        _DISK.inc(change)

    def _remove_packs(self) -> None:
        for pack in self._folder.glob("*.pack"):
            pack.unlink(missing_ok=True)
