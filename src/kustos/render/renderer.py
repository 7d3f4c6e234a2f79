"""Rendering for the controller: from the cache where nothing has changed, and otherwise in a worker."""

import asyncio
import copy
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from prometheus_client import Counter, Histogram

from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactError, BuildFailed, ReconcileError
from kustos.api.kustomization import KustomizationSpec
from kustos.render.cache import RenderCache
from kustos.render.capacity import Capacity
from kustos.render.messages import Job, Question
from kustos.render.model import Rendered, RenderInputs
from kustos.render.outside import AsyncUnwrap, Outside
from kustos.render.pool import Pool
from kustos.sops.keys import WrappedKey
from kustos.tree import Index

KEY_SERVICE_LIFETIME = 300.0  # so that revoking a key takes effect

_LOOKUPS = Counter("kustos_render_cache_total", "Renders asked for: hit, shared with one running, or miss.", ["result"])
_HITS, _SHARED, _MISSES = (_LOOKUPS.labels(result) for result in ("hit", "shared", "miss"))
_SECONDS = Histogram(
    "kustos_render_duration_seconds",
    "Time of the renders that missed the cache, with the wait for a worker.",
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)


# A failure is returned, not raised: its traceback would tie the task and the artifact's index into a cycle.
_Outcome = Rendered | ReconcileError


@dataclass(slots=True, eq=False)
class _Flight:
    """A render in progress, and those who wait for it."""

    fingerprint: bytes
    index: Index
    outside: Outside
    waiters: int = 0
    task: asyncio.Task[_Outcome] = field(init=False)


class Renderer:
    def __init__(self, capacity: Capacity | None = None, *, key_service_lifetime: float = KEY_SERVICE_LIFETIME) -> None:
        capacity = capacity or Capacity.detect()
        self._pool = Pool(capacity)
        self._cache = RenderCache(capacity.cache_bytes)
        self._key_service_lifetime = key_service_lifetime
        self._flights: dict[str, list[_Flight]] = {}
        self._tasks: set[asyncio.Task[_Outcome]] = set()

    async def warm(self) -> None:
        await self._pool.warm()

    async def render(
        self,
        uid: str,
        root: Path,
        index: Index,
        inputs: RenderInputs,
        *,
        timeout: float,
        unwrap: AsyncUnwrap | None = None,
        fresh: bool = False,
    ) -> Rendered:
        """Returns the render, from the cache or from a worker.

        `root` must stay in place until this returns. The result is shared: do not change it.

        `fresh` passes over the cache. Raises ReconcileError, with secrets masked.
        """
        fingerprint = inputs.fingerprint()
        if fresh:
            self._cache.drop(uid)
        elif cached := self._cache.get(uid, fingerprint, index):
            _HITS.inc()
            return cached
        running = self._flights.get(uid, ())
        flight = next((each for each in running if each.fingerprint == fingerprint and each.index is index), None)
        (_SHARED if flight else _MISSES).inc()
        flight = flight or self._start(uid, Job(root, inputs), _Flight(fingerprint, index, Outside(unwrap)))
        flight.waiters += 1
        try:
            async with asyncio.timeout(timeout):
                outcome = await asyncio.shield(flight.task)
        except TimeoutError:
            cause = _waiting_for(flight.outside.pending)
            raise BuildFailed(f"kustomize build failed: timeout after {format_duration(timeout)}{cause}") from None
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                self._unlist(uid, flight)
                flight.task.cancel()
        if isinstance(outcome, ReconcileError):
            raise copy.copy(outcome)
        return outcome

    async def files_digest(self, root: Path, spec: KustomizationSpec) -> str:
        """Returns the digest of the files that a spec builds, without building them. Empty if they are unreadable."""
        job = Job(root, RenderInputs("", "", spec), only_files_digest=True)
        try:
            done = await self._pool.run(job, Outside(None).ask)
        except ReconcileError:
            return ""
        return done.result.files_digest if isinstance(done.result, Rendered) else ""

    def cached(self, uid: str, index: Index) -> Rendered | None:
        """Returns the last result, if nothing that it read or missed differs in this index, whatever its
        other inputs.
        """
        return self._cache.last(uid, index)

    def forget(self, uid: str) -> None:
        self._cache.drop(uid)
        self._flights.pop(uid, None)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._pool.close()
        self._cache.clear()

    def _start(self, uid: str, job: Job, flight: _Flight) -> _Flight:
        self._flights.setdefault(uid, []).append(flight)
        flight.task = asyncio.create_task(self._fly(uid, job, flight))
        self._tasks.add(flight.task)
        flight.task.add_done_callback(self._landed)
        return flight

    def _landed(self, task: asyncio.Task[_Outcome]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Its waiters may all have gone.

    async def _fly(self, uid: str, job: Job, flight: _Flight) -> _Outcome:
        outside = flight.outside
        try:
            with _SECONDS.time():
                done = await self._pool.run(job, outside.ask)
        finally:
            await outside.close()
        if done.seen is None or not flight.index.confirms(done.seen):
            flight.index.damaged = True
            return ArtifactError("the stored copy of the artifact was lost or damaged, and will be downloaded again")
        if isinstance(done.result, ReconcileError):
            return done.result
        assert done.result
        result = done.result if done.result.ran_programs else replace(done.result, reads=done.seen)
        result = replace(result, used_remote_bases=True) if outside.used_remote_bases else result
        forgotten = flight not in self._flights.get(uid, ())
        if forgotten or done.result.ran_programs or outside.used_remote_bases:
            self._cache.drop(uid)
        else:
            lifetime = self._key_service_lifetime if outside.used_key_services else math.inf
            self._cache.put(uid, flight.fingerprint, done.seen, result, lifetime)
        return result

    def _unlist(self, uid: str, flight: _Flight) -> None:
        if others := [each for each in self._flights.get(uid, ()) if each is not flight]:
            self._flights[uid] = others
        else:
            self._flights.pop(uid, None)


def _waiting_for(question: Question | None) -> str:
    if question is None:
        return ""
    if isinstance(question, WrappedKey):
        return f", waiting for the key service of {question.label}"
    from kustos.kustomize.remote.urls import redact

    return f", waiting for {redact(question.url)}"
