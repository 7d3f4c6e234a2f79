"""Which kinds stay watched while the controller is idle."""

import asyncio
import contextlib

import msgspec

from kustos.api.meta import Key
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.controller.background import Background
from kustos.controller.cache.applied import ALWAYS_WATCHED, UNUSED_AFTER, AppliedCache
from kustos.kube.client import Page
from kustos.kube.resource import Resource
from tests.support.virtual_time import VirtualClock, run_virtually

# The kind with the number N has N + 1 objects.
KINDS = [Resource("example.com", "v1", f"Kind{number}", str(number)) for number in range(40)]


class Server:
    def __init__(self, item=None):
        self.lists = self.watches = 0
        self._item = item

    async def pages(self, resource, *_, **__):
        self.lists += 1
        items = [
            self._item or {"metadata": {"name": str(number), "resourceVersion": "1", "labels": {OWNER_NAME: "app"}}}
            for number in range(int(resource.plural) + 1)
        ]
        yield msgspec.json.decode(msgspec.json.encode({"metadata": {}, "items": items}), type=Page)

    @contextlib.asynccontextmanager
    async def watch(self, *_, **__):
        async def silence():
            yield await asyncio.Event().wait()

        self.watches += 1
        try:
            yield silence()
        finally:
            self.watches -= 1


def first_of(resource):
    return ObjectRef("", "0", resource.group, resource.kind)


def with_cache(server, scenario):
    async def run():
        tasks = Background()
        async with tasks.group:
            cache = AppliedCache(server, tasks, 60, VirtualClock())
            await scenario(cache)
            cache.close()

    run_virtually(run())


def test_only_the_largest_and_the_pinned_kinds_stay_watched_and_the_others_are_listed_on_demand():
    server = Server()

    async def scenario(cache):
        await cache.prepare(KINDS)
        cache.pin(Key("ns", "app"), [first_of(KINDS[0]).group_kind])
        await asyncio.sleep(UNUSED_AFTER + 1)
        cache.close_unused()
        await asyncio.sleep(1)
        assert server.watches == ALWAYS_WATCHED + 1
        assert [each for each in KINDS if cache.observed(first_of(each))] == [KINDS[0], *KINDS[-ALWAYS_WATCHED:]]
        await cache.prepare([KINDS[1], KINDS[-1]])
        assert (cache.observed(first_of(KINDS[1])).resource_version, server.lists) == ("1", len(KINDS) + 1)

    with_cache(server, scenario)


def test_a_server_that_answers_nonsense_costs_only_its_own_watch():
    async def scenario(cache):
        await cache.prepare(KINDS[:1])
        assert (cache.observed(first_of(KINDS[0])), cache.covers(first_of(KINDS[0]))) == (None, False)

    with_cache(Server(item={"metadata": 7}), scenario)
