"""The scheduler's state machine. It has no tasks and no clock of its own.

PARKED, WAITING --trigger or timer--> QUEUED --take--> RUNNING --finish--> QUEUED (if dirty), WAITING or PARKED
"""

import enum
import heapq
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from kustos.api.meta import Key

# Every so many turns goes to whoever has waited longest, if that is too long, so that no priority starves.
AGEING_TURN = 8
AGEING_AFTER = 10.0

TIMER = "timer"


class State(enum.Enum):
    RUNNING = enum.auto()
    QUEUED = enum.auto()
    WAITING = enum.auto()
    PARKED = enum.auto()


class Priority(enum.IntEnum):
    REQUEST = 0
    CHANGE = 1
    # A new revision that is not known to change anything for this Kustomization.
    REVISION = 2
    INTERVAL = 3

    @property
    def is_urgent(self) -> bool:
        """Whether something has changed or someone waits. The rest is routine."""
        return self <= Priority.CHANGE


class Requeue(NamedTuple):
    """When to run again if nothing happens before."""

    delay: float
    priority: Priority = Priority.INTERVAL


NO_REQUEUE = Requeue(math.inf)


class Taken(NamedTuple):
    key: Key
    priority: Priority
    waited: float
    # What put it in the queue.
    cause: str = ""


@dataclass(slots=True)
class _Entry:
    state: State = State.PARKED
    priority: Priority = Priority.INTERVAL
    due: float = math.inf
    # What has changed since the current reconciliation began, by cause.
    dirty: dict[str, Priority] | None = None
    removed: bool = False
    cause: str = ""


class Schedule:
    def __init__(self, clock: Callable[[], float], on_queued: Callable[[], None] = lambda: None) -> None:
        self._clock = clock
        self._on_queued = on_queued
        self._entries: dict[Key, _Entry] = {}
        self._lanes: list[OrderedDict[Key, float]] = [OrderedDict() for _ in Priority]
        self._timers: list[tuple[float, Key]] = []
        self._turns = 0

    def state(self, key: Key) -> State | None:
        entry = self._entries.get(key)
        return entry.state if entry else None

    def depth(self, priority: Priority | None = None) -> int:
        return sum(map(len, self._lanes)) if priority is None else len(self._lanes[priority])

    def trigger(self, key: Key, priority: Priority, cause: str = "") -> None:
        entry = self._entries.setdefault(key, _Entry())
        entry.removed = False
        if entry.state is State.RUNNING:
            entry.dirty = entry.dirty or {}
            entry.dirty[cause] = min(priority, entry.dirty.get(cause, priority))
        elif entry.state is State.QUEUED:
            self.promote(key, priority)
        else:
            self._enqueue(key, entry, priority, cause)

    def promote(self, key: Key, priority: Priority) -> None:
        """Moves a queued key forward, and causes no reconciliation of its own."""
        entry = self._entries.get(key)
        if entry and entry.state is State.QUEUED and priority < entry.priority:
            self._lanes[priority][key] = self._lanes[entry.priority].pop(key)
            entry.priority = priority

    def absorb(self, key: Key, cause: str) -> None:
        """Drops the pending changes of an input that the current reconciliation has just read."""
        if dirty := self._entries[key].dirty:
            dirty.pop(cause, None)

    def remove(self, key: Key) -> None:
        entry = self._entries.get(key)
        if entry is None:
            return
        if entry.state is State.RUNNING:
            # Kept until it finishes, so that a recreated Kustomization cannot run beside it.
            entry.removed, entry.dirty = True, None
        else:
            self._lanes[entry.priority].pop(key, None)
            del self._entries[key]

    def fire_timers(self) -> float:
        """Queues what is due, and returns when the next timer is."""
        now = self._clock()
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            entry = self._entries.get(key)
            if entry and entry.state is State.WAITING and entry.due == due:
                self._enqueue(key, entry, entry.priority, TIMER)
        return self._timers[0][0] if self._timers else math.inf

    def longest_queued_at(self) -> float:
        """Returns since when the queue's oldest key has been in it, or infinity if it is empty."""
        return min((_first_queued_at(lane) for lane in self._lanes if lane), default=math.inf)

    def take(self, *, routine_after: float = 0.0) -> Taken | None:
        """Returns the next key. A routine one must have been in the queue for `routine_after` seconds."""
        now = self._clock()
        lanes = [
            lane
            for priority, lane in zip(Priority, self._lanes, strict=True)
            if lane and (priority.is_urgent or _first_queued_at(lane) + routine_after <= now)
        ]
        if not lanes:
            return None
        lane = lanes[0]
        self._turns += 1
        if self._turns % AGEING_TURN == 0:
            oldest = min(lanes, key=_first_queued_at)
            if now - _first_queued_at(oldest) > AGEING_AFTER:
                lane = oldest
        key, queued_at = lane.popitem(last=False)
        entry = self._entries[key]
        entry.state = State.RUNNING
        return Taken(key, entry.priority, now - queued_at, entry.cause)

    def finish(self, key: Key, following: Requeue) -> None:
        entry = self._entries[key]
        dirty, entry.dirty = entry.dirty, None
        if entry.removed:
            del self._entries[key]
        elif dirty:
            self._enqueue(key, entry, min(*dirty.values(), following.priority), min(dirty, key=dirty.__getitem__))
        elif following.delay == math.inf:
            entry.state = State.PARKED
        else:
            entry.state, entry.priority, entry.due = State.WAITING, following.priority, self._clock() + following.delay
            heapq.heappush(self._timers, (entry.due, key))
            if len(self._timers) > 2 * len(self._entries) + 64:
                self._drop_overtaken_timers()

    def _enqueue(self, key: Key, entry: _Entry, priority: Priority, cause: str) -> None:
        entry.state, entry.priority, entry.cause = State.QUEUED, priority, cause
        self._lanes[priority][key] = self._clock()
        self._on_queued()

    def _drop_overtaken_timers(self) -> None:
        self._timers = [(entry.due, key) for key, entry in self._entries.items() if entry.state is State.WAITING]
        heapq.heapify(self._timers)


def _first_queued_at(lane: OrderedDict[Key, float]) -> float:
    return next(iter(lane.values()))
