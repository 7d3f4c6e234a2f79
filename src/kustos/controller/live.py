"""Change signals for applied objects: one metadata watch for each kind, selected by the owner label.

It is read as the controller, so nothing from it may reach a tenant but "look again".
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from kustos.api.meta import Key
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.apply.fingerprint import fingerprint
from kustos.kube.client import Client
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

# Told an object's new resourceVersion, which is empty once it is gone.
Subscriber = Callable[[ObjectRef, str], None]
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Seen(NamedTuple):
    resource_version: str
    fingerprint: bytes


@dataclass
class _Kind:
    watcher: Watcher = field(init=False)
    task: asyncio.Task[None] = field(init=False)
    objects: dict[Key, Seen] = field(default_factory=dict)


class LiveIndex:
    def __init__(self, client: Client, spawn: Spawn, audit_interval: float) -> None:
        # Told of each object that may have drifted.
        self.on_drift: Callable[[ObjectRef], None] = lambda _: None
        self._client = client
        self._spawn = spawn
        self._audit_interval = audit_interval
        self._kinds: dict[tuple[str, str], _Kind] = {}
        self._subscribers: dict[ObjectRef, list[Subscriber]] = {}

    def follow(self, resource: Resource) -> None:
        kind = self._kinds.get((resource.group, resource.kind))
        if kind:
            failure = kind.watcher.failure
            if not (isinstance(failure, ApiError) and failure.code == 404):
                return
            kind.task.cancel()  # Its version was no longer served, and `resource` has just been seen to work.
        kind = self._kinds[resource.group, resource.kind] = _Kind()
        scope = Scope(resource, selector=OWNER_NAME, metadata_only=True)
        listener = functools.partial(self._heard, resource, kind)
        kind.watcher = Watcher(self._client, scope, listener, audit_interval=self._audit_interval)
        kind.task = self._spawn(kind.watcher.run())

    def retain(self, needed: Callable[[tuple[str, str]], bool]) -> None:
        for group_kind in [each for each in self._kinds if not needed(each)]:
            self._kinds.pop(group_kind).task.cancel()

    def covers(self, ref: ObjectRef) -> bool:
        """Whether a change to an object with our labels should be heard."""
        kind = self._kinds.get(ref.group_kind)
        return kind is not None and kind.watcher.failure is None

    def seen(self, ref: ObjectRef) -> Seen | None:
        """None unless a synced, recently audited watch knows the object."""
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
        ref, before, now = ObjectRef(*key, resource.group, resource.kind), kind.objects.get(key), None
        if body is None:
            del kind.objects[key]
        else:
            metadata = msgspec.json.decode(body)["metadata"]
            now = kind.objects[key] = Seen(metadata["resourceVersion"], fingerprint(metadata))
        for subscriber in self._subscribers.get(ref, ()):
            subscriber(ref, now.resource_version if now else "")
        if not (before and now and before.fingerprint == now.fingerprint):
            self.on_drift(ref)
