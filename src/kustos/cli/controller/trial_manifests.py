"""The objects that run kustos beside an existing kustomize-controller: as a shadow, or as a shard."""

from collections.abc import Sequence
from typing import Any

from kustos.cli.controller.manifests import NAME, Manifest, container, deployment_spec, rule

SHADOW = "kustos-shadow"
SHARD_LABEL = "sharding.fluxcd.io/key"
MONITORING_API = "monitoring.coreos.com/v1"

SHADOW_HEADER = """\
# A shadow of kustomize-controller. It sends only reads and dry-runs.
#
# Its rights: it may read everything, Secrets included, and impersonate ServiceAccounts. RBAC has no verb for a dry-run,
# so it also has create and patch on everything, and bind and escalate on roles. It has no update and no delete.
# The ValidatingAdmissionPolicy makes the API server refuse its writes unless they are dry-runs. No such policy covers a
# request that it makes as a tenant, or one for an admission policy or webhook. Its transport alone stops those.
# So guard its ServiceAccount as you do that of kustomize-controller, which it may impersonate too.
"""
SHARD_HEADER = f"""\
# kustos as a shard, which takes the Kustomizations labelled {SHARD_LABEL}={{key}}.
# It uses the ServiceAccount of kustomize-controller, and so has the same rights.
# Give it that controller's flags too. Without --default-service-account, for one, a tenant would get those rights.
# Before you label one, give kustomize-controller the flag --watch-label-selector=!{SHARD_LABEL}, or both would run it.
"""

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io/v1"


def shard_manifests(namespace: str, image: str, key: str, controller_flags: Sequence[str]) -> list[Manifest]:
    name = f"kustos-{key}"
    # With Flux's labels, so that `flux logs` reads it.
    labels = {"app.kubernetes.io/component": NAME, "app.kubernetes.io/part-of": "flux"}
    flags = [*controller_flags, f"--watch-label-selector={SHARD_LABEL}={key}"]
    spec = deployment_spec(labels, container(namespace, image, flags), app=name)
    return [_manifest("apps/v1", "Deployment", name, labels, namespace, spec=spec)]


def shadow_manifests(namespace: str, image: str, controller_flags: Sequence[str]) -> list[Manifest]:
    """Returns the shadow's objects in an order to apply them in: the policy before the rights that it narrows."""
    labels, role = {"app.kubernetes.io/name": SHADOW}, f"{SHADOW}-{namespace}"
    shadow = container(namespace, image, ()) | {"args": [*controller_flags, "--shadow"]}
    spec = deployment_spec(labels, shadow, app=SHADOW)
    spec["template"]["spec"]["serviceAccountName"] = SHADOW
    del spec["template"]["spec"]["priorityClassName"]  # It must never displace a workload.
    rules = [
        rule("*", ["*"], ["get", "list", "watch", "create", "patch"]),
        rule(_RBAC, ["clusterroles", "roles"], ["bind", "escalate"]),
        rule("", ["serviceaccounts"], ["impersonate"]),
    ]
    binding: Manifest = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": SHADOW, "namespace": namespace}],
    }
    enforced = {"policyName": role, "validationActions": ["Deny"]}
    scraped = {"selector": {"matchLabels": {"app": SHADOW}}, "podMetricsEndpoints": [_ENDPOINT]}
    return [
        _manifest(_ADMISSION, "ValidatingAdmissionPolicy", role, labels, spec=_only_dry_runs(namespace)),
        _manifest(_ADMISSION, "ValidatingAdmissionPolicyBinding", role, labels, spec=enforced),
        _manifest("v1", "ServiceAccount", SHADOW, labels, namespace),
        _manifest(f"{_RBAC}/v1", "ClusterRole", role, labels, rules=rules),
        _manifest(f"{_RBAC}/v1", "ClusterRoleBinding", role, labels, **binding),
        _manifest("apps/v1", "Deployment", SHADOW, labels, namespace, spec=spec),
        _manifest(MONITORING_API, "PodMonitor", SHADOW, labels, namespace, spec=scraped),
        _manifest(MONITORING_API, "PrometheusRule", SHADOW, labels, namespace, spec=_alerts(namespace)),
    ]


# Without `honorLabels`, the Pod's namespace would replace the Kustomization's.
_ENDPOINT = {"port": "http-prom", "honorLabels": True}


def _only_dry_runs(namespace: str) -> Manifest:
    everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}
    is_shadow = f"request.userInfo.username == 'system:serviceaccount:{namespace}:{SHADOW}'"
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [everything]},
        "matchConditions": [{"name": "shadow", "expression": is_shadow}],
        "validations": [{"expression": "request.dryRun == true", "message": "the shadow may only read and dry-run"}],
    }


def _alerts(namespace: str) -> Manifest:
    subject = "Kustomization {{ $labels.namespace }}/{{ $labels.name }}"
    where = f"`kubectl -n {namespace} logs deployment/{SHADOW}` has the details."

    def alert(name: str, expression: str, lasting: str, severity: str, summary: str) -> Manifest:
        annotations = {"summary": summary, "description": where}
        return {
            "alert": name,
            "expr": expression,
            "for": lasting,
            "labels": {"severity": severity},
            "annotations": annotations,
        }

    disagrees, unchecked = f"kustos would come to another result for {subject}.", f"kustos cannot check {subject}."
    rules = [
        alert("KustosShadowDisagrees", "kustos_shadow_disagreements > 0", "0m", "warning", disagrees),
        alert("KustosShadowCannotCheck", "kustos_shadow_unchecked > 0", "1h", "info", unchecked),
        alert("KustosShadowIsAbsent", "absent(kustos_shadow_unchecked)", "1h", "info", "No shadow is being scraped."),
    ]
    return {"groups": [{"name": SHADOW, "rules": rules}]}


def _manifest(
    api_version: str, kind: str, name: str, labels: dict[str, str], namespace: str = "", **body: Any
) -> Manifest:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": dict(labels)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
