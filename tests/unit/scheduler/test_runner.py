"""On virtual time."""

import asyncio

import pytest

from kustos.api.meta import Key
from kustos.scheduler import NO_REQUEUE, Interrupted, Priority, Scheduler
from kustos.scheduler.runner import CRASH_RETRY, HEAD_START, STUCK_AFTER
from tests.support.virtual_time import run_virtually


def play(work, names, seconds, then=None):
    """Runs `work` for each name in one worker. Returns the scheduler's health at the end, and when each run began."""

    async def main():
        began, loop = [], asyncio.get_running_loop()

        async def noted(item):
            began.append((item.key.name, round(loop.time(), 1)))
            await work(item)
            return NO_REQUEUE

        scheduler = Scheduler(noted, workers=1)
        task = asyncio.create_task(scheduler.run())
        for name in names:
            scheduler.trigger(Key("", name), Priority.CHANGE)
        if then:
            await then(scheduler)
        await asyncio.sleep(seconds)
        healthy = scheduler.healthy
        task.cancel()
        await asyncio.wait([task])
        assert scheduler.busy_workers == 0
        return healthy, began

    return run_virtually(main())


def test_work_holds_its_slot():
    assert play(lambda item: asyncio.sleep(10), "ab", 30) == (True, [("a", 0), ("b", 10)])


def test_a_wait_gives_its_slot_up():
    async def work(item):
        async with item.release_worker():
            await asyncio.sleep(10)

    assert play(work, "ab", 30) == (True, [("a", 0), ("b", 0)])


def test_one_slow_peer_costs_its_patience_only_once():
    async def work(item):
        async with item.release_worker(after=2, peer="slow server"):
            await asyncio.sleep(60)

    assert play(work, "abc", 100)[1] == [("a", 0), ("b", 2), ("c", 2)]


def test_an_inner_wait_does_not_take_back_a_slot_that_an_outer_one_gave_up():
    async def work(item):
        async with item.release_worker(after=1):
            async with item.release_worker():
                await asyncio.sleep(2)
            await asyncio.sleep(60)

    async def then(scheduler):
        await asyncio.sleep(5)
        scheduler.trigger(Key("", "b"), Priority.CHANGE)

    assert play(work, "a", 100, then)[1] == [("a", 0), ("b", 5)]


def test_an_interruption_ends_a_wait_after_its_grace_and_names_its_cause():
    causes = []

    async def work(item):
        try:
            async with item.interruptible(grace=3):
                await asyncio.sleep(60)
        except Interrupted as cause:
            causes.append(str(cause))

    async def then(scheduler):
        await asyncio.sleep(5)
        scheduler.trigger(Key("", "a"), Priority.CHANGE, "a new revision", interrupt=True)

    assert play(work, "a", 100, then)[1] == [("a", 0), ("a", 8)]
    assert causes == ["a new revision"]


def test_a_run_that_crashes_is_tried_again():
    async def work(item):
        raise RuntimeError("a bug")

    assert play(work, "a", CRASH_RETRY.delay + 1)[1] == [("a", 0), ("a", CRASH_RETRY.delay)]


def test_it_is_unhealthy_only_when_queued_work_cannot_start():
    def hang(item):
        return asyncio.Event().wait()

    assert play(hang, "a", STUCK_AFTER * 2)[0]
    assert not play(hang, "ab", STUCK_AFTER * 2)[0]


def starts_beside(priority, work):
    """Returns when each of ten long routine runs began, which were queued just after one of `priority`."""

    async def main():
        began, loop = [], asyncio.get_running_loop()

        async def run(item):
            if item.key.name == "first":
                await work(item)
            else:
                began.append(round(loop.time(), 1))
                await asyncio.sleep(30)
            return NO_REQUEUE

        scheduler = Scheduler(run, workers=20)
        task = asyncio.create_task(scheduler.run())
        scheduler.trigger(Key("", "first"), priority)
        for number in range(10):
            scheduler.trigger(Key("", str(number)), Priority.REVISION)
        await asyncio.sleep(20)
        task.cancel()
        await asyncio.wait([task])
        return began

    return run_virtually(main())


async def works_briefly(item):
    await asyncio.sleep(0.3)


async def works_for_long(item):
    await asyncio.sleep(60)


async def works_and_then_waits(item):
    async with item.release_worker(after=0.2):
        await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("priority", "work", "others_begin"),
    [
        (Priority.CHANGE, works_briefly, 0.3),
        (Priority.REQUEST, works_briefly, 0.3),
        (Priority.CHANGE, works_and_then_waits, 0.2),
        (Priority.CHANGE, works_for_long, HEAD_START),
        (Priority.REVISION, works_for_long, 0),
    ],
)
def test_routine_work_gives_urgent_work_a_short_head_start(priority, work, others_begin):
    assert starts_beside(priority, work) == [0] * 3 + [others_begin] * 7


def test_urgent_work_takes_every_worker():
    async def main():
        scheduler = Scheduler(works_for_long, workers=20)
        task = asyncio.create_task(scheduler.run())
        for number in range(30):
            scheduler.trigger(Key("", str(number)), Priority.CHANGE)
        await asyncio.sleep(0.1)
        busy = scheduler.busy_workers
        task.cancel()
        await asyncio.wait([task])
        return busy

    assert run_virtually(main()) == 20
