"""Keeps a burst on many watches from stalling the event loop."""

import asyncio
from weakref import WeakKeyDictionary

# That is some milliseconds of work, and more objects than the requests of one turn can change, so the watches keep up.
OBJECTS_PER_TURN = 300


class Turns:
    """Counts the objects that all the watches of one event loop handle before they let it take a turn."""

    def __init__(self) -> None:
        self._left = OBJECTS_PER_TURN
        self._number = 0

    def is_over(self) -> bool:
        """Counts one object, and returns whether the caller must now await `next`."""
        self._left -= 1
        return self._left <= 0

    async def next(self) -> None:
        number = self._number
        await asyncio.sleep(0)
        if number == self._number:  # Only the first of those who have waited starts the new count.
            self._left, self._number = OBJECTS_PER_TURN, number + 1


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Turns] = WeakKeyDictionary()


def shared_turns() -> Turns:
    return _by_loop.setdefault(asyncio.get_running_loop(), Turns())
