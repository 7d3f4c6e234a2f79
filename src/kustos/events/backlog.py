"""A bounded queue of events in which errors go first and are dropped last."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from itertools import chain

from kustos.events.event import Event

MAX_BYTES = 32 << 20


class Backlog:
    """The events that wait for delivery. Each Kustomization has a lane, whose events leave in order and one at a time.

    Order matters: a success delivered after the failure that followed it would leave a commit green. So an error
    does not overtake; its whole lane does.
    """

    def __init__(self, on_drop: Callable[[Event], None], max_bytes: int = MAX_BYTES) -> None:
        self._on_drop = on_drop
        self._room = max_bytes
        self._urgent: OrderedDict[str, list[Event]] = OrderedDict()  # The lanes that hold an error.
        self._routine: OrderedDict[str, list[Event]] = OrderedDict()
        self._in_flight: set[str] = set()
        self._changed = asyncio.Event()

    def put(self, event: Event) -> None:
        subject = event.subject
        if event.is_error and subject not in self._urgent:
            self._urgent[subject] = self._routine.pop(subject, [])
        self._line_of(subject).setdefault(subject, []).append(event)
        self._room -= event.size
        while self._room < 0:
            self._drop_one()
        self._changed.set()

    async def take(self) -> Event:
        """Returns the next event. Its lane is closed until `done`."""
        while True:
            for subject in chain(self._urgent, self._routine):
                if subject not in self._in_flight:
                    self._in_flight.add(subject)
                    return self._remove(subject, 0)
            await self._wait()

    def done(self, event: Event) -> None:
        self._in_flight.discard(event.subject)
        self._changed.set()

    async def emptied(self) -> None:
        while self._urgent or self._routine or self._in_flight:
            await self._wait()

    async def _wait(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _line_of(self, subject: str) -> OrderedDict[str, list[Event]]:
        return self._urgent if subject in self._urgent else self._routine

    def _drop_one(self) -> None:
        subject, lane = next(iter((self._routine or self._urgent).items()))
        oldest_routine = next((index for index, event in enumerate(lane) if not event.is_error), 0)
        self._on_drop(self._remove(subject, oldest_routine))

    def _remove(self, subject: str, index: int) -> Event:
        line = self._line_of(subject)
        lane = line[subject]
        event = lane.pop(index)
        self._room += event.size
        if not lane:
            del line[subject]
        elif event.is_error and not any(other.is_error for other in lane):
            self._routine[subject] = line.pop(subject)
        return event
