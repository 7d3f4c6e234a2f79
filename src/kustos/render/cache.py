"""The last render of each Kustomization, good for as long as everything that it read is unchanged."""

import time
from typing import NamedTuple

from cachetools import LRUCache
from prometheus_client import Gauge

from kustos.render.model import Rendered
from kustos.tree import Index, Observations

_ENTRY_OVERHEAD, _PATH_OVERHEAD = 1000, 60

_BYTES = Gauge("kustos_render_cache_bytes", "Memory that cached renders take.")


class _Entry(NamedTuple):
    fingerprint: bytes
    seen: Observations
    rendered: Rendered
    expires: float
    size: int


class RenderCache:
    """Holds renders up to a budget in bytes, and drops the least recently used ones beyond it."""

    def __init__(self, budget: int) -> None:
        # An expired entry stays, since `last` still has a use for it.
        self._entries: LRUCache[str, _Entry] = LRUCache(budget, getsizeof=lambda entry: entry.size)

    def get(self, uid: str, fingerprint: bytes, index: Index) -> Rendered | None:
        """Returns the render if it has not expired, and its inputs and the files that it read are the same."""
        entry = self._entries.get(uid)
        if entry is None or entry.fingerprint != fingerprint or time.monotonic() >= entry.expires:
            return None
        return entry.rendered if index.confirms(entry.seen) else None

    def last(self, uid: str, index: Index) -> Rendered | None:
        """Returns the render if the files that it read are the same, whatever its age and its other inputs."""
        entry = self._entries.get(uid)
        return entry.rendered if entry and index.confirms(entry.seen) else None

    def put(self, uid: str, fingerprint: bytes, seen: Observations, rendered: Rendered, lifetime: float) -> None:
        paths = sum(len(path) + _PATH_OVERHEAD for path in (*seen.hashed, *seen.probed))
        size = rendered.size + paths + _ENTRY_OVERHEAD
        self._entries.pop(uid, None)
        if size <= self._entries.maxsize:
            self._entries[uid] = _Entry(fingerprint, seen, rendered, time.monotonic() + lifetime, size)
        _BYTES.set(self._entries.currsize)

    def drop(self, uid: str) -> None:
        self._entries.pop(uid, None)
        _BYTES.set(self._entries.currsize)

    def clear(self) -> None:
        self._entries.clear()
        _BYTES.set(0)
