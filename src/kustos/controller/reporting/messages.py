"""The wording of conditions, Events and log lines. Nothing here is masked yet."""

from collections.abc import Mapping, Sequence

from kustos.api.errors import InvalidExpression, ReconcileError, describe
from kustos.api.names import Reason
from kustos.api.prune_record import Cause
from kustos.api.refs import describe_entry
from kustos.kube.errors import KubeError
from kustos.prune.decision import Defer

_URGENCY = {cause: rank for rank, cause in enumerate(Cause)}


def failure(error: Exception) -> str:
    """Returns the Ready message for an error. One that nothing expects is called internal."""
    if isinstance(error, InvalidExpression):
        return f"Reconciliation failed terminally due to configuration error: {describe(error)}"
    if isinstance(error, ReconcileError | KubeError):
        return describe(error)
    return f"internal error: {type(error).__name__}: {describe(error)}"


def build_warnings(lines: Sequence[str]) -> dict[Reason, list[str]]:
    """Sorts a render's warnings by the reason of their Event."""
    about_fields = [each for each in lines if "unknown field" in each or "were dropped" in each]
    return {
        Reason.UNKNOWN_FIELD: about_fields,
        Reason.BUILD_WARNING: [each for each in lines if each not in about_fields],
    }


def waiting_event(reason: Reason, message: str) -> str:
    is_dependency = reason is Reason.DEPENDENCY_NOT_READY
    return f"Dependencies do not meet ready condition: {message}" if is_dependency else message


def deferrals(deferred: Mapping[str, Defer]) -> dict[str, str]:
    """Returns a line for each deferred inventory entry, the most urgent first."""
    ordered = sorted(deferred, key=lambda entry: (_URGENCY[deferred[entry].cause], entry))
    return {entry: deferred[entry].describe(describe_entry(entry)) for entry in ordered}


def change_log(lines: str, *, grouped: bool) -> Mapping[str, object]:
    """Turns the lines of a change Event into upstream's log field: an action by object, or objects by action."""
    actions = {name: word for name, _, word in (line.rpartition(" ") for line in lines.splitlines())}
    if grouped:
        return {word: [name for name in actions if actions[name] == word] for word in set(actions.values())}
    return actions
