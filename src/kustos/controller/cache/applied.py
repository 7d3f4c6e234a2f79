"""The metadata of the objects applied to one cluster, from one watch for each kind, selected by the owner label.

In the controller's own cluster the watches run as the controller. So they only tell a reconciliation to look again, and
it then reads as the tenant. In a remote cluster they run as the Kustomization's identity.

An open watch costs a socket, and a list for each audit. So only the largest kinds stay watched while nothing uses them.
Any other is listed again when a reconciliation is about to rely on it, which is no dearer than one audit.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import structlog

from kustos.api.clock import Clock
from kustos.api.meta import Json, Key
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.apply.fingerprint import fingerprint
from kustos.controller.background import Background
from kustos.kube.client import BaseClient
from kustos.kube.errors import KubeError, has_code
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

# Told an object's new resourceVersion, which is empty once it is gone.
Subscriber = Callable[[ObjectRef, str], None]

ALWAYS_WATCHED = 15
UNUSED_AFTER = 30.0
FIRST_LIST_PATIENCE = 10.0

_log = structlog.get_logger()


class ObservedVersion(NamedTuple):
    resource_version: str
    fingerprint: bytes


@dataclass
class _Kind:
    watcher: Watcher
    # None for a watch that is borrowed.
    task: asyncio.Task[None] | None
    used_at: float
    objects: dict[Key, ObservedVersion] = field(default_factory=dict)
    # What the first list should show. No event would tell of an object that is deleted before it.
    expected: set[ObjectRef] = field(default_factory=set)


class _Head(msgspec.Struct, gc=False):
    metadata: Json


_decode_head = msgspec.json.Decoder(_Head).decode


class AppliedCache:
    def __init__(self, client: BaseClient, tasks: Background, audit_interval: float, clock: Clock) -> None:
        # Told of each object that may have drifted. There is one for each name under which the cluster is known.
        self.drift_listeners: dict[str, Callable[[ObjectRef], None]] = {}
        self._client = client
        self._tasks = tasks
        self._audit_interval = audit_interval
        self._clock = clock
        self._kinds: dict[tuple[str, str], _Kind] = {}
        self._subscribers: dict[ObjectRef, list[Subscriber]] = {}
        self._pins: dict[Key, Collection[tuple[str, str]]] = {}

    @property
    def is_pinned(self) -> bool:
        return bool(self._pins)

    def follow(self, resource: Resource) -> Watcher:
        """Starts watching a kind, unless it is watched already."""
        if kind := self._kinds.get((resource.group, resource.kind)):
            kind.used_at = self._clock.monotonic()
            # After a 404 its version is no longer served, and `resource` has just been seen to work.
            if not (kind.task and (kind.task.done() or has_code(kind.watcher.failure, 404))):
                return kind.watcher
            kind.task.cancel()
        scope = Scope(resource, selector=OWNER_NAME, metadata_only=True)
        watcher = Watcher(self._client, scope, audit_interval=self._audit_interval)
        self.listen_to(watcher, self._tasks.spawn(_run(watcher)))
        return watcher

    def expect(self, resource: Resource, ref: ObjectRef) -> None:
        """Follows the kind of an object that exists. Should a pinned kind's first list lack it, that is a drift."""
        if not self.follow(resource).synced.is_set() and any(ref.group_kind in each for each in self._pins.values()):
            self._kinds[ref.group_kind].expected.add(ref)

    async def prepare(self, resources: Iterable[Resource]) -> None:
        """Watches the kinds, and waits a little for those that have not been listed yet."""
        if starting := [watcher for each in resources if not (watcher := self.follow(each)).attempted.is_set()]:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FIRST_LIST_PATIENCE):
                    for watcher in starting:
                        await watcher.attempted.wait()

    def listen_to(self, watcher: Watcher, task: asyncio.Task[None] | None = None) -> None:
        """Takes a kind's objects from a watch that has not started yet. With no task, someone else runs it."""
        resource = watcher.scope.resource
        kind = self._kinds[resource.group, resource.kind] = _Kind(watcher, task, self._clock.monotonic())
        watcher.listeners.append(functools.partial(self._heard, resource, kind))
        watcher.on_listed = functools.partial(self._listed, kind)

    def pin(self, owner: Key, kinds: Collection[tuple[str, str]]) -> None:
        """Keeps these kinds watched however long nothing uses them, in place of the owner's earlier ones."""
        self._pins.pop(owner, None)
        if kinds:
            self._pins[owner] = kinds

    def is_cut_off(self, owner: Key) -> bool:
        """Whether the watch of a kind that the owner has pinned fails, and for more than a lack of rights."""
        failures = (self._kinds[each].watcher.failure for each in self._pins.get(owner, ()) if each in self._kinds)
        return any(each and not has_code(each, 403) for each in failures)

    def hand_over(self, owner: Key, refs: Iterable[ObjectRef], successor: "AppliedCache") -> None:
        """Moves the owner's pins to another cache, which starts to watch these objects."""
        successor.pin(owner, self._pins.pop(owner, ()))
        for ref in refs:
            if kind := self._kinds.get(ref.group_kind):
                successor.expect(kind.watcher.scope.resource, ref)

    def close_unused(self) -> None:
        """Ends the watches that nothing has used of late, but for those of the largest kinds."""
        by_size = sorted(self._kinds, key=lambda each: -len(self._kinds[each].objects))
        kept = {each for each in by_size[:ALWAYS_WATCHED] if self._kinds[each].objects}
        kept.update(*self._pins.values(), (ref.group_kind for ref in self._subscribers))
        before = self._clock.monotonic() - UNUSED_AFTER
        self._close([each for each, kind in self._kinds.items() if each not in kept and kind.used_at < before])

    def close(self) -> None:
        self._close(list(self._kinds))

    def invalidate(self) -> None:
        """Distrusts every watch until it has listed again."""
        for kind in self._kinds.values():
            kind.watcher.invalidate()

    def is_listed(self, ref: ObjectRef) -> bool:
        """Whether an object's kind is watched, and its first list is over."""
        kind = self._kinds.get(ref.group_kind)
        return kind is not None and kind.watcher.synced.is_set()

    def covers(self, ref: ObjectRef) -> bool:
        """Whether a change to an object with our labels should be heard."""
        kind = self._kinds.get(ref.group_kind)
        return kind is not None and kind.watcher.failure is None

    def observed(self, ref: ObjectRef) -> ObservedVersion | None:
        """Returns an object's version, if a synced and recently audited watch knows it, and is not failing."""
        kind = self._kinds.get(ref.group_kind)
        return kind.objects.get(ref.key) if kind and kind.watcher.trusted and kind.watcher.failure is None else None

    def subscribe(self, refs: Iterable[ObjectRef], subscriber: Subscriber) -> None:
        for ref in refs:
            self._subscribers.setdefault(ref, []).append(subscriber)

    def unsubscribe(self, refs: Iterable[ObjectRef], subscriber: Subscriber) -> None:
        for ref in refs:
            self._subscribers[ref].remove(subscriber)
            if not self._subscribers[ref]:
                del self._subscribers[ref]

    def _close(self, group_kinds: list[tuple[str, str]]) -> None:
        for group_kind in group_kinds:
            if task := self._kinds[group_kind].task:
                task.cancel()
                del self._kinds[group_kind]

    def _heard(self, resource: Resource, kind: _Kind, key: Key, body: bytes | None) -> None:
        before, now = kind.objects.get(key), None
        metadata = _decode_head(body).metadata if body else {}
        # A borrowed watch has no selector, and an object that loses the label must count as gone there too.
        if OWNER_NAME in (metadata.get("labels") or ()):
            now = kind.objects[key] = ObservedVersion(metadata["resourceVersion"], fingerprint(metadata))
        elif kind.objects.pop(key, None) is None:
            return
        ref = ObjectRef(*key, resource.group, resource.kind)
        for subscriber in self._subscribers.get(ref, ()):
            subscriber(ref, now.resource_version if now else "")
        if not (before and now and before.fingerprint == now.fingerprint):
            self._may_have_drifted(ref)

    def _listed(self, kind: _Kind) -> None:
        while kind.expected:
            if (ref := kind.expected.pop()).key not in kind.objects:
                self._may_have_drifted(ref)

    def _may_have_drifted(self, ref: ObjectRef) -> None:
        for listener in self.drift_listeners.values():
            listener(ref)


async def _run(watcher: Watcher) -> None:
    try:
        await watcher.run()
    except Exception as error:  # A remote server is a tenant's, and nothing that it answers may end the controller.
        _log.warning("cannot watch", kind=watcher.scope.resource.kind, error=type(error).__name__)
        watcher.invalidate()
        watcher.failure = KubeError("the watch has ended")
        watcher.attempted.set()
