"""The places where an extension can take part in a reconciliation."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from kustos.api.change_log import ChangeLog
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import ChangeSet, DesiredState, Outcome, ReconcileRequest, SourceRevision, Waiting
from kustos.controller.reporting.reporter import Reporter

# Runs in place of the source, the gates and the render.
Override = Callable[[ReconcileRequest, Reporter], Awaitable[DesiredState]]
# Runs before the render, and may make the reconciliation wait.
Gate = Callable[[ReconcileRequest, SourceRevision], Awaitable[Waiting | None]]
# Runs after the render. It returns the objects to apply in its place, or raises ReconcileError.
Transform = Callable[[DesiredState, ClusterConnection], Awaitable[DesiredState]]
# Runs before the apply, and is shown what is about to be applied. It cannot stop that.
Observer = Callable[[ReconcileRequest, DesiredState, Reporter], Awaitable[None]]
# Runs after the health check, or after whatever ended the apply. It returns the outcome to report.
OutcomeSink = Callable[[ReconcileRequest, DesiredState, Outcome, Reporter], Awaitable[Outcome]]


class Fallback(ABC):
    """Other objects to apply, where the source's are not to be."""

    @abstractmethod
    def replaces(self, request: ReconcileRequest, desired: DesiredState, log: ChangeLog) -> bool:
        """Whether it is applied in place of this render."""

    @abstractmethod
    def is_needed_meanwhile(self, revision: SourceRevision | None, log: ChangeLog) -> bool:
        """Whether it is applied while there is no render: behind a gate, after a failed build, or with no source."""

    @abstractmethod
    async def build(self, request: ReconcileRequest, revision: SourceRevision | None) -> DesiredState:
        """Returns its objects, or raises ReconcileError."""

    @abstractmethod
    def conclude(self, outcome: Outcome, log: ChangeLog) -> Outcome:
        """Turns the outcome of applying it into the one to report."""


class ApplyMode(enum.Enum):
    APPLY = enum.auto()
    ONLY_LOOK = enum.auto()


class DriftHandler:
    """Says what is done about a drift. This base class leaves it to the next reconciliation, as upstream does."""

    def before_apply(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> ApplyMode:
        return ApplyMode.APPLY

    def after_apply(self, request: ReconcileRequest, changes: ChangeSet, report: Reporter) -> None:
        """Takes note of what the apply found and did."""
