"""The objects that run the controller. Names, labels, ports and limits are those that Flux's tools expect."""

from collections.abc import Sequence
from typing import Any

from kustos.api.crd import kustomization_crd
from kustos.api.extensions import USUAL_KEPT_REVISIONS

NAME = "kustomize-controller"

_LABELS = {"app.kubernetes.io/component": NAME, "app.kubernetes.io/part-of": "flux"}
_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]

Manifest = dict[str, Any]


def manifests(namespace: str, image: str, controller_flags: Sequence[str] = ()) -> list[Manifest]:
    """Returns the objects of an installation, in an order in which they can be applied."""
    labels = _LABELS | {"app.kubernetes.io/instance": namespace}
    role, lease_role, kept_role = f"kustos-{namespace}", "kustos-leader-election", "kustos-kept-revisions"

    def manifest(api_version: str, kind: str, name: str, *, namespaced: bool = False, **body: Any) -> Manifest:
        metadata = {"name": name, **({"namespace": namespace} if namespaced else {}), "labels": dict(labels)}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def binding(kind: str, name: str, role_name: str) -> Manifest:
        return manifest(
            f"{_RBAC}/v1",
            f"{kind}Binding",
            name,
            namespaced=kind == "Role",
            roleRef={"apiGroup": _RBAC, "kind": kind, "name": role_name},
            subjects=[{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        )

    crd = kustomization_crd()
    crd["metadata"]["labels"] = dict(labels)
    lease_rules = [rule("coordination.k8s.io", ["leases"], ["get", "create", "update"])]
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        crd,
        manifest("v1", "ServiceAccount", NAME, namespaced=True),
        manifest(f"{_RBAC}/v1", "ClusterRole", role, rules=_controller_rules()),
        binding("ClusterRole", role, role),
        # For Kustomizations that name no ServiceAccount. Under --default-service-account there are none.
        binding("ClusterRole", f"kustos-reconciler-{namespace}", "cluster-admin"),
        manifest(f"{_RBAC}/v1", "Role", lease_role, namespaced=True, rules=lease_rules),
        binding("Role", lease_role, lease_role),
        manifest(
            f"{_RBAC}/v1", "Role", kept_role, namespaced=True, rules=[rule("", ["secrets"], ["create", "delete"])]
        ),
        binding("Role", kept_role, kept_role),
        manifest(
            "apps/v1",
            "Deployment",
            NAME,
            namespaced=True,
            spec=deployment_spec(labels, container(namespace, image, controller_flags)),
        ),
    ]


def rule(group: str, resources: list[str], verbs: list[str]) -> Manifest:
    return {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}


def _controller_rules() -> list[Manifest]:
    """Returns the RBAC rules for what the controller does as itself."""
    return [
        rule("kustomize.toolkit.fluxcd.io", ["kustomizations"], [*_READ, "patch"]),
        rule("kustomize.toolkit.fluxcd.io", ["kustomizations/status"], ["get", "patch"]),
        rule("source.toolkit.fluxcd.io", ["buckets", "externalartifacts", "gitrepositories", "ocirepositories"], _READ),
        rule("", ["configmaps", "secrets", "serviceaccounts"], _READ),
        rule("", ["serviceaccounts"], ["impersonate"]),
        rule("", ["serviceaccounts/token"], ["create"]),
        rule("", ["events"], ["create", "patch"]),
    ]


def deployment_spec(labels: dict[str, str], manager: Manifest, *, app: str = NAME) -> Manifest:
    return {
        "replicas": 1,
        "selector": {"matchLabels": {"app": app}},
        "template": {
            "metadata": {
                "labels": {"app": app, **labels},
                "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
            },
            "spec": {
                "serviceAccountName": NAME,
                "priorityClassName": "system-cluster-critical",
                "nodeSelector": {"kubernetes.io/os": "linux"},
                "terminationGracePeriodSeconds": 60,
                "securityContext": {"fsGroup": 1337},  # Makes a projected identity token readable.
                "containers": [manager],
                "volumes": [{"name": "temp", "emptyDir": {}}],
            },
        },
    }


def container(namespace: str, image: str, controller_flags: Sequence[str]) -> Manifest:
    return {
        "name": "manager",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": [
            f"--events-addr=http://notification-controller.{namespace}.svc.cluster.local./",
            "--watch-all-namespaces=true",
            "--log-level=info",
            "--log-encoding=json",
            "--enable-leader-election",
            f"--keep-revisions={USUAL_KEPT_REVISIONS}",
            *controller_flags,
        ],
        "env": [{"name": "RUNTIME_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "ports": [
            {"name": "http-prom", "containerPort": 8080, "protocol": "TCP"},
            {"name": "healthz", "containerPort": 9440, "protocol": "TCP"},
        ],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "healthz"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "healthz"}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [{"name": "temp", "mountPath": "/tmp"}],
    }
