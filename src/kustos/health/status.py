"""The outcome of looking at one object."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    """kstatus's states, in its own words."""

    CURRENT = "Current"
    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    TERMINATING = "Terminating"
    NOT_FOUND = "NotFound"
    UNKNOWN = "Unknown"


@dataclass(frozen=True, slots=True)
class HealthStatus:
    """An object's state and why. It stands while the object does, unless one of the last two fields is set."""

    state: State
    message: str = ""
    recheck_after: float | None = None
    """Seconds after which the same object gets another verdict."""
    pod_selector: str | None = None
    """A label selector: Pods in the object's namespace that can fail it. See `HealthRules.with_pods`."""


def current(message: str) -> HealthStatus:
    return HealthStatus(State.CURRENT, message)


def in_progress(message: str) -> HealthStatus:
    return HealthStatus(State.IN_PROGRESS, message)


def failed(message: str) -> HealthStatus:
    return HealthStatus(State.FAILED, message)
