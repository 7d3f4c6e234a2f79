"""Tells a wait which objects to look at again: from the shared watches, or from watches of its own."""

import asyncio
import functools
from collections.abc import Collection, Mapping
from typing import Self

import msgspec

from kustos.api.meta import Key, version_number
from kustos.api.refs import ObjectRef
from kustos.controller.targets import Target
from kustos.kube.resource import Resource
from kustos.kube.watcher import Scope, Watcher

# The wait's own slow poll does what an audit would.
_NO_AUDIT = 86_400.0


class Signals:
    def __init__(self, target: Target, refs: Collection[ObjectRef], read_at: Mapping[ObjectRef, str]) -> None:
        """`read_at` has the resourceVersion of each object as the wait last read it."""
        self._target = target
        self._refs = refs
        self._read_at = read_at
        self._heard: dict[ObjectRef, str] = {}
        self._event = asyncio.Event()
        self._own: dict[tuple[Resource, str], tuple[Watcher, asyncio.Task[None]]] = {}

    async def __aenter__(self) -> Self:
        if live := self._target.live:
            live.subscribe(self._refs, self._hear)
            for ref in self._refs:
                if seen := live.seen(ref):
                    self._hear(ref, seen.resource_version)
        return self

    async def __aexit__(self, *_: object) -> None:
        if live := self._target.live:
            live.unsubscribe(self._refs, self._hear)
        for _watcher, task in self._own.values():
            task.cancel()
        await asyncio.gather(*(task for _, task in self._own.values()), return_exceptions=True)

    def cover(self, pending: Mapping[ObjectRef, Resource | None], labelled: Collection[ObjectRef]) -> bool:
        """Watches, as the tenant, what no shared watch sees. True if a change to any of them will be heard."""
        live, covered = self._target.live, True
        for ref, resource in pending.items():
            if live and ref in labelled and live.covers(ref):
                continue
            if resource is None:
                covered = False
                continue
            if (resource, ref.namespace) not in self._own:
                self._watch(resource, ref.namespace)
            covered &= self._own[resource, ref.namespace][0].trusted
        return covered

    async def next(self, timeout: float) -> list[ObjectRef]:
        """The objects that have changed since they were read. Empty if none has within the time."""
        try:
            async with asyncio.timeout(timeout):
                while True:
                    await self._event.wait()
                    self._event.clear()
                    heard, self._heard = self._heard, {}
                    if changed := [ref for ref, version in heard.items() if self._is_news(ref, version)]:
                        return changed
        except TimeoutError:
            return []

    def _is_news(self, ref: ObjectRef, version: str) -> bool:
        read_at = self._read_at.get(ref, "")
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
        watcher = Watcher(self._target.client, scope, listener, audit_interval=_NO_AUDIT)
        self._own[resource, namespace] = watcher, asyncio.create_task(watcher.run())

    def _hear_own(self, by_name: dict[str, ObjectRef], key: Key, body: bytes | None) -> None:
        if ref := by_name.get(key.name):
            self._hear(ref, msgspec.json.decode(body)["metadata"].get("resourceVersion", "") if body else "")
