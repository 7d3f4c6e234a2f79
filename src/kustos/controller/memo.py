"""What is remembered of a Kustomization between runs. Losing it costs time, never correctness."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.api.meta import Key
from kustos.api.refs import ObjectRef


class Verified(NamedTuple):
    """The server itself showed that this desired state and this live state agree."""

    digest: bytes
    fingerprint: bytes
    skipped: bool


@dataclass(slots=True)
class Memo:
    uid: str
    # The revision that the latest run read from its source.
    revision: tuple[str, str, str] | None = None
    # The digest of the artifact that the latest successful run applied.
    applied_artifact: str = ""
    verified: dict[ObjectRef, Verified] = field(default_factory=dict)
    # The resourceVersion at which each object was found healthy.
    healthy: dict[ObjectRef, str] = field(default_factory=dict)
    verified_generation: int = 0
    verify_due: float = 0.0
    # The size of the inventory when nothing was left to prune.
    settled_size: int | None = None
    # Whom each deferred delete last waited for.
    held_for: dict[ObjectRef, Key | None] = field(default_factory=dict)
    # The latest revisions in a row that could not be built.
    unbuildable: tuple[str, ...] = ()
    # Counts in a row, for backing off.
    quick_retries: int = 0
    deferrals: int = 0
    abandoned_renders: int = 0
    # The current run is past its applying and pruning, and only waits.
    observing: bool = False
    _topics: dict[str, tuple[int, float]] = field(default_factory=dict)

    def distrust(self) -> None:
        self.verified.clear()
        self.healthy.clear()

    def is_news(self, topic: str, subject: Hashable) -> bool:
        """True when a topic first has this subject."""
        if self._topics.get(topic, (None,))[0] == hash(subject):
            return False
        self._topics[topic] = hash(subject), asyncio.get_running_loop().time()
        return True

    def age_of(self, topic: str, subject: Hashable) -> float:
        """For how long a topic has had this subject."""
        self.is_news(topic, subject)
        return asyncio.get_running_loop().time() - self._topics[topic][1]

    def close(self, topic: str) -> None:
        self._topics.pop(topic, None)
