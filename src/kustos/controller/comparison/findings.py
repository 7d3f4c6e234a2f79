"""What a comparison finds. Every text in here is masked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from kustos.api.meta import Key
from kustos.api.refs import ObjectRef
from kustos.prune.facts import Candidate


class Category(StrEnum):
    """In the order shown."""

    # kustos would come to another result than upstream.
    DIFFERENCE = "difference"
    UNCHECKED = "unchecked"
    # Upstream has not reached the revision, spec or variables yet, and has the same work ahead of it.
    PENDING = "pending"
    # The cluster has changed since upstream's last reconciliation, and either controller would react alike.
    DRIFT = "drift"
    NOTE = "note"


class Effect(StrEnum):
    """What kustos would do to an object, or what would become of the Kustomization."""

    CREATE = "create"
    CHANGE = "change"
    RECREATE = "recreate"
    PRUNE = "prune"
    KEEP = "keep"
    TRACK = "track"
    UNTRACK = "untrack"
    FAIL = "fail"
    SUCCEED = "succeed"


@dataclass(frozen=True)
class Finding:
    category: Category
    message: str
    effect: Effect | None = None
    ref: ObjectRef | None = None
    diff: str = ""
    # The id of the row of docs/differences.md that explains it.
    row: str = ""
    # Upstream's next reconciliation may do away with it.
    provisional: bool = False
    # It is about something that upstream has done already, and that cannot be looked at again.
    past: bool = False


class Applied(NamedTuple):
    """An object as it was when upstream had applied a revision."""

    version: str
    digest: bytes
    live: Candidate


@dataclass(frozen=True)
class Baseline:
    """What upstream had applied at one generation of a spec. Its next prune is judged by this."""

    generation: int
    revision: str
    # By inventory id.
    objects: Mapping[str, Applied]


@dataclass(frozen=True)
class Comparison:
    key: Key
    revision: str = ""
    objects: int = 0
    findings: Sequence[Finding] = ()
    suspended: bool = False
    # Set where upstream has applied the revision, and every object was looked at.
    baseline: Baseline | None = None

    @property
    def failing(self) -> bool:
        """Whether it fails under upstream and would under kustos, so that its objects were not compared."""
        return any(each.category is Category.NOTE and each.effect is Effect.FAIL for each in self.findings)

    def of(self, category: Category) -> list[Finding]:
        return [each for each in self.findings if each.category is category]


class TryAgain(NamedTuple):
    """There is no answer yet. `cause` is set where that may go on for ever, as when upstream keeps moving."""

    delay: float
    cause: str = ""
