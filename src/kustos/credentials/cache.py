"""A bounded cache whose entries expire, for tokens and for the answers of key services."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_USABLE_SHARE = 0.8  # of a token's life, so that none is handed out just as it ends


@dataclass(frozen=True)
class Expiring(Generic[T]):
    value: T = field(repr=False)
    expires: float
    """In Unix time."""


class ExpiringCache:
    def __init__(self, max_size: int, max_duration: float, clock: Callable[[], float] = time.time) -> None:
        self._max_size = max_size
        self._max_duration = max_duration
        self._clock = clock
        self._entries: OrderedDict[Hashable, tuple[Expiring[Any], float]] = OrderedDict()
        self._fetching: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[Expiring[T]]]) -> Expiring[T]:
        """Callers of one key take turns, so one fetch serves them all. A failure is not kept."""
        async with self._fetching.setdefault(key, asyncio.Lock()):
            if (entry := self._entries.get(key)) and self._clock() < entry[1]:
                self._entries.move_to_end(key)
                return entry[0]
            self.forget(key)
            fresh = await fetch()
            self._entries[key] = fresh, self.renewal_time(fresh)
            self._evict()
            return fresh

    def renewal_time(self, item: Expiring[Any]) -> float:
        now = self._clock()
        return now + min((item.expires - now) * _USABLE_SHARE, self._max_duration)

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def _evict(self) -> None:
        now = self._clock()
        while self._entries and (len(self._entries) > self._max_size or next(iter(self._entries.values()))[1] <= now):
            self._entries.popitem(last=False)
