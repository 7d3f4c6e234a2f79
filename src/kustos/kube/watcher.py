"""Follows one kind, and audits what it was told, since a watch can lose an event and carry on.

    LISTING -> WATCHING -> WATCHING (the stream ended or fell silent: resume)
       ^          |
       +----------+  (the position expired, or an audit found a difference)

A list reports only its differences from what was already known, so starting over causes no storm.
"""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import structlog
from prometheus_client import Counter

from kustos.api.backoff import backoff
from kustos.api.meta import Key, version_number
from kustos.kube.client import BaseClient
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import Resource
from kustos.kube.turns import shared_turns

WATCH_SECONDS = (900, 1800)
SILENCE = 150.0  # Bookmarks come about once a minute at best.
FIRST_BACKOFF, LONGEST_BACKOFF = 0.2, 15.0
RECONNECT_GRACE = 10.0
METADATA_PAGE = 2500
OBJECTS_PER_INTERVAL = 1000
MOST_INTERVALS = 10
CATCH_UP_STEP = 0.5
CATCH_UP_STEPS = 60

_REPAIRS = Counter("kustos_audit_repairs_total", "Objects whose change a watch had missed.", ["kind"])
_log = structlog.get_logger()

# An object's JSON, or None once it is gone.
Listener = Callable[[Key, bytes | None], None]


@dataclass(frozen=True)
class Scope:
    resource: Resource
    namespace: str = ""
    selector: str = ""
    metadata_only: bool = False
    field_selector: str = ""


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_event = msgspec.json.Decoder(_Event).decode


class Watcher:
    def __init__(
        self, client: BaseClient, scope: Scope, *listeners: Listener, audit_interval: float, stretch: bool = True
    ) -> None:
        """Prepares the watch of one scope.

        With `stretch`, a large kind is audited less often, up to ten intervals apart.
        """
        self.scope = scope
        self.listeners = list(listeners)
        # Called after each list that has succeeded.
        self.on_listed: Callable[[], None] = lambda: None
        self.synced = asyncio.Event()
        # Set once the first list has succeeded or failed.
        self.attempted = asyncio.Event()
        self.failure: KubeError | None = None
        self._client = client
        self._audit_interval = audit_interval
        self._stretch = stretch
        self._versions: dict[Key, str] = {}
        self._position = ""
        self._touched: set[Key] | None = None
        self._verified_at = float("-inf")
        self._connected_until = float("-inf")
        self._invalidated = asyncio.Event()
        _REPAIRS.labels(scope.resource.kind)  # Prometheus sees no increase in a series that begins above zero.

    @property
    def trusted(self) -> bool:
        """Whether silence about an object may be taken to mean that it has not changed."""
        now = asyncio.get_running_loop().time()
        return now < self._connected_until and now - self._verified_at < 2 * self._audit_period + RECONNECT_GRACE

    @property
    def is_current(self) -> bool:
        """Whether it is trusted, and not even between two connections."""
        return self.trusted and self._connected_until == float("inf")

    @property
    def _audit_period(self) -> float:
        intervals = min(len(self._versions) / OBJECTS_PER_INTERVAL, MOST_INTERVALS) if self._stretch else 1
        return self._audit_interval * max(intervals, 1)

    def invalidate(self) -> None:
        """Distrusts all that the watch has told, and lists again. For when the server has gone back in time."""
        self._verified_at = float("-inf")
        self._invalidated.set()

    async def run(self) -> None:
        """Lists, watches and audits until it is cancelled."""
        failures = 0
        while True:
            self._invalidated.clear()
            try:
                await self._list()
            except KubeError as error:
                failures += 1
                self.attempted.set()
                await self._back_off(error, failures)
                continue
            failures = 0
            endings = self._watch(), self._audit_until_wrong(), self._invalidated.wait()
            tasks = [asyncio.create_task(each) for each in endings]
            try:
                finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finished.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _list(self) -> None:
        scope, turns = self.scope, shared_turns()
        absent = set(self._versions)
        pages = self._client.pages(
            scope.resource,
            scope.namespace,
            selector=scope.selector,
            field_selector=scope.field_selector,
            metadata_only=scope.metadata_only,
            size=METADATA_PAGE if scope.metadata_only else 500,
        )
        async for page in pages:
            for item in page.items or ():
                metadata = _decode_head(item).metadata
                key = Key(metadata.namespace, metadata.name)
                absent.discard(key)
                self._changed(key, metadata.resource_version, item)
                if turns.is_over(self):
                    await turns.next()
            self._position = page.metadata.resource_version
        for key in absent:
            self._removed(key)
        self._verified_at = asyncio.get_running_loop().time()
        self._connected_until = self._verified_at + RECONNECT_GRACE
        self.failure = None
        self.synced.set()
        self.attempted.set()
        self.on_listed()

    async def _watch(self) -> None:
        """Returns when only a new list can tell what happened."""
        loop, scope, turns, failures = asyncio.get_running_loop(), self.scope, shared_turns(), 0
        while True:
            opened_at = loop.time()
            try:
                async with self._client.watch(
                    scope.resource,
                    scope.namespace,
                    since=self._position,
                    seconds=random.randint(*WATCH_SECONDS),
                    silence=SILENCE,
                    selector=scope.selector,
                    field_selector=scope.field_selector,
                    metadata_only=scope.metadata_only,
                ) as lines:
                    self._connected_until, self.failure, failures = float("inf"), None, 0
                    try:
                        async for line in lines:
                            self._receive(line)
                            if turns.is_over(self):
                                await turns.next()
                    finally:
                        self._connected_until = loop.time() + RECONNECT_GRACE
            except KubeError as error:
                # 410: the position is too old. 504: it is ahead of the server, as after a restore.
                if isinstance(error, ApiError) and error.code in (404, 410, 504):
                    await asyncio.sleep(max(0.0, opened_at + 1 - loop.time()))
                    return
                if loop.time() - opened_at < SILENCE:
                    failures += 1
                    await self._back_off(error, failures)
            await asyncio.sleep(max(0.0, opened_at + 0.5 - loop.time()))

    def _receive(self, line: bytes) -> None:
        try:
            event = _decode_event(line)
            if event.type == "ERROR":
                raise ApiError(0, bytes(event.object))
            metadata = _decode_head(event.object).metadata
        except msgspec.DecodeError as error:
            raise KubeError(f"unreadable watch event: {error}") from error
        self._position = metadata.resource_version
        if event.type == "BOOKMARK":
            return
        key = Key(metadata.namespace, metadata.name)
        if self._touched is not None:
            self._touched.add(key)
        if event.type == "DELETED":
            self._removed(key)
        else:
            self._changed(key, metadata.resource_version, event.object)

    def _changed(self, key: Key, version: str, item: msgspec.Raw) -> None:
        if self._versions.get(key) != version:
            self._versions[key] = version
            self._tell(key, bytes(item))

    def _removed(self, key: Key) -> None:
        if self._versions.pop(key, None) is not None:
            self._tell(key, None)

    def _tell(self, key: Key, item: bytes | None) -> None:
        for listener in self.listeners:
            try:
                listener(key, item)
            except Exception:  # One unreadable object must not stop the news of all the others.
                _log.exception("failed to handle a watch event", kind=self.scope.resource.kind, object=str(key))

    async def _audit_until_wrong(self) -> None:
        while True:
            # Early enough for the repair to be done within the period.
            await asyncio.sleep(self._audit_period * random.uniform(0.8, 0.9))
            try:
                missed = await self._audit()
            except KubeError as error:
                _log.info("audit failed, will try again", kind=self.scope.resource.kind, error=str(error))
                continue
            if missed:
                kind = self.scope.resource.kind
                _REPAIRS.labels(kind).inc(len(missed))
                examples = [str(key) for key in sorted(missed)[:5]]
                _log.warning(
                    "audit found changes that the watch missed", kind=kind, count=len(missed), objects=examples
                )
                return
            self._verified_at = asyncio.get_running_loop().time()

    async def _audit(self) -> set[Key]:
        """Returns the objects on which the server and the watch disagree."""
        scope = self.scope
        self._touched = touched = set[Key]()
        try:
            suspects, absent, snapshot = set(), set(self._versions), 0
            async for page in self._client.pages(
                scope.resource,
                scope.namespace,
                selector=scope.selector,
                field_selector=scope.field_selector,
                metadata_only=True,
                size=METADATA_PAGE,
            ):
                snapshot = version_number(page.metadata.resource_version)
                for item in page.items or ():
                    metadata = _decode_head(item).metadata
                    key = Key(metadata.namespace, metadata.name)
                    absent.discard(key)
                    if self._versions.get(key) != metadata.resource_version:
                        suspects.add(key)
            suspects = (suspects | absent) - touched
            # A watch that is merely behind gets the time to catch up, while it keeps moving.
            for _ in range(CATCH_UP_STEPS):
                position = self._position
                if not suspects or version_number(position) >= snapshot > 0:
                    break
                await asyncio.sleep(CATCH_UP_STEP)
                suspects -= touched
                if self._position == position:
                    break
            return suspects
        finally:
            self._touched = None

    async def _back_off(self, error: KubeError, failures: int) -> None:
        if str(error) != str(self.failure):
            _log.info("cannot watch, will keep trying", kind=self.scope.resource.kind, error=str(error))
        self.failure = error
        persistent = isinstance(error, ApiError) and error.code in (403, 404, 405)
        longest = max(self._audit_interval, LONGEST_BACKOFF) if persistent else LONGEST_BACKOFF
        await asyncio.sleep(backoff(failures - 1, FIRST_BACKOFF, longest) * random.uniform(0.7, 1))
