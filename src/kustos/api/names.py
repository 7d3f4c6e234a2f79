"""The names that Flux's other programs and existing clusters rely on."""

from enum import StrEnum

CONTROLLER = "kustomize-controller"
FIELD_MANAGER = CONTROLLER
STATUS_MANAGER = f"gotk-{CONTROLLER}"
FINALIZER = "finalizers.fluxcd.io"

GROUP = "kustomize.toolkit.fluxcd.io"
API_VERSION = f"{GROUP}/v1"
KIND = "Kustomization"
SOURCE_GROUP = "source.toolkit.fluxcd.io"

OWNER_NAME = f"{GROUP}/name"
OWNER_NAMESPACE = f"{GROUP}/namespace"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
ORIGIN_REVISION = "org.opencontainers.image.revision"

EVENT_REVISION = f"{GROUP}/revision"
EVENT_ORIGIN_REVISION = f"{GROUP}/originRevision"
EVENT_COMMIT_STATUS = f"{GROUP}/commit_status"

# In a history entry's metadata: the reasons of the warnings that its render gave, with commas between them.
WARNINGS_KEY = "kustos/warnings"

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"
HEALTHY = "Healthy"
PLANNED = "Planned"
DRIFTED = "Drifted"
PRUNE_DEFERRED = "PruneDeferred"
PINNED = "Pinned"


class Reason(StrEnum):
    """Reasons of conditions and events."""

    ACCESS_DENIED = "AccessDenied"
    ARTIFACT_FAILED = "ArtifactFailed"
    BUILD_FAILED = "BuildFailed"
    DEPENDENCY_NOT_READY = "DependencyNotReady"
    FEATURE_GATE_DISABLED = "FeatureGateDisabled"
    HEALTH_CHECK_CANCELED = "HealthCheckCanceled"
    HEALTH_CHECK_FAILED = "HealthCheckFailed"
    INVALID_CEL_EXPRESSION = "InvalidCELExpression"
    PROGRESSING = "Progressing"
    PROGRESSING_WITH_RETRY = "ProgressingWithRetry"
    PRUNE_FAILED = "PruneFailed"
    RECONCILIATION_FAILED = "ReconciliationFailed"
    RECONCILIATION_SUCCEEDED = "ReconciliationSucceeded"
    SUCCEEDED = "Succeeded"

    # Upstream has none of these.
    AWAITING_TERMINATION = "AwaitingTermination"
    BUILD_WARNING = "BuildWarning"
    DRIFT_CONTESTED = "DriftContested"
    DRIFT_CORRECTED = "DriftCorrected"
    DRIFT_DETECTED = "DriftDetected"
    INVALID_ANNOTATION = "InvalidAnnotation"
    OUTSIDE_WINDOW = "OutsideWindow"
    OWNERSHIP_CONFLICT = "OwnershipConflict"
    PINNED = "Pinned"
    PLAN_FAILED = "PlanFailed"
    PLAN_SUCCEEDED = "PlanSucceeded"
    PRUNE_DEFERRED = "PruneDeferred"
    PRUNE_REFUSED = "PruneRefused"
    RESUMED = "Resumed"
    REVISION_NOT_KEPT = "RevisionNotKept"
    ROLLBACK_FAILED = "RollbackFailed"
    ROLLED_BACK = "RolledBack"
    SUSPENDED = "Suspended"
    UNKNOWN_FIELD = "UnknownField"
