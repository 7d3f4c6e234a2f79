"""Worker processes, shared so that no build can hold up the others.

Every job starts in the fast lane. One that runs long, or waits for the network, moves to the slow lane and frees
its place. If the slow lane is full, it keeps its place only while nobody wants it: then a waiting job is abandoned
until its answer is there, and a running one is killed and queued for the slow lane.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from prometheus_client import Gauge

from kustos.api.errors import BuildFailed
from kustos.render.capacity import Capacity
from kustos.render.messages import Abandon, Answer, Done, Job, Question
from kustos.render.process import Worker, WorkerDied, out_of_memory

_TICK = 0.05
_IDLE_SECONDS = 60.0
_BLOATED_BYTES = 160 << 20  # Python seldom gives memory back, so a worker that holds this much is replaced.

_WORKERS = Gauge("kustos_render_workers", "Render worker processes, busy or idle.")

Answers = Callable[[Question], asyncio.Task[Answer]]


class _Lane:
    def __init__(self, places: int) -> None:
        self._places = asyncio.Semaphore(places)
        self.waiting = 0

    @property
    def full(self) -> bool:
        return self._places.locked()

    async def enter(self) -> None:
        self.waiting += 1
        try:
            await self._places.acquire()
        finally:
            self.waiting -= 1

    def leave(self) -> None:
        self._places.release()


@dataclass(slots=True)
class _Turn:
    lane: _Lane
    worked: float = 0.0
    awaited: asyncio.Task[Answer] | None = None  # what an abandoned job was waiting for


class _Displaced(Exception):
    pass


class Pool:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._fast, self._slow = _Lane(capacity.workers), _Lane(capacity.slow_workers)
        self._idle: dict[Worker, float] = {}  # since when, the latest last
        self._busy: set[Worker] = set()
        self._reaping: set[asyncio.Task[None]] = set()
        self._sweep: asyncio.TimerHandle | None = None

    async def warm(self) -> None:
        """Starts a worker now, so that the first job does not wait for Python."""
        if not self._idle and not self._busy:
            self._release(await self._take())

    async def run(self, job: Job, answers: Answers) -> Done:
        """Runs a job in a worker. Cancelling this kills the build."""
        lane, retried = self._fast, False
        while True:
            turn = _Turn(lane)
            await lane.enter()
            try:
                done = await self._attempt(job, answers, turn)
            except _Displaced:
                lane = self._slow
                continue
            except WorkerDied:
                # It may have died while idle, or have been chosen by the kernel for another's greed.
                if retried:
                    raise
                retried = True
                continue
            finally:
                turn.lane.leave()
            if turn.awaited is None:
                return done
            await asyncio.wait([turn.awaited])

    async def close(self) -> None:
        """Ends the workers. Call it once no job is running."""
        if self._sweep:
            self._sweep.cancel()
        for worker in list(self._idle):
            self._dismiss(worker)
        await asyncio.gather(*self._reaping)

    async def _attempt(self, job: Job, answers: Answers, turn: _Turn) -> Done:
        worker = await self._take()
        try:
            if not worker.ready:
                if problem := (await worker.receive()).problem:
                    raise BuildFailed(f"a build process cannot be started: {problem}")
                worker.ready = True
            worker.send(job)
            while not isinstance(message := await self._listen(worker, turn), Done):
                worker.send(await self._answer(answers(message), turn))
        except BaseException:
            self._dismiss(worker)
            raise
        self._release(worker)
        return message

    async def _listen(self, worker: Worker, turn: _Turn) -> Any:
        message = asyncio.create_task(worker.receive())
        try:
            while not (await asyncio.wait([message], timeout=_TICK))[0]:
                turn.worked += _TICK
                self._check_memory(worker)
                slow = turn.worked > self._capacity.slow_after
                if slow and not await self._move_aside(turn) and self._fast.waiting:
                    raise _Displaced
            return message.result()
        finally:
            if not message.cancel():
                message.exception()
            # The stream takes one reader at a time, and reaping reads it too.
            if not message.done():
                await asyncio.wait([message])

    async def _answer(self, answer: asyncio.Task[Answer], turn: _Turn) -> Answer | Abandon:
        while not answer.done() and not (await asyncio.wait([answer], timeout=_TICK))[0]:
            await self._move_aside(turn)
            if turn.lane.waiting:
                turn.awaited = answer
                return Abandon()
        return answer.result()

    async def _move_aside(self, turn: _Turn) -> bool:
        if turn.lane is self._fast and not self._slow.full:
            await self._slow.enter()
            turn.lane = self._slow
            self._fast.leave()
        return turn.lane is self._slow

    def _check_memory(self, worker: Worker) -> None:
        """Ends a build that has reached its cap, or the largest when the workers together take too much memory.

        At its cap, Python can spin for ever, since passing a MemoryError on needs memory too. And several workers near
        their caps would get the whole container killed.
        """
        if worker.is_at_its_cap():
            raise out_of_memory(self._capacity.worker_bytes)
        if len(self._busy) > 1:
            sizes = {each: each.resident_bytes() for each in self._busy}
            if sum(sizes.values()) > self._capacity.worker_bytes * 1.25 and max(sizes, key=sizes.__getitem__) is worker:
                raise out_of_memory(self._capacity.worker_bytes)

    async def _take(self) -> Worker:
        if self._idle:
            worker = self._idle.popitem()[0]
        else:
            worker = await Worker.start(self._capacity.worker_bytes)
            _WORKERS.inc()
        self._busy.add(worker)
        return worker

    def _release(self, worker: Worker) -> None:
        if worker.resident_bytes() > _BLOATED_BYTES:
            self._dismiss(worker)
            return
        self._busy.discard(worker)
        self._idle[worker] = time.monotonic()
        self._plan_sweep()

    def _plan_sweep(self) -> None:
        if self._sweep is None and len(self._idle) > 1:
            self._sweep = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._dismiss_idle)

    def _dismiss_idle(self) -> None:
        """Ends the idle workers but one, which stays for the next commit."""
        for worker, since in list(self._idle.items())[:-1]:
            if time.monotonic() - since >= _IDLE_SECONDS:
                self._dismiss(worker)
        self._sweep = None
        self._plan_sweep()

    def _dismiss(self, worker: Worker) -> None:
        self._busy.discard(worker)
        self._idle.pop(worker, None)
        _WORKERS.dec()
        worker.kill()
        reaping = asyncio.create_task(worker.reap())
        self._reaping.add(reaping)
        reaping.add_done_callback(self._reaping.discard)
