"""Whether an event is a new Kubernetes Event or one more of an old one, by the rules of Kubernetes' clients."""

from collections import OrderedDict
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from kustos.events.event import Event

REMEMBERED = 4096
# From the tenth distinct message with one reason, with no pause of ten minutes, the messages share one Event.
SIMILAR_MESSAGES = 10
SIMILAR_PAUSE = 600.0
COMBINED = "(combined from similar events): "
# Updates to one object's Events: a burst, then one every five minutes. The count still includes the skipped ones.
UPDATE_BURST = 25
UPDATE_PERIOD = 300.0

T = TypeVar("T")
# It begins with the event's subject.
_Topic = tuple[str, *tuple[Hashable, ...]]


@dataclass(slots=True)
class Series:
    """One Kubernetes Event."""

    name: str
    first_timestamp: str
    count: int = 0
    stored: bool = False


@dataclass(slots=True)
class _Similar:
    last_time: float = 0.0
    messages: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Allowance:
    time: float
    updates: float = UPDATE_BURST


class _Recent(Generic[T]):
    def __init__(self) -> None:
        self._items: OrderedDict[_Topic, T] = OrderedDict()

    def get(self, key: _Topic, new: Callable[[], T]) -> T:
        if key in self._items:
            self._items.move_to_end(key)
        else:
            self._items[key] = new()
            if len(self._items) > REMEMBERED:
                self._items.popitem(last=False)
        return self._items[key]

    def retain(self, subjects: Container[str]) -> None:
        for key in [key for key in self._items if key[0] not in subjects]:
            del self._items[key]


class SeriesBook:
    def __init__(self) -> None:
        self._series: _Recent[Series] = _Recent()
        self._similar: _Recent[_Similar] = _Recent()
        self._allowances: _Recent[_Allowance] = _Recent()
        self._last_serial = 0

    def enter(self, event: Event, *, again: bool = False) -> tuple[Series, str] | None:
        """The Event to write and its message, or None where this repeat is only counted. A retry is not counted."""
        cause = (event.subject, event.is_error, event.reason)
        combined = self._is_one_of_many(cause, event)
        series = self._series.get(cause if combined else (*cause, hash(event.message)), lambda: self._begin(event))
        if not again:
            series.count += 1
            if series.stored and not self._may_update(event):
                return None
        return series, COMBINED + event.message if combined else event.message

    def retain(self, subjects: Container[str]) -> None:
        for recent in (self._series, self._similar, self._allowances):
            recent.retain(subjects)

    def _begin(self, event: Event) -> Series:
        self._last_serial = max(self._last_serial + 1, int(event.time * 1e9))
        # A name has at most 253 characters, and each part of it ends in a letter or a digit.
        stem = event.involved["name"][:236].rstrip("-.")
        return Series(f"{stem}.{self._last_serial:x}", event.timestamp)

    def _is_one_of_many(self, cause: _Topic, event: Event) -> bool:
        similar = self._similar.get(cause, _Similar)
        if event.time - similar.last_time > SIMILAR_PAUSE:
            similar.messages.clear()
        similar.last_time = event.time
        message = hash(event.message)
        if message not in similar.messages and len(similar.messages) >= SIMILAR_MESSAGES - 1:
            return True
        similar.messages.add(message)
        return False

    def _may_update(self, event: Event) -> bool:
        allowance = self._allowances.get((event.subject, event.is_error), lambda: _Allowance(event.time))
        earned = max(0.0, event.time - allowance.time) / UPDATE_PERIOD
        allowance.updates, allowance.time = min(UPDATE_BURST, allowance.updates + earned), event.time
        if allowance.updates < 1:
            return False
        allowance.updates -= 1
        return True
