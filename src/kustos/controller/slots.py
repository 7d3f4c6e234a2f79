"""The places where an extension can take part in a reconciliation."""

import enum
from collections.abc import Awaitable, Callable

from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest, SourceRevision, Waiting
from kustos.controller.reporting.reporter import Reporter

# Runs before the render, and may make the reconciliation wait.
Gate = Callable[[ReconcileRequest, SourceRevision], Awaitable[Waiting | None]]
# Runs after the render. It returns the objects to apply in its place, or raises ReconcileError.
Transform = Callable[[DesiredState, ClusterConnection], Awaitable[DesiredState]]


class ApplyMode(enum.Enum):
    APPLY = enum.auto()
    ONLY_LOOK = enum.auto()


class DriftHandler:
    """Says what is done about a drift. This base class leaves it to the next reconciliation, as upstream does."""

    def before_apply(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> ApplyMode:
        return ApplyMode.APPLY

    def after_apply(self, request: ReconcileRequest, changes: ChangeSet, report: Reporter) -> None:
        """Is told what the apply found and did."""
