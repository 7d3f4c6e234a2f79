"""A watch's objects of one kind.

After a write, the server's response is newer than anything that the watch has delivered. The store uses the response
until the watch catches up, and passes over the older events that arrive meanwhile.
"""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

from kustos.api.clock import Clock
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key, version_number
from kustos.api.sources import Source

LONGEST_LEAD = 900.0  # Past the longest audit period, by which any watch has caught up.

T = TypeVar("T", Kustomization, Source)


def _version(item: Kustomization | Source) -> int:
    return version_number(item.metadata.resource_version)


class Store(Generic[T]):
    def __init__(self, model: type[T], on_change: Callable[[Key, T | None, T | None], None], clock: Clock) -> None:
        # Called when the server turns out to have gone back in time, as after a restore of etcd.
        self.on_rewind: Callable[[], None] = lambda: None
        self._decode: Callable[[bytes], T] = msgspec.json.Decoder(model).decode
        self._on_change: Callable[[Key, T | None, T | None], None] = on_change
        self._clock = clock
        self._items: dict[Key, T] = {}
        # When a response put these ahead of the watch. Versions are compared for no others, and not for long,
        # since a restored etcd makes them go backwards.
        self._ahead: dict[Key, float] = {}

    def get(self, key: Key) -> T | None:
        return self._items.get(key)

    def values(self) -> Iterable[T]:
        return self._items.values()

    def from_watch(self, key: Key, body: bytes | None) -> None:
        new = None if body is None else self._decode(body)
        leading = key in self._ahead and self._clock.monotonic() - self._ahead[key] < LONGEST_LEAD
        if leading and new is not None and _version(self._items[key]) > _version(new):
            return
        self._ahead.pop(key, None)
        self._replace(key, new)

    def from_reply(self, body: bytes) -> T:
        """Takes the server's response to a write, and returns the newest version known."""
        new = self._decode(body)
        old = self._items.get(new.key)
        # What the watch has not brought, or has taken away, is not added: nothing would ever remove it.
        if old is None:
            return new
        if _version(old) >= _version(new):
            return old
        self._ahead[new.key] = self._clock.monotonic()
        self._replace(new.key, new)
        return new

    async def refresh(self, key: Key, read: Awaitable[bytes]) -> T:
        """Takes a live read, and returns the newest version known.

        A read cannot be older than what was known before it began, unless the server has gone back in time.
        """
        before = self._items.get(key)
        body = await read
        new = self._decode(body)
        if before is None or _version(new) >= _version(before):
            return self.from_reply(body)
        self._ahead.clear()
        if key in self._items:
            self._replace(key, new)
        self.on_rewind()
        return new

    def _replace(self, key: Key, new: T | None) -> None:
        old = self._items.get(key)
        if new is None:
            self._items.pop(key, None)
        elif old is not None and old.metadata.resource_version == new.metadata.resource_version:
            return
        else:
            self._items[key] = new
        self._on_change(key, old, new)


class Index:
    """Which Kustomizations have a term, in the order of their arrival."""

    def __init__(self) -> None:
        # Most terms have one holder, for whom a dict would be five times the memory.
        self._holders: dict[Hashable, Key | dict[Key, None]] = {}

    def __getitem__(self, term: Hashable) -> Iterator[Key]:
        holders = self._holders.get(term)
        return iter(holders if isinstance(holders, dict) else [holders] if holders else ())

    def update(self, key: Key, old_terms: Iterable[Hashable], new_terms: Iterable[Hashable]) -> None:
        old, new = set(old_terms), set(new_terms)
        for term in old - new:
            holders = self._holders[term]
            if isinstance(holders, dict) and len(holders) > 1:
                del holders[key]
            else:
                del self._holders[term]
        for term in new - old:
            holders = self._holders.setdefault(term, key)
            if isinstance(holders, dict):
                holders[key] = None
            elif holders != key:
                self._holders[term] = {holders: None, key: None}
