"""A bounded cache whose entries expire, for tokens and for the answers of key services."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import TLRUCache

T = TypeVar("T")

_USABLE_SHARE = 0.8  # of a token's life, so that none is handed out just as it ends


@dataclass(frozen=True)
class Expiring(Generic[T]):
    value: T = field(repr=False)
    expires: float
    """In Unix time."""


class ExpiringCache:
    """Keeps each value until it is time to renew it. A `max_size` of zero keeps nothing."""

    def __init__(self, max_size: int, max_duration: float, clock: Callable[[], float] = time.time) -> None:
        self._max_duration = max_duration
        self._clock = clock
        self._entries: TLRUCache[Hashable, Expiring[Any]] = TLRUCache(
            max(max_size, 0), ttu=lambda _key, item, _now: self.renewal_time(item), timer=clock
        )
        self._fetching: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(self, key: Hashable, fetch: Callable[[], Awaitable[Expiring[T]]]) -> Expiring[T]:
        """Returns the value, fetching it if needed. One fetch serves all callers of a key. A failure is not kept."""
        async with self._fetching.setdefault(key, asyncio.Lock()):
            if kept := self._entries.get(key):
                return kept
            fresh = await fetch()
            if self._entries.maxsize:
                self._entries[key] = fresh
            return fresh

    def renewal_time(self, item: Expiring[Any]) -> float:
        now = self._clock()
        return now + min((item.expires - now) * _USABLE_SHARE, self._max_duration)

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)
