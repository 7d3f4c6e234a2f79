"""Tells a wait which objects to look at again: from the shared watches, or from watches of its own."""

import asyncio
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Self

import msgspec

from kustos.api.meta import Key, version_number
from kustos.api.refs import ObjectRef
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

# The wait's own slow poll does what an audit would.
_NO_AUDIT = 86_400.0


class ChangeFeed:
    def __init__(
        self, cluster: ClusterConnection, refs: Collection[ObjectRef], read_at: Callable[[ObjectRef], str]
    ) -> None:
        """Follows the changes of these objects.

        `read_at` returns the resourceVersion at which the wait last read an object.
        """
        self._cluster = cluster
        self._refs = refs
        self._read_at = read_at
        self._heard: dict[ObjectRef, str] = {}
        self._event = asyncio.Event()
        self._own: dict[tuple[Resource, str], tuple[Watcher, asyncio.Task[None]]] = {}

    async def __aenter__(self) -> Self:
        applied = self._cluster.applied
        applied.subscribe(self._refs, self._hear)
        for ref in self._refs:
            if observed := applied.observed(ref):
                self._hear(ref, observed.resource_version)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cluster.applied.unsubscribe(self._refs, self._hear)
        for _watcher, task in self._own.values():
            task.cancel()
        await asyncio.gather(*(task for _, task in self._own.values()), return_exceptions=True)

    def cover(self, pending: Mapping[ObjectRef, Resource | None], labelled: Collection[ObjectRef]) -> bool:
        """Watches, as the tenant, what no shared watch sees. True if a change to any of them will be heard."""
        applied, covered = self._cluster.applied, True
        for ref, resource in pending.items():
            if ref in labelled and applied.covers(ref):
                continue
            if resource is None:
                covered = False
                continue
            if (resource, ref.namespace) not in self._own:
                self._watch(resource, ref.namespace)
            covered &= self._own[resource, ref.namespace][0].trusted
        return covered

    async def next(self, timeout: float) -> list[ObjectRef]:
        """Returns the objects that have changed since they were read. Empty if none has within the time."""
        try:
            async with asyncio.timeout(timeout):
                while True:
                    await self._event.wait()
                    self._event.clear()
                    heard, self._heard = self._heard, {}
                    if changed := [ref for ref, version in heard.items() if self._is_newer(ref, version)]:
                        return changed
        except TimeoutError:
            return []

    def _is_newer(self, ref: ObjectRef, version: str) -> bool:
        read_at = self._read_at(ref)
        return version != read_at and not 0 < version_number(version) < version_number(read_at)

    def _hear(self, ref: ObjectRef, version: str) -> None:
        self._heard[ref] = version
        self._event.set()

    def _watch(self, resource: Resource, namespace: str) -> None:
        group_kind = resource.group, resource.kind
        by_name = {ref.name: ref for ref in self._refs if ref.group_kind == group_kind and ref.namespace == namespace}
        # A tenant's role may allow just the one name.
        only = f"metadata.name={next(iter(by_name))}" if len(by_name) == 1 else ""
        scope = Scope(resource, namespace, metadata_only=True, field_selector=only)
        listener = functools.partial(self._hear_own, by_name)
        watcher = Watcher(self._cluster.client, scope, listener, audit_interval=_NO_AUDIT)
        self._own[resource, namespace] = watcher, asyncio.create_task(watcher.run())

    def _hear_own(self, by_name: dict[str, ObjectRef], key: Key, body: bytes | None) -> None:
        if ref := by_name.get(key.name):
            self._hear(ref, msgspec.json.decode(body)["metadata"].get("resourceVersion", "") if body else "")
