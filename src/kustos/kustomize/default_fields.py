"""The fields that kustomize's transformers touch unless told more. Its gaps are kept: results depend on them."""

from kustos.kustomize.model import Configuration, FieldSpec, NameReference

_POD_SPECS = {"Pod": "spec", "PodTemplate": "template/spec", "CronJob": "spec/jobTemplate/spec/template/spec"}
_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"


def _gvk(kind: str) -> tuple[str, str, str]:
    """Parses "Kind", "version:Kind", "group/Kind" or "group/version:Kind", where "*" is any kind."""
    group, _, rest = kind.partition("/") if "/" in kind else ("", "", kind)
    version, _, kind = rest.rpartition(":")
    return group, version, kind.strip("*")


def _fields(kinds: str, *paths: str, create: bool = False) -> list[FieldSpec]:
    return [FieldSpec(*_gvk(kind), path, create) for kind in kinds.split() for path in paths]


def _in_pods(kinds: str, *paths: str) -> list[FieldSpec]:
    return [
        FieldSpec(*_gvk(kind), f"{_POD_SPECS.get(_gvk(kind)[2], 'spec/template/spec')}/{path}")
        for kind in kinds.split()
        for path in paths
    ]


def _in_containers(*paths: str) -> list[str]:
    return [f"{group}/{path}" for group in ("containers", "initContainers") for path in paths]


def _in_templates(field: str, stateful_set: str) -> list[FieldSpec]:
    workloads = f"v1:ReplicationController Deployment ReplicaSet DaemonSet {stateful_set} batch/Job"
    return [
        *_fields("*", f"metadata/{field}", create=True),
        *_fields(workloads, f"spec/template/metadata/{field}", create=True),
        *_fields("batch/CronJob", f"spec/jobTemplate/metadata/{field}", create=True),
        *_fields("batch/CronJob", f"spec/jobTemplate/spec/template/metadata/{field}", create=True),
    ]


def _selectors() -> list[FieldSpec]:
    terms = (
        "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
        "requiredDuringSchedulingIgnoredDuringExecution",
    )
    placements = [f"affinity/{rule}/{term}" for rule in ("podAffinity", "podAntiAffinity") for term in terms]
    placements.append("topologySpreadConstraints")
    peers = ("spec", "spec/ingress/from", "spec/egress/to")
    return [
        *_fields("v1:Service v1:ReplicationController", "spec/selector", create=True),
        *_fields("Deployment ReplicaSet DaemonSet apps/StatefulSet", "spec/selector/matchLabels", create=True),
        *_fields("batch/Job policy/PodDisruptionBudget", "spec/selector/matchLabels"),
        *_fields("batch/CronJob", "spec/jobTemplate/spec/selector/matchLabels"),
        *_in_pods("apps/Deployment apps/StatefulSet", *(f"{path}/labelSelector/matchLabels" for path in placements)),
        *_fields("networking.k8s.io/NetworkPolicy", *(f"{peer}/podSelector/matchLabels" for peer in peers)),
    ]


def _name_references() -> list[NameReference]:
    mounters = "v1:Pod PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob"
    runners = "Pod StatefulSet Deployment ReplicationController CronJob Job DaemonSet"
    rules = _fields("Role ClusterRole", "rules/resourceNames")
    nginx = r"metadata/annotations/nginx.ingress.kubernetes.io\/"
    scaled = _fields("HorizontalPodAutoscaler", "spec/scaleTargetRef/name")
    webhooks = f"{_ADMISSION}/ValidatingWebhookConfiguration {_ADMISSION}/MutatingWebhookConfiguration"
    referrers = {
        **dict.fromkeys(("Deployment", "ReplicationController", "ReplicaSet", "StatefulSet"), scaled),
        "v1:ConfigMap": [
            *_in_pods(mounters, "volumes/configMap/name", "volumes/projected/sources/configMap/name"),
            *_in_pods(mounters, *_in_containers("env/valueFrom/configMapKeyRef/name", "envFrom/configMapRef/name")),
            *_fields("Node", "spec/configSource/configMap"),
            *_fields("Ingress", nginx + "fastcgi-params-configmap"),
            *rules,
        ],
        "v1:Secret": [
            *_in_pods(mounters, "volumes/secret/secretName", "volumes/projected/sources/secret/name"),
            *_in_pods(mounters, *_in_containers("env/valueFrom/secretKeyRef/name", "envFrom/secretRef/name")),
            *_in_pods(mounters, "imagePullSecrets/name"),
            *_in_pods("serving.knative.dev/v1:Service", "containers/env/valueFrom/secretKeyRef/name"),
            *_fields("Ingress", "spec/tls/secretName", r"metadata/annotations/ingress.kubernetes.io\/auth-secret"),
            # Listed twice in kustomize too, so a chain of renames is followed one step further here.
            *_fields("Ingress", nginx + "auth-secret", nginx + "auth-tls-secret", "spec/tls/secretName"),
            *_fields("ServiceAccount", "imagePullSecrets/name"),
            *_fields("StorageClass", "parameters/secretName", "parameters/secretRef"),
            *_fields("StorageClass", "parameters/adminSecretName", "parameters/userSecretName"),
            *_fields("PersistentVolume", "spec/azureFile/secretName"),
            *rules,
        ],
        "v1:Service": [
            *_fields("apps/StatefulSet", "spec/serviceName"),
            *_fields("Ingress", "spec/rules/http/paths/backend/serviceName", "spec/backend/serviceName"),
            *_fields("Ingress", "spec/rules/http/paths/backend/service/name", "spec/defaultBackend/service/name"),
            *_fields("apiregistration.k8s.io/APIService", "spec/service/name"),
            *_fields(webhooks, "webhooks/clientConfig/service"),
        ],
        f"{_RBAC}/Role": _fields(f"{_RBAC}/RoleBinding", "roleRef/name"),
        f"{_RBAC}/ClusterRole": _fields(f"{_RBAC}/RoleBinding {_RBAC}/ClusterRoleBinding", "roleRef/name"),
        "v1:ServiceAccount": [
            *_fields(f"{_RBAC}/RoleBinding {_RBAC}/ClusterRoleBinding", "subjects"),
            *_in_pods(runners, "serviceAccountName"),
        ],
        "v1:PersistentVolumeClaim": _in_pods(runners, "volumes/persistentVolumeClaim/claimName"),
        "v1:PersistentVolume": [
            *_fields("PersistentVolumeClaim", "spec/volumeName"),
            *_fields("ClusterRole", "rules/resourceNames"),
        ],
        "storage.k8s.io/v1:StorageClass": [
            *_fields("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
            *_fields("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
        ],
        "scheduling.k8s.io/v1:PriorityClass": _in_pods(runners, "priorityClassName"),
        f"{_ADMISSION}/ValidatingAdmissionPolicy": _fields(
            f"{_ADMISSION}/ValidatingAdmissionPolicyBinding", "spec/policyName"
        ),
        # IngressClass is missing on purpose: kustomize's entry for it has a wrong group, and matches nothing.
    }
    return [NameReference(*_gvk(kind), specs) for kind, specs in referrers.items()]


def default_configuration() -> Configuration:
    template_labels = [
        *_in_templates("labels", "apps/StatefulSet"),
        *_fields("apps/StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels", create=True),
    ]
    images = ("containers[]/image", "initContainers[]/image", "volumes[]/image/reference")
    expanded = _in_containers("args", "command", "env/value", "volumeMounts/mountPath")
    return Configuration(
        name_prefix=_fields("*", "metadata/name"),
        name_suffix=_fields("*", "metadata/name"),
        namespace=[
            *_fields("Namespace", "metadata/name", create=True),
            *_fields("apiregistration.k8s.io/APIService", "spec/service/namespace", create=True),
            *_fields(
                "apiextensions.k8s.io/CustomResourceDefinition",
                "spec/conversion/webhook/clientConfig/service/namespace",
            ),
        ],
        common_labels=_selectors() + template_labels,
        template_labels=template_labels,
        common_annotations=_in_templates("annotations", "StatefulSet"),
        images=_fields(
            "*", *(f"{pod}/{path}" for pod in ("spec", "spec/template/spec") for path in images), create=True
        ),
        replicas=_fields("Deployment ReplicationController ReplicaSet StatefulSet", "spec/replicas", create=True),
        var_reference=[
            *_in_pods("CronJob DaemonSet Deployment Job Pod ReplicaSet StatefulSet", *expanded),
            *_in_pods("DaemonSet Deployment Job Pod ReplicaSet", "volumes/nfs/server"),
            *_fields("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
            *_fields("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
            *_fields("PersistentVolume", "spec/nfs/server"),
            *_fields("Deployment", "spec/template/metadata/annotations"),
            *_fields("Ingress", "spec/rules/host", "spec/tls/hosts", "spec/tls/secretName"),
            *_fields("Service", "spec/ports/port", "spec/ports/targetPort"),
            *_fields("*", "metadata/labels", "metadata/annotations"),
        ],
        name_reference=_name_references(),
    )
