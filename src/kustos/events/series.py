"""Decides whether an event becomes a new Kubernetes Event, or raises the count of an earlier one.

Events are stored in etcd, so a Kustomization that reports something at every interval must not add one each time:

- The same message again is counted on its Event.
- Once a reason has had nine messages without a long pause, all further messages share one Event.
- Counting is rationed. A repeat that is over the ration is not written, but a later write includes it in the count.
- The same message about another revision is news, and gets its own Event for as long as the ration lasts.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from cachetools import LRUCache

from kustos.events.event import Event

REMEMBERED = 4096
SEPARATE_MESSAGES = 9
LONG_PAUSE = 600.0
COMBINED = "(combined from similar events): "
# The ration is a burst of so many writes, and after that one write in each period.
BURST = 25
PERIOD = 300.0

_ALL_OTHERS = None


@dataclass(slots=True)
class Series:
    """One Kubernetes Event."""

    name: str
    first_timestamp: str
    metadata_hash: int
    count: int = 1
    stored: bool = False


@dataclass(slots=True)
class _Reason:
    """The Events of one reason, by the hash of their message."""

    last_time: float
    since_pause: dict[int | None, Series] = field(default_factory=dict)
    before_pause: dict[int | None, Series] = field(default_factory=dict)

    def slot_for(self, event: Event) -> int | None:
        """Returns the key in `since_pause` under which this event belongs."""
        if event.time - self.last_time > LONG_PAUSE:
            self.before_pause, self.since_pause = self.since_pause, {}
        self.last_time = event.time
        message = hash(event.message)
        slot = message if message in self.since_pause or len(self.since_pause) < SEPARATE_MESSAGES else _ALL_OTHERS
        if slot in self.before_pause:
            self.since_pause[slot] = self.before_pause.pop(slot)
        return slot


@dataclass(slots=True)
class _History:
    """What one Kustomization has reported at one severity, so that routine events cannot use up the errors' ration."""

    reasons: dict[str, _Reason] = field(default_factory=dict)
    ration_full_at: float = 0.0

    def take_ration(self, now: float) -> bool:
        full_at = max(self.ration_full_at, now) + PERIOD
        if full_at - now > BURST * PERIOD:
            return False
        self.ration_full_at = full_at
        return True


class SeriesBook:
    """Remembers the Events of the Kustomizations that reported most recently."""

    def __init__(self) -> None:
        self._histories: LRUCache[tuple[str, bool], _History] = LRUCache(REMEMBERED)
        self._last_serial = 0

    def enter(self, event: Event, *, again: bool = False) -> tuple[Series, str] | None:
        """Returns the Event to write and its message, or None if the event is only counted.

        `again` marks a retry of the Kustomization's last event, which is not counted twice.
        """
        history = self._histories.setdefault((event.subject, event.is_error), _History())
        reason = history.reasons.setdefault(event.reason, _Reason(event.time))
        slot = reason.slot_for(event)
        series = reason.since_pause.get(slot)
        if series is None:
            series = reason.since_pause[slot] = self._begin(event)
        elif not again:
            if series.stored and not history.take_ration(event.time):
                series.count += 1
                return None
            if slot is not _ALL_OTHERS and series.metadata_hash != _metadata_hash(event):
                series = reason.since_pause[slot] = self._begin(event)
            else:
                series.count += 1
        return series, COMBINED + event.message if slot is _ALL_OTHERS else event.message

    def retain(self, subjects: Container[str]) -> None:
        """Forgets all other Kustomizations."""
        for key in [key for key in self._histories if key[0] not in subjects]:
            del self._histories[key]

    def _begin(self, event: Event) -> Series:
        self._last_serial = max(self._last_serial + 1, int(event.time * 1e9))
        # A name has at most 253 characters, and each part of it ends in a letter or a digit.
        stem = event.involved["name"][:236].rstrip("-.")
        return Series(f"{stem}.{self._last_serial:x}", event.timestamp, _metadata_hash(event))


def _metadata_hash(event: Event) -> int:
    return hash(frozenset(event.metadata.items()))
