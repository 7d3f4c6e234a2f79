"""The metadata of applied objects, from one watch for each kind, selected by the owner label.

The watches run as the controller. So they only tell a reconciliation to look again, and it then reads as the tenant.
"""

import asyncio
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from kustos.api.meta import Json, Key
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.apply.fingerprint import fingerprint
from kustos.controller.background import Background
from kustos.kube.client import Client
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

# Told an object's new resourceVersion, which is empty once it is gone.
Subscriber = Callable[[ObjectRef, str], None]


class ObservedVersion(NamedTuple):
    resource_version: str
    fingerprint: bytes


@dataclass
class _Kind:
    watcher: Watcher
    # None for a watch that is borrowed.
    task: asyncio.Task[None] | None
    objects: dict[Key, ObservedVersion] = field(default_factory=dict)


class _Head(msgspec.Struct, gc=False):
    metadata: Json


_decode_head = msgspec.json.Decoder(_Head).decode


class AppliedCache:
    def __init__(self, client: Client, tasks: Background, audit_interval: float) -> None:
        # Told of each object that may have drifted.
        self.drift_listeners: list[Callable[[ObjectRef], None]] = []
        self._client = client
        self._tasks = tasks
        self._audit_interval = audit_interval
        self._kinds: dict[tuple[str, str], _Kind] = {}
        self._subscribers: dict[ObjectRef, list[Subscriber]] = {}

    def follow(self, resource: Resource) -> None:
        """Starts watching a kind, unless it is watched already."""
        kind = self._kinds.get((resource.group, resource.kind))
        if kind:
            failure = kind.watcher.failure
            if not (kind.task and isinstance(failure, ApiError) and failure.code == 404):
                return
            kind.task.cancel()  # Its version was no longer served, and `resource` has just been seen to work.
        scope = Scope(resource, selector=OWNER_NAME, metadata_only=True)
        watcher = Watcher(self._client, scope, audit_interval=self._audit_interval)
        self.listen_to(watcher, self._tasks.spawn(watcher.run()))

    def listen_to(self, watcher: Watcher, task: asyncio.Task[None] | None = None) -> None:
        """Takes a kind's objects from a watch that has not started yet. With no task, someone else runs it."""
        resource = watcher.scope.resource
        kind = self._kinds[resource.group, resource.kind] = _Kind(watcher, task)
        watcher.listeners.append(functools.partial(self._heard, resource, kind))

    def retain(self, needed: Callable[[tuple[str, str]], bool]) -> None:
        for group_kind, kind in list(self._kinds.items()):
            if kind.task and not needed(group_kind):
                kind.task.cancel()
                del self._kinds[group_kind]

    def invalidate(self) -> None:
        """Distrusts every watch until it has listed again."""
        for kind in self._kinds.values():
            kind.watcher.invalidate()

    def covers(self, ref: ObjectRef) -> bool:
        """Whether a change to an object with our labels should be heard."""
        kind = self._kinds.get(ref.group_kind)
        return kind is not None and kind.watcher.failure is None

    def observed(self, ref: ObjectRef) -> ObservedVersion | None:
        """Returns an object's version, if a synced and recently audited watch knows it."""
        kind = self._kinds.get(ref.group_kind)
        return kind.objects.get(ref.key) if kind and kind.watcher.trusted else None

    def subscribe(self, refs: Iterable[ObjectRef], subscriber: Subscriber) -> None:
        for ref in refs:
            self._subscribers.setdefault(ref, []).append(subscriber)

    def unsubscribe(self, refs: Iterable[ObjectRef], subscriber: Subscriber) -> None:
        for ref in refs:
            self._subscribers[ref].remove(subscriber)
            if not self._subscribers[ref]:
                del self._subscribers[ref]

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
            for listener in self.drift_listeners:
                listener(ref)
