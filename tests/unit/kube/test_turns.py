"""A burst on the watches leaves the event loop to other work, and still gets through."""

import asyncio
import contextlib
import json
from collections import Counter

import msgspec
import pytest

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


@pytest.mark.parametrize("watches", [1, 20])
async def test_the_watches_share_a_limit_for_each_turn_and_one_alone_gets_all_of_it(watches):
    turn, heard = 0, Counter()
    watchers = [
        Watcher(Bursting(), Scope(CONFIG_MAPS), lambda *_: heard.update([turn]), audit_interval=60)
        for _ in range(watches)
    ]
    tasks = [asyncio.create_task(each.run()) for each in watchers]
    while heard.total() < 2 * BURST * watches:
        await asyncio.sleep(0)
        turn += 1
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert OBJECTS_PER_TURN <= max(heard.values()) <= 2 * (OBJECTS_PER_TURN + watches)
