"""What is remembered about one Kustomization between its reconciliations. Each part has one writer."""

import asyncio
import enum
import functools
import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from kustos.api.clock import Clock
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.controller.cache.verified import VerifiedCache

REMEMBERED_MASKERS = 4


class Wait(enum.Enum):
    """The waits that can span several reconciliations."""

    DEPENDENCY = enum.auto()
    PARENT = enum.auto()
    PARENT_FINISHED = enum.auto()
    TERMINATION = enum.auto()
    HEALTH = enum.auto()
    ALERT = enum.auto()
    FINALIZATION = enum.auto()
    KUBECONFIG = enum.auto()
    DEFERRALS = enum.auto()


class Deadlines:
    """When each wait began. The phase that waits writes it. A restart only makes a wait longer."""

    __slots__ = ("_children", "_clock", "_started")

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._started: dict[Wait, tuple[int, float]] = {}
        self._children: dict[str, float] = {}

    def waited(self, wait: Wait, subject: Hashable = None) -> float:
        """Returns for how long a wait has lasted. It starts now if it had not, or if it was for another subject."""
        if not self.is_waiting(wait, subject):
            self.restart(wait, subject)
            return 0
        return self._clock.monotonic() - self._started[wait][1]

    def is_waiting(self, wait: Wait, subject: Hashable) -> bool:
        return self._started.get(wait, (None,))[0] == hash(subject)

    def restart(self, wait: Wait, subject: Hashable) -> None:
        self._started[wait] = hash(subject), self._clock.monotonic()

    def clear(self, wait: Wait) -> None:
        self._started.pop(wait, None)

    def waited_for_children(self) -> dict[str, float]:
        """Returns for how long each failing child has been waited for, by its UID."""
        now = self._clock.monotonic()
        return {uid: now - started for uid, started in self._children.items()}

    def wait_for_children(self, uids: Iterable[str]) -> None:
        """Starts the wait for each of these failing children, unless it has begun, and ends that for any other."""
        self._children = {uid: self._children.get(uid, self._clock.monotonic()) for uid in uids}


class EventFilter:
    """The last message of each topic, so that an Event is not repeated. The reporter writes it."""

    __slots__ = ("_last",)

    def __init__(self) -> None:
        self._last: dict[str, int] = {}

    def should_emit(self, topic: str, message: str) -> bool:
        """Notes a message, and returns whether it differs from the topic's last one."""
        is_new = self._last.get(topic) != hash(message)
        self._last[topic] = hash(message)
        return is_new

    def clear(self, *topics: str) -> None:
        for topic in topics:
            self._last.pop(topic, None)


class RecentSecrets:
    """The secrets of the last few renders that had different ones. The phase that renders writes it.

    Other controllers go on quoting a secret in their status after it has been rotated or removed.
    """

    __slots__ = ("_maskers",)

    def __init__(self) -> None:
        self._maskers: tuple[Masker, ...] = ()

    def add(self, masker: Masker) -> None:
        if masker:
            self._maskers = (masker, *(each for each in self._maskers if each != masker))[:REMEMBERED_MASKERS]

    def masker(self, ks: Kustomization) -> Masker:
        """Returns the masker for all that is said about the Kustomization's objects."""
        return functools.reduce(operator.or_, self._maskers, Masker(partial=ks.may_have_applied_secrets))


class Progress(Struct, frozen=True):
    """How far the latest reconciliation has come. The reporter writes it, and others read it through `Peers`."""

    # The UID of the source that it read, and that artifact's revision and digest.
    source: tuple[str, str, str] | None = None
    # It is past applying and pruning, and only waits.
    only_waits: bool = False


class RetryState(Struct, frozen=True):
    """Counts of reconciliations in a row, for backing off. `reporting.retry` computes the next one."""

    failures: int = 0
    deferrals: int = 0
    interruptions: int = 0


@dataclass(slots=True)
class ObjectState:
    """All that is kept in memory about one Kustomization. `manager.triggers` alone makes and drops it."""

    uid: str
    deadlines: Deadlines
    verified: VerifiedCache = field(default_factory=VerifiedCache)
    events: EventFilter = field(default_factory=EventFilter)
    secrets: RecentSecrets = field(default_factory=RecentSecrets)
    progress: Progress = field(default_factory=Progress)
    retry: RetryState = field(default_factory=RetryState)
    # Held by whoever applies or prunes: a reconciliation, or a correction of a drift.
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)
