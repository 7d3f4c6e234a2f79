"""Watches of sources and workloads, each begun when something first needs its kind."""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec

from kustos.api.meta import Json, Key
from kustos.api.refs import ObjectRef
from kustos.diagnose.snapshot import selector_for
from kustos.kube.client import Cluster
from kustos.kube.errors import KubeError, NoSuchKind, has_code
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

AUDIT_INTERVAL = 60.0
RETRY_SECONDS = 15.0
ALL_NAMESPACES = ""

GroupKind = tuple[str, str]


class Feeds:
    """A kind is watched in all namespaces. For a user who may not do that, it is watched in each one that matters."""

    def __init__(self, cluster: Cluster, listener: Callable[[ObjectRef, Json | None], None]) -> None:
        self._cluster = cluster
        self._listener = listener
        self._wanted: dict[GroupKind, set[str]] = {}
        self._watchers: dict[tuple[GroupKind, str], Watcher] = {}
        self._failures: dict[GroupKind, KubeError] = {}
        self._news = asyncio.Event()

    def want(self, kind: GroupKind, namespace: str | None = None) -> None:
        if kind not in self._wanted:
            self._wanted[kind] = set()
            self._news.set()
        if namespace and namespace not in self._wanted[kind]:
            self._wanted[kind].add(namespace)
            self._news.set()

    def covers(self, ref: ObjectRef) -> bool:
        """Returns whether the listener would have heard of the object, if it existed."""
        watcher = self._watchers.get((ref.group_kind, ref.namespace)) or self._watchers.get((ref.group_kind, ""))
        return bool(watcher and watcher.synced.is_set() and not watcher.failure)

    @property
    def unwatched(self) -> list[str]:
        """The kinds that matter, but that cannot be watched."""
        failing = {kind for (kind, _), watcher in self._watchers.items() if watcher.failure} | self._failures.keys()
        return sorted(kind[1] for kind in failing if self._wanted[kind])

    async def run(self) -> None:
        """Watches until it is cancelled. If it is run again, it reports what has changed meanwhile."""
        async with asyncio.TaskGroup() as group:
            for watcher in self._watchers.values():
                group.create_task(watcher.run())
            while True:
                self._news.clear()
                for kind in list(self._wanted):
                    try:
                        await self._extend(kind, group)
                        self._failures.pop(kind, None)
                    except NoSuchKind:
                        self._failures.pop(kind, None)
                    except KubeError as error:
                        self._failures[kind] = error
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RETRY_SECONDS):
                        await self._news.wait()

    async def _extend(self, kind: GroupKind, group: asyncio.TaskGroup) -> None:
        watched = {namespace for each, namespace in self._watchers if each == kind}
        if ALL_NAMESPACES in watched:
            return
        resource = await self._cluster.discovery.find(*kind)
        everywhere = not watched and await self._may_list_everywhere(resource)
        for namespace in {ALL_NAMESPACES} if everywhere else self._wanted[kind] - watched:
            watcher = self._watchers[kind, namespace] = self._watcher(resource, namespace)
            group.create_task(watcher.run())

    async def _may_list_everywhere(self, resource: Resource) -> bool:
        try:
            await anext(self._cluster.client.pages(resource, metadata_only=True, size=1))
        except KubeError as error:
            if has_code(error, 403):
                return False
            raise
        return True

    def _watcher(self, resource: Resource, namespace: str) -> Watcher:
        kind, head = (resource.group, resource.kind), {"apiVersion": resource.api_version, "kind": resource.kind}

        def receive(key: Key, body: bytes | None) -> None:
            self._listener(ObjectRef(*key, *kind), msgspec.json.decode(body) | head if body else None)

        scope = Scope(resource, namespace, selector_for(kind))
        return Watcher(self._cluster.client, scope, receive, audit_interval=AUDIT_INTERVAL)
