"""The kstatus convention: what every kind shares, then the rule for the object's own kind."""

import re
from collections.abc import Callable

from kustos.health import workloads
from kustos.health.status import HealthStatus, State, current, failed, in_progress
from kustos.health.view import UnreadableStatus, View

_DECIMAL = re.compile(r"-?[0-9]{1,19}")

# Kinds with no status at all, or one that is never read: they are Current unless they are being deleted.
_STATUSLESS = {
    "": {"ConfigMap", "Secret", "ServiceAccount", "Endpoints", "LimitRange", "PodTemplate", "ResourceQuota"},
    "admissionregistration.k8s.io": {
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
        "ValidatingAdmissionPolicyBinding",
        "MutatingAdmissionPolicyBinding",
    },
    "batch": {"CronJob"},
    "coordination.k8s.io": {"Lease"},
    "discovery.k8s.io": {"EndpointSlice"},
    "networking.k8s.io": {"Ingress", "IngressClass", "NetworkPolicy"},
    "node.k8s.io": {"RuntimeClass"},
    "rbac.authorization.k8s.io": {"Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"},
    "scheduling.k8s.io": {"PriorityClass"},
    "storage.k8s.io": {"StorageClass", "CSIDriver", "VolumeAttributesClass"},
}


def metadata_decides(group: str, kind: str) -> bool:
    return kind in _STATUSLESS.get(group, ())


def assess(view: View) -> HealthStatus:
    key = (view.group, view.kind)
    try:
        if key == ("batch", "Job"):  # Flux skips the shared rules here: a finished Job counts even while deleted.
            return workloads.job(view)
        return _shared_rules(view) or _BY_KIND.get(key, _ready_condition)(view)
    except UnreadableStatus as error:
        return HealthStatus(State.UNKNOWN, str(error))


def _shared_rules(view: View) -> HealthStatus | None:
    if view.text("metadata.deletionTimestamp"):
        return HealthStatus(State.TERMINATING, "being deleted")
    if lag := view.generation_lag(_observed_generation(view)):
        return in_progress(lag)
    for condition in view.conditions():
        if condition.status == "True" and condition.type in ("Reconciling", "Stalled"):
            return HealthStatus(State.FAILED if condition.type == "Stalled" else State.IN_PROGRESS, str(condition))
    return None


def _observed_generation(view: View) -> int | None:
    """Reads `status.observedGeneration`. Some operators, Argo Rollouts among them, write the number as a string."""
    status = view.get("status")
    if view.get("metadata.generation") is None or not isinstance(status, dict) or "observedGeneration" not in status:
        return None
    seen = status["observedGeneration"]
    if type(seen) is int or (isinstance(seen, str) and _DECIMAL.fullmatch(seen)):
        return int(seen)
    raise UnreadableStatus("status.observedGeneration is not an integer; this kind needs a rule in healthCheckExprs")


def _ready_condition(view: View) -> HealthStatus:
    for condition in view.conditions():
        if condition.type == "Ready" and condition.status in ("True", "False", "Unknown"):
            return HealthStatus(State.CURRENT if condition.status == "True" else State.IN_PROGRESS, str(condition))
    return _exists(view)


def _exists(_: View) -> HealthStatus:
    return current("exists")


def _service(view: View) -> HealthStatus:
    if view.text("spec.type") == "LoadBalancer" and not view.text("spec.clusterIP"):
        return in_progress("spec.clusterIP is not set yet")
    return _exists(view)


def _claim(view: View) -> HealthStatus:
    phase = view.text("status.phase")
    return current("bound") if phase == "Bound" else in_progress(f"not bound (phase {phase or 'unset'})")


def _definition(view: View) -> HealthStatus:
    for condition in view.conditions():
        match condition.type, condition.status:
            case "Established", "True":
                return current("established")
            case "Established", "False" if condition.reason != "Installing":
                return failed(str(condition))
            case "NamesAccepted", "False":
                return failed(str(condition))
    return in_progress("not established yet")


_BY_KIND: dict[tuple[str, str], Callable[[View], HealthStatus]] = {
    ("", "ConfigMap"): _exists,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): workloads.pod,
    ("", "Secret"): _exists,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apps", "DaemonSet"): workloads.daemon_set,
    ("apps", "Deployment"): workloads.deployment,
    ("apps", "ReplicaSet"): workloads.replica_set,
    ("apps", "StatefulSet"): workloads.stateful_set,
    ("batch", "CronJob"): _exists,
    ("extensions", "DaemonSet"): workloads.daemon_set,
    ("extensions", "Deployment"): workloads.deployment,
    ("extensions", "ReplicaSet"): workloads.replica_set,
    ("policy", "PodDisruptionBudget"): _exists,
}
