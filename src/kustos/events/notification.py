"""Words an event for notification-controller, so that only a verdict moves a commit status or an incident.

notification-controller takes an event for a verdict unless its reason is `Progressing`. Its PagerDuty provider opens an
incident for any error, and resolves it for anything else. Its Git providers set a commit status for any error, and for
any event that names a commit. So a suspension would turn a failed commit green, and a mere warning would page someone.

An event that is no verdict is therefore posted as `Progressing`, which those providers pass over. Gitea's takes that
for "pending", so the event also loses the keys by which a provider finds a commit or a pull request. It keeps its
severity and its message, so chat alerts and their filters still work, and its own reason travels in the metadata.
"""

from kustos.api.meta import Json
from kustos.api.names import CONTROLLER, EVENT_COMMIT_STATUS, EVENT_ORIGIN_REVISION, EVENT_REVISION, GROUP, Reason
from kustos.events.event import ANNOTATION_PREFIX, Event

# The reasons that are posted as they are. Add one only if its event should set a commit's status, and open or resolve
# an incident. `RolledBack` names a commit whose render has failed. `RollbackFailed` may name one that is not to blame.
VERDICTS = frozenset(
    {
        Reason.ACCESS_DENIED,
        Reason.ARTIFACT_FAILED,
        Reason.BUILD_FAILED,
        Reason.DEPENDENCY_NOT_READY,
        Reason.FEATURE_GATE_DISABLED,
        Reason.HEALTH_CHECK_FAILED,
        Reason.INVALID_ANNOTATION,
        Reason.INVALID_CEL_EXPRESSION,
        Reason.PROGRESSING,
        Reason.PRUNE_FAILED,
        Reason.RECONCILIATION_FAILED,
        Reason.RECONCILIATION_SUCCEEDED,
        Reason.ROLLED_BACK,
    }
)
OWN_REASON = f"{GROUP}/reason"

_NAMES_A_CHANGE = frozenset(
    {EVENT_REVISION, EVENT_ORIGIN_REVISION, EVENT_COMMIT_STATUS}
    | {ANNOTATION_PREFIX + key for key in ("commit", "change_request", "revision", "originRevision")}
)


def notification_for(event: Event, instance: str) -> Json:
    """Returns the body to post to notification-controller."""
    reason, metadata = event.reason, event.metadata
    if reason not in VERDICTS:
        metadata = {key: value for key, value in metadata.items() if key not in _NAMES_A_CHANGE} | {OWN_REASON: reason}
        reason = Reason.PROGRESSING.value
    return {
        "involvedObject": event.involved,
        "severity": "error" if event.is_error else "info",
        "timestamp": event.timestamp,
        "message": event.message,
        "reason": reason,
        **({"metadata": metadata} if metadata else {}),
        "reportingController": CONTROLLER,
        "reportingInstance": instance,
    }
