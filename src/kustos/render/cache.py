"""The last render of each Kustomization, good for as long as everything that it read is unchanged."""

import time
from collections import OrderedDict
from typing import NamedTuple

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
    """Over its budget, the longest unused go first."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self.size = 0

    def get(self, uid: str, fingerprint: bytes, index: Index) -> Rendered | None:
        entry = self._entries.get(uid)
        if entry is None or entry.fingerprint != fingerprint or time.monotonic() >= entry.expires:
            return None
        if not index.confirms(entry.seen):
            return None
        self._entries.move_to_end(uid)
        return entry.rendered

    def last(self, uid: str, index: Index) -> Rendered | None:
        entry = self._entries.get(uid)
        return entry.rendered if entry and index.confirms(entry.seen) else None

    def put(self, uid: str, fingerprint: bytes, seen: Observations, rendered: Rendered, lifetime: float) -> None:
        self.drop(uid)
        paths = sum(len(path) + _PATH_OVERHEAD for path in (*seen.hashed, *seen.probed))
        size = rendered.size + paths + _ENTRY_OVERHEAD
        if size <= self._budget:
            self._entries[uid] = _Entry(fingerprint, seen, rendered, time.monotonic() + lifetime, size)
            self._resize(size)
        while self.size > self._budget:
            self.drop(next(iter(self._entries)))

    def drop(self, uid: str) -> None:
        if entry := self._entries.pop(uid, None):
            self._resize(-entry.size)

    def clear(self) -> None:
        self._entries.clear()
        self._resize(-self.size)

    def _resize(self, change: int) -> None:
        self.size += change
        _BYTES.inc(change)
