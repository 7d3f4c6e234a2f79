"""A burst on the watches leaves the event loop to other work, and still gets through."""

import asyncio
import contextlib
import json
from collections import Counter

import msgspec

from kustos.kube.client import Page
from kustos.kube.resource import CONFIG_MAPS
from kustos.kube.turns import OBJECTS_PER_TURN
from kustos.kube.watcher import Scope, Watcher

BURST = 1000


class Bursting:
    """A client whose list and watch each have many objects ready, so that reading them never waits."""

    async def pages(self, *_, **__):
        items = [{"metadata": {"name": f"listed-{number}", "resourceVersion": "1"}} for number in range(BURST)]
        yield msgspec.json.decode(json.dumps({"metadata": {}, "items": items}), type=Page)

    @contextlib.asynccontextmanager
    async def watch(self, *_, **__):
        async def lines():
            for number in range(BURST):
                obj = {"metadata": {"name": f"added-{number}", "resourceVersion": "2"}}
                yield json.dumps({"type": "ADDED", "object": obj}).encode()
            await asyncio.Event().wait()

        yield lines()


async def heard_by_turn(watches):
    """Returns, for each watch, how many objects it handled in each turn of the event loop."""
    turn, heard = 0, [Counter() for _ in range(watches)]
    watchers = [
        Watcher(Bursting(), Scope(CONFIG_MAPS), lambda *_, own=own: own.update([turn]), audit_interval=60)
        for own in heard
    ]
    tasks = [asyncio.create_task(each.run()) for each in watchers]
    while any(each.total() < 2 * BURST for each in heard):
        await asyncio.sleep(0)
        turn += 1
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    return heard


async def test_one_watch_alone_gets_a_whole_turn():
    (heard,) = await heard_by_turn(1)
    assert max(heard.values()) == OBJECTS_PER_TURN


async def test_fifty_watches_take_only_a_few_times_as_long():
    assert max(sum(await heard_by_turn(50), Counter()).values()) <= 5 * OBJECTS_PER_TURN


async def test_a_busy_watch_does_not_starve_another():
    first, second = await heard_by_turn(2)
    assert second[min(first)] == OBJECTS_PER_TURN // 2
