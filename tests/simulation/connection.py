"""The way from one controller process to the API model, with its delays and losses."""

import asyncio
import contextlib
from dataclasses import dataclass

from kustos.kube.config import ClusterConfig
from kustos.kube.errors import Unreachable
from kustos.kube.transport import Response
from tests.simulation.api_model import encode, refusal, route, selects


@dataclass
class Faults:
    """Probabilities."""

    lose_event: float = 0.0
    freeze_watch: float = 0.0
    refuse: float = 0.0
    lose_reply: float = 0.0
    delay: float = 0.0


class Connection:
    """Stands in for a Transport. Once `cut` is set, nothing reaches the server, as if the process had been killed."""

    host = "model"

    def __init__(self, world, api=None, config=None):
        """With an `api`, it leads from the running process to that second cluster."""
        self.cut = world.connection.cut if api else asyncio.Event()
        self.config = config or ClusterConfig("http://model")
        self._world, self._api, self._random = world, api or world.api, world.random

    async def close(self):
        """It holds nothing open."""

    async def send(self, request):
        await self._travel()
        if self.cut.is_set():
            raise Unreachable("the process has ended")
        if self._chance("refuse"):
            raise refusal(*self._random.choice([(409, "Conflict"), (429, "TooManyRequests"), (500, ""), (503, "")]))
        version = len(self._api.log)
        reply = encode(self._api.answer(request))
        if len(self._api.log) > version:
            self._world.count_write()
        if request.method != "GET":
            await self._travel()
        if self._chance("lose_reply"):
            raise Unreachable("the reply was lost")
        return Response(200, reply, "")

    @contextlib.asynccontextmanager
    async def stream(self, request):
        api, scope, since = self._api, route(request.path), int(request.params["resourceVersion"])
        api.require_served(scope)
        if since < api.forgotten:
            raise refusal(410, "Expired")
        queue = asyncio.Queue()
        for entry in api.log[since:]:
            queue.put_nowait(entry)
        api.streams.append(queue)
        try:
            yield self._lines(queue, scope, request.params)
        finally:
            api.streams.remove(queue)

    async def _lines(self, queue, scope, params):
        while entry := await queue.get():
            address, labels, line = entry
            if not selects(scope, params, address, labels) or self._chance("lose_event"):
                continue
            if self._chance("freeze_watch"):
                await asyncio.sleep(150)
                raise Unreachable("the watch fell silent")
            if self._chance("delay"):
                await self._travel()
            yield line

    def _chance(self, fault):
        probability = getattr(self._world.faults, fault)
        return probability and self._random.random() < probability

    async def _travel(self):
        await asyncio.sleep(self._random.uniform(0, 8 if self._chance("delay") else 0.02))
