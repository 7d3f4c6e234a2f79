"""Runs what the schedule says, on a fixed number of workers.

`--concurrent` is meant to bound work, not waiting. Upstream's worker sits through a health check or a stalled download,
so a few unhealthy Kustomizations can block all the others. Here a worker is only a permit. A reconciliation that is
about to wait calls `release_worker`, which hands its permit to the next in the queue while the reconciliation itself
stays alive, and it gets a permit back, ahead of the queue, before it goes on. Most such waits are short, so the permit
can be kept for a moment first (`after`), which keeps the number of reconciliations under way close to the limit.
"""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable

import structlog

from kustos.api.meta import Key
from kustos.scheduler.schedule import Priority, Requeue, Schedule, State, Taken

TICK = 5.0
STUCK_AFTER = 600.0
CRASH_RETRY = Requeue(30.0)
# Each request of an urgent reconciliation waits at the API server behind those of the other workers. So while one is
# under way, routine work starts only on this many workers, unless it has been in the queue for `HEAD_START`.
WORKERS_BESIDE_URGENT = 4
HEAD_START = 1.0

_log = structlog.get_logger()


class Interrupted(Exception):
    """Ends a wait that has been cut short. Its text is the cause, which is empty at shutdown."""


class WorkItem:
    """Lets one reconciliation give up its worker, and hear that it is outdated."""

    def __init__(self, scheduler: "Scheduler", taken: Taken) -> None:
        self.key, self.priority, self.waited, self.cause = taken
        # The causes for which a long wait should give way to a new reconciliation.
        self.interruptions: list[str] = []
        self._on_interrupt: Callable[[], None] | None = None
        self._scheduler = scheduler
        self._holding = True
        self._absences = 0

    def interrupt(self, cause: str) -> None:
        if cause not in self.interruptions:
            self.interruptions.append(cause)
        if self._on_interrupt:
            self._on_interrupt()

    def absorb(self, cause: str) -> None:
        """Declares that the input named by `cause` has just been read."""
        self._scheduler.schedule.absorb(self.key, cause)
        if cause in self.interruptions:
            self.interruptions.remove(cause)

    @contextlib.asynccontextmanager
    async def release_worker(self, *, after: float = 0.0, peer: Hashable = None) -> AsyncIterator[None]:
        """Gives up the worker if the block takes longer than `after`, and takes one again at its end.

        While one reconciliation waits for a slow `peer`, others that call the same peer give up theirs at once.
        """
        slow_peers, away, overran = self._scheduler.slow_peers, False, False

        def leave(overrun: bool) -> None:
            nonlocal away, overran
            away, overran = True, overrun
            if overrun:
                slow_peers[peer] += 1
            self._absences += 1
            self.release()

        timer = None
        if after <= 0 or (peer is not None and slow_peers[peer]):
            leave(False)
        else:
            timer = asyncio.get_running_loop().call_later(after, leave, True)
        try:
            yield
        finally:
            if timer:
                timer.cancel()
            if overran:
                slow_peers[peer] -= 1
                if not slow_peers[peer]:
                    del slow_peers[peer]
            self._absences -= away
            task = asyncio.current_task()
            if not (self._holding or self._absences or (task and task.cancelling())):
                await self._scheduler.resume(self)
                self._holding = True
                if self._absences:  # An enclosing block has given up the worker meanwhile.
                    self.release()

    @contextlib.asynccontextmanager
    async def interruptible(self, *, grace: float = 0.0) -> AsyncIterator[None]:
        """Ends the block with Interrupted, `grace` seconds after a new reconciliation has become due."""
        loop = asyncio.get_running_loop()

        def expire() -> None:
            if scope.when() is None:
                scope.reschedule(loop.time() + grace)

        try:
            async with asyncio.timeout(grace if self.interruptions else None) as scope:
                self._on_interrupt = expire
                yield
        except TimeoutError:
            if scope.expired():
                raise Interrupted(next(iter(self.interruptions), "")) from None
            raise
        finally:
            self._on_interrupt = None

    def release(self) -> None:
        if self._holding:
            self._holding = False
            self._scheduler.free_worker(self)


class Scheduler:
    def __init__(
        self,
        work: Callable[[WorkItem], Awaitable[Requeue]],
        *,
        workers: int,
        on_queued: Callable[[], None] = lambda: None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.schedule = Schedule(self._loop.time, on_queued)
        self.slow_peers: Counter[Hashable] = Counter()
        self.busy_workers = 0
        self._work = work
        self._workers = workers
        self._running: dict[Key, tuple[WorkItem, asyncio.Task[None]]] = {}
        # Those that are urgent, until they first give up their worker.
        self._urgent: set[WorkItem] = set()
        self._resuming: deque[asyncio.Future[None]] = deque()
        self._wake = asyncio.Event()
        self._draining = False
        self._progressed_at = self._loop.time()

    @property
    def healthy(self) -> bool:
        """Whether work is moving.

        False once it has waited for long with no worker changing hands, or the loop has stopped.
        """
        return self._loop.time() - self._progressed_at < STUCK_AFTER

    def is_due(self, key: Key) -> bool:
        return self.schedule.state(key) in (State.QUEUED, State.RUNNING)

    def trigger(self, key: Key, priority: Priority, cause: str = "", *, interrupt: bool = False) -> None:
        self.schedule.trigger(key, priority, cause)
        if interrupt and key in self._running:
            self._running[key][0].interrupt(cause)
        self._wake.set()

    def remove(self, key: Key) -> None:
        self.schedule.remove(key)
        if key in self._running:
            self._running[key][0].interrupt("")

    async def run(self) -> None:
        """Starts reconciliations until it is cancelled, which cancels them too."""
        try:
            while True:
                self._wake.clear()
                next_timer = self.schedule.fire_timers()
                self._start_workers()
                if self.busy_workers < self._workers and not self._draining:
                    next_timer = min(next_timer, self.schedule.longest_queued_at() + HEAD_START)
                tick = self._loop.call_at(min(next_timer, self._loop.time() + TICK), self._wake.set)
                try:
                    await self._wake.wait()
                finally:
                    tick.cancel()
        finally:
            tasks = [task for _, task in self._running.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def drain(self, timeout: float) -> None:
        """Starts nothing more, ends the long waits, and lets applies finish."""
        self._draining = True
        for item, _ in self._running.values():
            item.interrupt("")
        if self._running:
            await asyncio.wait([task for _, task in self._running.values()], timeout=timeout)

    def free_worker(self, item: WorkItem) -> None:
        self._urgent.discard(item)
        self.busy_workers -= 1
        self._wake.set()

    async def resume(self, item: WorkItem) -> None:
        granted = self._loop.create_future()
        (self._resuming.appendleft if item.priority is Priority.REQUEST else self._resuming.append)(granted)
        self._wake.set()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.free_worker(item)
            raise

    def _start_workers(self) -> None:
        """Hands out the free workers: to people's requests first, then to those back from a wait, then to the queue."""
        while self.busy_workers < self._workers:
            self._progressed_at = self._loop.time()
            if self._resuming and (self._draining or not self.schedule.depth(Priority.REQUEST)):
                granted = self._resuming.popleft()
                if granted.cancelled():
                    continue
                granted.set_result(None)
            elif not self._draining and (taken := self.schedule.take(routine_after=self._head_start())):
                item = WorkItem(self, taken)
                if item.priority.is_urgent:
                    self._urgent.add(item)
                self._running[item.key] = item, asyncio.create_task(self._perform(item))
            else:
                return
            self.busy_workers += 1
        if not self._resuming and not self.schedule.depth():
            self._progressed_at = self._loop.time()

    def _head_start(self) -> float:
        return HEAD_START if self._urgent and self.busy_workers >= WORKERS_BESIDE_URGENT else 0

    async def _perform(self, item: WorkItem) -> None:
        following = CRASH_RETRY
        try:
            following = await self._work(item)
        except Exception:
            _log.exception("a reconciliation crashed", name=item.key.name, namespace=item.key.namespace)
        finally:
            del self._running[item.key]
            self.schedule.finish(item.key, following)
            item.release()
            self._wake.set()
