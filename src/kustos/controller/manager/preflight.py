"""Compares some Kustomizations once each."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence

from kustos.api.meta import Key
from kustos.artifacts.download import Downloader
from kustos.controller.cache.state import ObjectState
from kustos.controller.comparison.findings import Category, Comparison, Finding, TryAgain
from kustos.controller.manager.bystander import Bystander
from kustos.controller.settings import Settings
from kustos.kube.config import ClusterConfig
from kustos.render.capacity import Capacity
from kustos.scheduler import NO_REQUEUE, Priority, Requeue, WorkItem

ATTEMPTS = 8


class Preflight:
    def __init__(
        self,
        settings: Settings,
        config: ClusterConfig,
        on_result: Callable[[Comparison], None],
        *,
        in_cluster: bool,
        downloader: Downloader | None = None,
        capacity: Capacity | None = None,
    ) -> None:
        self._bystander = Bystander(settings, config, self._compare, downloader=downloader, capacity=capacity)
        self._on_result = on_result
        self._in_cluster = in_cluster
        self._at_once = settings.concurrent
        self._queue: deque[Key] = deque()
        self._states: dict[Key, ObjectState] = {}
        self._attempts: Counter[Key] = Counter()
        self._open = 0
        self._done = asyncio.Event()

    async def run(self, keys: Sequence[Key]) -> None:
        """Calls `on_result` once for each key. Raises KubeError if the Kustomizations cannot be listed."""
        self._queue.extend(keys)
        watcher = self._bystander.watcher

        async def finished() -> None:
            await watcher.attempted.wait()
            if watcher.failure and not watcher.synced.is_set():
                raise watcher.failure
            await self._done.wait()

        tasks = [asyncio.create_task(self._bystander.run(self._admit)), asyncio.create_task(finished())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _admit(self) -> None:
        """Starts no more than a few at once, so that no render's timeout is used up by the wait for a worker."""
        while self._queue and self._open < self._at_once:
            self._open += 1
            self._bystander.scheduler.trigger(self._queue.popleft(), Priority.CHANGE)
        if not self._open:
            self._done.set()

    async def _compare(self, work: WorkItem) -> Requeue:
        key, bystander = work.key, self._bystander
        if (ks := bystander.kustomizations.get(key)) is None:
            return self._finish(Comparison(key, findings=[Finding(Category.NOTE, "it has been deleted meanwhile")]))
        if ks.spec.kube_config and ks.spec.kube_config.config_map_ref and not (self._in_cluster or ks.spec.suspend):
            # Standing in with the user's cloud identity would send its token to an address that a tenant chose.
            message = "its cluster is reached with the controller's cloud identity; run preflight as a Job"
            return self._finish(Comparison(key, findings=[Finding(Category.UNCHECKED, message)]))
        result = await bystander.compare(ks, work, self._states.setdefault(key, bystander.new_state(ks)))
        if isinstance(result, TryAgain):
            self._attempts[key] += bool(result.cause)
            if self._attempts[key] < ATTEMPTS:
                return Requeue(result.delay, Priority.CHANGE)
            result = Comparison(key, findings=[Finding(Category.UNCHECKED, result.cause)])
        return self._finish(result)

    def _finish(self, result: Comparison) -> Requeue:
        self._bystander.scheduler.remove(result.key)
        self._states.pop(result.key, None)
        self._on_result(result)
        self._open -= 1
        self._admit()
        return NO_REQUEUE
