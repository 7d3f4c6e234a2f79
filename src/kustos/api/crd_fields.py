"""What the CRD says of each field beyond its type: a description, and the rules that the API server enforces.

The rules are kept out of the types so that decoding never refuses an object that a server has stored.
"""

from typing import Any

Facts = dict[str, Any]

_DURATION = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_ONE_KUBECONFIG = "exactly one of spec.kubeConfig.configMapRef or spec.kubeConfig.secretRef must be specified"


def _field(description: str, **rules: Any) -> Facts:
    return {"description": description, **rules}


def _selector(path: str, description: str) -> dict[str, Facts]:
    return {
        path: _field(description),
        f"{path}.group": _field("Regular expression for the API group."),
        f"{path}.version": _field("Regular expression for the API version."),
        f"{path}.kind": _field("Regular expression for the kind."),
        f"{path}.name": _field("Regular expression for the name."),
        f"{path}.namespace": _field("Regular expression for the namespace."),
        f"{path}.labelSelector": _field("Label selector that the object's labels must match."),
        f"{path}.annotationSelector": _field("Selector, in label syntax, that the object's annotations must match."),
    }


# By path, with `[]` for the items of a list.
FIELDS: dict[str, Facts] = {
    "spec": _field("What to build, and how to apply it.", required=["interval", "prune", "sourceRef"]),
    "spec.sourceRef": _field("The source whose artifact holds the manifests.", required=["kind", "name"]),
    "spec.sourceRef.apiVersion": _field("API version of the source."),
    "spec.sourceRef.kind": _field(
        "Kind of the source. ExternalArtifact needs the feature gate of that name.",
        enum=["OCIRepository", "GitRepository", "Bucket", "ExternalArtifact"],
    ),
    "spec.sourceRef.name": _field("Name of the source."),
    "spec.sourceRef.namespace": _field("Namespace of the source; by default the Kustomization's."),
    "spec.path": _field(
        "Folder to build, from the artifact's root (the default). Without a kustomization file, its YAML files are "
        "gathered recursively."
    ),
    "spec.interval": _field("Time between two runs when nothing changes, give or take the jitter.", pattern=_DURATION),
    "spec.retryInterval": _field(
        "Time from a failed reconciliation to the next; by default the interval.", pattern=_DURATION
    ),
    "spec.timeout": _field(
        "Limit on building, applying and waiting for health. By default the interval less 30s; never under 30s.",
        pattern=_DURATION,
    ),
    "spec.suspend": _field("Start no more runs. One that has begun goes on to its end."),
    "spec.prune": _field("Delete the objects of the inventory that the build no longer has."),
    "spec.deletionPolicy": _field(
        "What deleting the Kustomization does to its objects. MirrorPrune (the default) deletes them if prune is "
        "on, Delete always does, WaitForTermination also waits until they are gone, and Orphan leaves them.",
        enum=["MirrorPrune", "Delete", "WaitForTermination", "Orphan"],
    ),
    "spec.force": _field("Delete and create again an object whose immutable field changes.", default=False),
    "spec.ignore": _field("Fields that others may change without their being put back."),
    "spec.ignore[]": {"required": ["paths"]},
    "spec.ignore[].paths": _field("JSON Pointers (RFC 6901) to the fields."),
    **_selector("spec.ignore[].target", "The objects that the rule is for; by default all."),
    "spec.targetNamespace": _field("Namespace for every namespaced object.", minLength=1, maxLength=63),
    "spec.namePrefix": _field("Text put before every object's name.", minLength=1, maxLength=200),
    "spec.nameSuffix": _field("Text put after every object's name.", minLength=1, maxLength=200),
    "spec.commonMetadata": _field("Metadata for every object. It overrides the object's own keys."),
    "spec.commonMetadata.labels": _field("Labels for every object; selectors and templates are left alone."),
    "spec.commonMetadata.annotations": _field("Annotations for every object."),
    "spec.buildMetadata": _field("Annotations by which kustomize records where an object came from."),
    "spec.buildMetadata[]": {"enum": ["originAnnotations", "transformerAnnotations"]},
    "spec.components": _field("Kustomize components to add, as paths from the built folder."),
    "spec.ignoreMissingComponents": _field("Skip a component that the artifact does not have, instead of failing."),
    "spec.patches": _field("Patches applied after those of the kustomization file."),
    "spec.patches[]": {"required": ["patch"]},
    "spec.patches[].patch": _field("A strategic merge patch, or a list of JSON 6902 operations, as YAML or JSON."),
    **_selector("spec.patches[].target", "The objects to patch; by default the one that the patch names."),
    "spec.images": _field("Changes to container images."),
    "spec.images[]": {"required": ["name"]},
    "spec.images[].name": _field("The image to change, without its tag."),
    "spec.images[].newName": _field("Name to use instead."),
    "spec.images[].newTag": _field("Tag to use instead."),
    "spec.images[].digest": _field("Digest to pin the image to."),
    "spec.postBuild": _field("Variable substitution in the built objects."),
    "spec.postBuild.substitute": _field("Variables by name. They win over those of substituteFrom."),
    "spec.postBuild.substituteFrom": _field("ConfigMaps and Secrets whose keys are variables. Later ones win."),
    "spec.postBuild.substituteFrom[]": {"required": ["kind", "name"]},
    "spec.postBuild.substituteFrom[].kind": _field("Kind of the object.", enum=["Secret", "ConfigMap"]),
    "spec.postBuild.substituteFrom[].name": _field(
        "Name of the object, in the Kustomization's namespace.", minLength=1, maxLength=253
    ),
    "spec.postBuild.substituteFrom[].optional": _field("Treat a missing object as empty.", default=False),
    "spec.postBuild.substituteStrategy": _field(
        "WithVariables (the default) substitutes only if some variable is defined; Always does so regardless, "
        "so that default values are filled in.",
        enum=["WithVariables", "Always"],
    ),
    "spec.decryption": _field("How to decrypt encrypted files and objects.", required=["provider"]),
    "spec.decryption.provider": _field("The encryption format.", enum=["sops"]),
    "spec.decryption.secretRef": _field("Secret with private keys or a key service's credentials.", required=["name"]),
    "spec.decryption.secretRef.name": _field("Name of the Secret, in the Kustomization's namespace."),
    "spec.decryption.serviceAccountName": _field(
        "ServiceAccount whose workload identity asks the key service. Needs the ObjectLevelWorkloadIdentity gate."
    ),
    "spec.dependsOn": _field("Kustomizations that must be ready before this one is reconciled."),
    "spec.dependsOn[]": {"required": ["name"]},
    "spec.dependsOn[].name": _field("Name of the dependency."),
    "spec.dependsOn[].namespace": _field("Namespace of the dependency; by default this Kustomization's."),
    "spec.dependsOn[].readyExpr": _field(
        "CEL expression over `dep` and `self` that says whether the dependency is ready. It replaces the usual "
        "check, or adds to it under the AdditiveCELDependencyCheck gate."
    ),
    "spec.wait": _field("Wait for every applied object to be healthy. healthChecks is then ignored."),
    "spec.healthChecks": _field("Objects that must be healthy for the Kustomization to be ready."),
    "spec.healthChecks[]": {"required": ["kind", "name"]},
    "spec.healthChecks[].apiVersion": _field("API version of the object."),
    "spec.healthChecks[].kind": _field("Kind of the object."),
    "spec.healthChecks[].name": _field("Name of the object."),
    "spec.healthChecks[].namespace": _field("Namespace of the object."),
    "spec.healthCheckExprs": _field("CEL rules for the health of custom resources, used by wait and healthChecks."),
    "spec.healthCheckExprs[]": {"required": ["apiVersion", "current"]},
    "spec.healthCheckExprs[].apiVersion": _field("API version of the objects that the rule is for."),
    "spec.healthCheckExprs[].kind": _field("Kind that the rule is for; by default every kind of the group."),
    "spec.healthCheckExprs[].current": _field("True when the object is healthy. Tried last."),
    "spec.healthCheckExprs[].inProgress": _field("True while the object is still changing. Tried first."),
    "spec.healthCheckExprs[].failed": _field("True when the object has failed. Tried second."),
    "spec.serviceAccountName": _field(
        "ServiceAccount, in the Kustomization's namespace, as which objects are applied, pruned and checked."
    ),
    "spec.kubeConfig": _field(
        "Another cluster to apply to.",
        **{
            "x-kubernetes-validations": [
                {"message": _ONE_KUBECONFIG, "rule": "has(self.configMapRef) || has(self.secretRef)"},
                {"message": _ONE_KUBECONFIG, "rule": "!has(self.configMapRef) || !has(self.secretRef)"},
            ]
        },
    ),
    "spec.kubeConfig.secretRef": _field("Secret that holds a self-contained kubeconfig.", required=["name"]),
    "spec.kubeConfig.secretRef.name": _field("Name of the Secret, in the Kustomization's namespace."),
    "spec.kubeConfig.secretRef.key": _field("Key of the kubeconfig; by default `value`, then `value.yaml`."),
    "spec.kubeConfig.configMapRef": _field(
        "ConfigMap that names a cluster to reach by workload identity, with the keys provider, cluster, address, "
        "ca.crt, audiences and serviceAccountName.",
        required=["name"],
    ),
    "spec.kubeConfig.configMapRef.name": _field("Name of the ConfigMap, in the Kustomization's namespace."),
    "status": _field("What the controller last saw and did.", default={"observedGeneration": -1}),
    "status.observedGeneration": _field("The generation that was last reconciled; -1 before the first."),
    "status.lastHandledReconcileAt": _field("The reconcile.fluxcd.io/requestedAt value that was last acted on."),
    "status.lastAppliedRevision": _field("The source revision of the last reconciliation that succeeded."),
    "status.lastAppliedOriginRevision": _field("The revision, such as a commit, that its artifact was made from."),
    "status.lastAttemptedRevision": _field("The source revision of the last reconciliation, whatever its result."),
    "status.conditions": _field("The conditions Ready, Reconciling, Stalled and Healthy."),
    "status.conditions[]": {"required": ["lastTransitionTime", "message", "reason", "status", "type"]},
    "status.conditions[].type": _field(
        "Which condition this is.",
        maxLength=316,
        pattern=rf"^({_DNS_LABEL}(\.{_DNS_LABEL})*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$",
    ),
    "status.conditions[].status": _field("Whether it holds.", enum=["True", "False", "Unknown"]),
    "status.conditions[].reason": _field(
        "Why, in one word for programs.",
        minLength=1,
        maxLength=1024,
        pattern="^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
    ),
    "status.conditions[].message": _field("Why, for people.", maxLength=32768),
    "status.conditions[].observedGeneration": _field("The generation that it speaks of.", minimum=0),
    "status.conditions[].lastTransitionTime": _field("When it last changed.", format="date-time"),
    "status.inventory": _field("The objects that this Kustomization owns, and so may prune.", required=["entries"]),
    "status.inventory.entries": _field("One entry for each object."),
    "status.inventory.entries[]": {"required": ["id", "v"]},
    "status.inventory.entries[].id": _field("The object, as `namespace_name_group_kind`."),
    "status.inventory.entries[].v": _field("The API version that it was applied in."),
    "status.history": _field("The latest distinct results, newest first."),
    "status.history[]": {
        "required": [
            "digest",
            "firstReconciled",
            "lastReconciled",
            "lastReconciledDuration",
            "lastReconciledStatus",
            "totalReconciliations",
        ]
    },
    "status.history[].digest": _field("Digest of the built objects."),
    "status.history[].firstReconciled": _field("When this result was first reached.", format="date-time"),
    "status.history[].lastReconciled": _field("When it was last reached.", format="date-time"),
    "status.history[].lastReconciledDuration": _field("How long that last reconciliation took."),
    "status.history[].lastReconciledStatus": _field("The reason with which that reconciliation ended."),
    "status.history[].totalReconciliations": _field("How many runs had this result."),
    "status.history[].metadata": _field("The revision and origin revision of that reconciliation."),
}
