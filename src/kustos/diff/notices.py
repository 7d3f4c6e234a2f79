"""What a reader must know beside the objects or the changes: failures, findings, and whatever was not looked at."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    """In the order shown in a comment."""

    ERROR = "error"
    # A mistake that the branch brings, and that only the cluster would refuse.
    PROBLEM = "problem"
    SKIPPED = "skipped"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Notice:
    level: Level
    subject: str
    """Empty in a diff of one Kustomization, for a notice about that one."""
    message: str

    def __str__(self) -> str:
        return " ".join(": ".join(filter(None, (self.subject, self.message))).splitlines())
