"""Keeps a burst on many watches from stalling the event loop."""

import asyncio
from weakref import WeakKeyDictionary

# That is some milliseconds of work, and more objects than the requests of one turn change, so a watch keeps up.
OBJECTS_PER_TURN = 200


class Turns:
    """Says when a watch has handled its share of objects, and must let the event loop take a turn.

    The first watch of a turn gets `OBJECTS_PER_TURN`, the second half of that, the third a third, and so on. So the
    sum grows very slowly with the number of watches, and one that never ends cannot starve another.
    """

    def __init__(self) -> None:
        self._handled: dict[int, int] = {}

    def is_over(self, watch: object) -> bool:
        """Counts one object, and returns whether the watch must now await `next`."""
        count = self._handled[id(watch)] = self._handled.get(id(watch), 0) + 1
        return count * len(self._handled) >= OBJECTS_PER_TURN

    async def next(self) -> None:
        handled = self._handled
        await asyncio.sleep(0)
        if handled is self._handled:  # Only the first of those who have waited starts the new count.
            self._handled = {}


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Turns] = WeakKeyDictionary()


def shared_turns() -> Turns:
    return _by_loop.setdefault(asyncio.get_running_loop(), Turns())
