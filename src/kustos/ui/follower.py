"""Keeps one Kustomization's detail live, by watching whatever was read to make it."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator

import msgspec

from kustos.api.meta import Json, Key
from kustos.diagnose.access import Access
from kustos.diagnose.reader import ANY_NAME, Interest, Interests, Reader
from kustos.kube.errors import KubeError
from kustos.kube.watcher import SILENCE
from kustos.ui.detail import detail_of

# For what cannot be watched, and for verdicts that change with time alone.
POLL_SECONDS = 15.0
SHORTEST_PAUSE = 0.2
WATCH_SECONDS = 120
MOST_WATCHES = 40


class Follower:
    def __init__(self, access: Access, key: Key) -> None:
        self._access = access
        self._key = key
        self._stale = asyncio.Event()
        self._interests: Interests = defaultdict(set)
        self._watches: dict[Interest, asyncio.Task[None]] = {}

    async def details(self) -> AsyncGenerator[Json, None]:
        """Yields the detail now, and again whenever it differs."""
        loop, last = asyncio.get_running_loop(), None
        try:
            while True:
                self._stale.clear()
                began, reader = loop.time(), Reader(self._access)
                detail = await detail_of(reader, self._key)
                spent = loop.time() - began
                if detail != last:
                    yield (last := detail)
                self._watch(reader.interests)
                # A large Kustomization that never rests must not keep the API server busy.
                await asyncio.sleep(max(SHORTEST_PAUSE, 2 * spent))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._stale.wait()
        finally:
            for task in self._watches.values():
                task.cancel()

    def _watch(self, interests: Interests) -> None:
        # What was read for the first time may have changed before anything listened for it.
        if any(names - self._interests[interest] for interest, names in interests.items()):
            self._stale.set()
        self._interests = interests
        wanted = list(interests)[:MOST_WATCHES]
        for interest in self._watches.keys() - wanted:
            self._watches.pop(interest).cancel()
        for interest in wanted:
            if interest not in self._watches:
                self._watches[interest] = asyncio.create_task(self._keep_watching(interest))

    async def _keep_watching(self, interest: Interest) -> None:
        while True:
            try:
                await self._watch_once(interest)
                await asyncio.sleep(1)
            except (KubeError, msgspec.DecodeError):
                await asyncio.sleep(POLL_SECONDS)

    async def _watch_once(self, interest: Interest) -> None:
        cluster, resource, namespace, selector, fields = interest
        # A list of one finds the present, so that the watch does not begin with everything that exists.
        first_page = await anext(cluster.client.pages(resource, namespace, metadata_only=True, size=1))
        self._stale.set()
        async with cluster.client.watch(
            resource,
            namespace,
            since=first_page.metadata.resource_version,
            seconds=WATCH_SECONDS,
            silence=SILENCE,
            selector=selector,
            field_selector=fields,
            metadata_only=True,
        ) as lines:
            async for line in lines:
                name = msgspec.json.decode(line)["object"].get("metadata", {}).get("name")
                if name and not self._interests.get(interest, set()).isdisjoint((name, ANY_NAME)):
                    self._stale.set()
