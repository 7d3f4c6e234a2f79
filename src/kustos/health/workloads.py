"""Verdicts for Pods and for the kinds that run them."""

import time
from datetime import datetime

from kustos.health.status import HealthStatus, State, current, failed, in_progress
from kustos.health.view import UnreadableStatus, View

_NO_PROGRESS_DEADLINE = 2**31 - 1
_SCHEDULING_GRACE = 15.0


def deployment(view: View) -> HealthStatus:
    for condition in view.conditions():
        if (condition.type, condition.reason) == ("Progressing", "ProgressDeadlineExceeded"):
            return failed(str(condition))
    wanted = view.count("spec.replicas", 1)
    if gap := _shortfall(view, wanted, "replicas", "updatedReplicas") or _surplus(view, wanted):
        return gap
    if gap := _shortfall(view, view.count("status.updatedReplicas"), "availableReplicas"):
        return gap
    if gap := _shortfall(view, wanted, "readyReplicas"):
        return gap
    # With no deadline the Deployment controller never writes a Progressing condition.
    if view.count("spec.progressDeadlineSeconds", _NO_PROGRESS_DEADLINE) != _NO_PROGRESS_DEADLINE:
        progressing = view.condition("Progressing", "True")
        if progressing is None or progressing.reason != "NewReplicaSetAvailable":
            return in_progress("the new ReplicaSet is not available")
    if not view.condition("Available", "True"):
        return in_progress("the Available condition is not True")
    return current(f"{wanted} replicas available")


def stateful_set(view: View) -> HealthStatus:
    if view.text("spec.updateStrategy.type") == "OnDelete":
        return current("the OnDelete strategy has no rollout to wait for")
    wanted = view.count("spec.replicas", 1)
    if gap := _shortfall(view, wanted, "replicas", "readyReplicas") or _surplus(view, wanted):
        return gap
    partition = view.count("spec.updateStrategy.rollingUpdate.partition", -1)
    if partition != -1:
        return _shortfall(view, wanted - partition, "updatedReplicas") or current("the partition is rolled out")
    if gap := _shortfall(view, wanted, "currentReplicas"):
        return gap
    if view.text("status.currentRevision") != view.text("status.updateRevision"):
        return in_progress(f"revision {view.text('status.updateRevision')} is not current yet")
    return current(f"{wanted} replicas ready")


def replica_set(view: View) -> HealthStatus:
    if failure := view.condition("ReplicaFailure", "True"):
        return in_progress(str(failure))
    wanted = view.count("spec.replicas", 1)
    return (
        _shortfall(view, wanted, "fullyLabeledReplicas", "availableReplicas", "readyReplicas")
        or _surplus(view, wanted)
        or current(f"{wanted} replicas available")
    )


def daemon_set(view: View) -> HealthStatus:
    # All its counts are zero until the controller has seen it, which would pass for a finished rollout.
    for path in ("metadata.generation", "status.observedGeneration", "status.desiredNumberScheduled"):
        if view.count(path, -1) == -1:
            return in_progress(f"{path} is not set yet")
    wanted = view.count("status.desiredNumberScheduled")
    counts = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
    return _shortfall(view, wanted, *counts) or current(f"{wanted} Pods ready")


def job(view: View) -> HealthStatus:
    """Judges a Job. Flux waits for a Job to end, where plain kstatus is content once it has started."""
    if view.get("spec.suspend") is True:
        return current("suspended")
    for condition in view.conditions():
        if condition.status == "True" and condition.type in ("Complete", "Failed"):
            return HealthStatus(State.CURRENT if condition.type == "Complete" else State.FAILED, str(condition))
    if not view.text("status.startTime"):
        return in_progress("not started")
    return in_progress(
        ", ".join(f"{view.count(f'status.{name}')} {name}" for name in ("active", "succeeded", "failed"))
    )


def pod(view: View) -> HealthStatus:
    match phase := view.text("status.phase"):
        case "Succeeded" | "Failed":
            return current(f"ended in phase {phase}")
        case "Running":
            return _running_pod(view)
        case "Pending":
            return _pending_pod(view)
        case "":
            return in_progress("status.phase is not set yet")
    raise UnreadableStatus(f"the Pod's phase is {phase}")


def _running_pod(view: View) -> HealthStatus:
    if view.condition("Ready", "True"):
        return current("ready")
    containers = map(View, view.get("status.containerStatuses") or ())
    if crashing := [c.text("name") for c in containers if c.text("state.waiting.reason") == "CrashLoopBackOff"]:
        return failed(f"CrashLoopBackOff in container {', '.join(crashing)}")
    return in_progress("running, but not ready")


def _pending_pod(view: View) -> HealthStatus:
    unscheduled = view.condition("PodScheduled", "False")
    if unscheduled is None or unscheduled.reason != "Unschedulable":
        return in_progress("pending")
    created = view.text("metadata.creationTimestamp")
    grace_left = datetime.fromisoformat(created).timestamp() + _SCHEDULING_GRACE - time.time() if created else 0
    if grace_left > 0:
        return HealthStatus(State.IN_PROGRESS, str(unscheduled), recheck_after=grace_left)
    return failed(str(unscheduled))


def pod_selector(view: View) -> str:
    """Returns the workload's `spec.selector` in the syntax of a list request."""
    terms = [f"{key}={value}" for key, value in sorted((view.get("spec.selector.matchLabels") or {}).items())]
    forms = {"In": "{0} in ({1})", "NotIn": "{0} notin ({1})", "Exists": "{0}", "DoesNotExist": "!{0}"}
    for term in view.get("spec.selector.matchExpressions") or ():
        terms.append(forms[term["operator"]].format(term["key"], ",".join(term.get("values") or ())))
    return ",".join(terms)


def _shortfall(view: View, wanted: int, *counts: str) -> HealthStatus | None:
    for name in counts:
        if (actual := view.count(f"status.{name}")) < wanted:
            return in_progress(f"{name}: {actual}/{wanted}")
    return None


def _surplus(view: View, wanted: int) -> HealthStatus | None:
    extra = view.count("status.replicas") - wanted
    return in_progress(f"{extra} old replicas still to terminate") if extra > 0 else None
