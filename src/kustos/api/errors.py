"""Failures of a reconciliation. Each carries the reason that its Ready condition gets."""

from typing import ClassVar

from kustos.api.names import Reason


class ReconcileError(Exception):
    """Ends a reconciliation. A `transient` one is likely to pass by itself, and is retried early.

    An `inconclusive` one is the fault of the API server or of a webhook, and so says nothing about the revision.
    """

    reason: ClassVar[Reason] = Reason.RECONCILIATION_FAILED

    def __init__(self, message: str = "", *, transient: bool = False, inconclusive: bool = False) -> None:
        super().__init__(message)
        self.inconclusive = inconclusive
        self.transient = transient


class ArtifactError(ReconcileError):
    reason = Reason.ARTIFACT_FAILED


class ArtifactMissing(ArtifactError):
    """The source has no artifact yet, or its server no longer has the file. Retried soon, with no alert."""


class SourceMissing(ArtifactError):
    """The source object does not exist. Retried with no alert."""


class BuildFailed(ReconcileError):
    reason = Reason.BUILD_FAILED


class ApplyFailed(ReconcileError):
    pass


class PruneFailed(ReconcileError):
    reason = Reason.PRUNE_FAILED


class ApprovalRequired(PruneFailed):
    """A prune exceeds its limit, or is of a protected kind. It waits for a person, so no early retry helps."""


class InventoryTooLarge(ReconcileError):
    """The status does not fit into etcd."""


class HealthCheckFailed(ReconcileError):
    reason = Reason.HEALTH_CHECK_FAILED


class KeptRevisionError(ReconcileError):
    """A revision cannot be kept, or a kept one is missing or damaged."""

    reason = Reason.ROLLBACK_FAILED


class RolledBack(ReconcileError):
    """The source's render has failed, and an earlier one is applied and healthy in its place."""

    reason = Reason.ROLLED_BACK


class RollbackFailed(ReconcileError):
    reason = Reason.ROLLBACK_FAILED


class UnknownAwaitedKind(ReconcileError):
    """A typo in `kustos/wait-for`, or a CRD that is yet to come. So it is retried."""

    reason = Reason.INVALID_ANNOTATION


class Stalled(ReconcileError):
    """A failure that no retry can mend, but only an edit of the Kustomization or of the controller's flags."""


class StalledByFlag(Stalled):
    """The controller's flags forbid what the spec asks for. The spec then does not count as observed."""


class AccessDenied(StalledByFlag):
    reason = Reason.ACCESS_DENIED


class FeatureGateDisabled(StalledByFlag):
    reason = Reason.FEATURE_GATE_DISABLED


class InvalidExpression(Stalled):
    reason = Reason.INVALID_CEL_EXPRESSION


class InvalidAnnotation(Stalled):
    reason = Reason.INVALID_ANNOTATION


def describe(error: BaseException) -> str:
    """Returns an error's text. It is never empty, although `str(TimeoutError())` is."""
    return str(error).strip() or type(error).__name__


def innermost(error: BaseException) -> BaseException:
    """Returns the error that an HTTP library has wrapped. The wrappers repeat the URL, whose query may be a secret."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return error
