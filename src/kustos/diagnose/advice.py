"""What to do about a cause. The patterns fit both upstream's messages and ours."""

import re
import shlex

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import Reason
from kustos.api.refs import ObjectRef

# A reason (None for any), a pattern in the message, and the advice. The first match wins.
_RULES: tuple[tuple[Reason | None, str, str], ...] = (
    (Reason.INVALID_ANNOTATION, "", "Correct or remove that annotation. Nothing is applied until then."),
    (Reason.INVALID_CEL_EXPRESSION, "", "Correct the CEL expression in the spec. Nothing is retried until then."),
    (Reason.FEATURE_GATE_DISABLED, "", "Turn that gate on in the controller's --feature-gates, or stop using it."),
    (Reason.ACCESS_DENIED, "feature gate", "Turn that gate on in the controller's --feature-gates, or stop using it."),
    (Reason.ACCESS_DENIED, "", "The controller refuses this reference. Keep it within the Kustomization's namespace."),
    (Reason.OUTSIDE_WINDOW, "", "Wait for the window, or let this revision through: {reconcile} --ignore-window"),
    (Reason.ROLLED_BACK, "", "Commit a fix. To try the same revision again instead: {reconcile}"),
    (Reason.ROLLBACK_FAILED, "^the kept revision", "Pin it to another change, or return to the source: {unpin}"),
    (Reason.ROLLBACK_FAILED, " is held, since", "If these deletions are meant, approve them: {approve}"),
    (Reason.ROLLBACK_FAILED, "", "Commit a fix, or pin it to another change. To list them: {history}"),
    (Reason.ARTIFACT_FAILED, "path not found", "Correct spec.path, or commit the folder {path} to the source."),
    (Reason.ARTIFACT_FAILED, "", "Check that source-controller runs, and that the controller can reach its Service."),
    (None, "limit-to-namespace", "Move the object into the allowed namespace, or apply it from another Kustomization."),
    (None, "is SOPS.encrypted", "Set spec.decryption, with provider sops and a secretRef that holds the key."),
    (
        Reason.BUILD_FAILED,
        r"(?i)decrypt(ion|ing)? |\bsops\b",
        "Check that the Secret in spec.decryption holds a key for one of the file's recipients.",
    ),
    (
        None,
        "variable not set|is not set",
        "Define the variable in spec.postBuild, give it a default (${{name:=value}}), or escape it ($${{name}}).",
    ),
    (None, "(?i)substitute ?from", "Create that ConfigMap or Secret in {namespace}, or mark its entry optional: true."),
    (Reason.BUILD_FAILED, "", "Fix the files in the source. Try the fix first: {diff}"),
    (None, "(?i)kubeconfig|kube client", "Check the Secret or ConfigMap in spec.kubeConfig, and that cluster."),
    (None, "namespace not specified", "Set spec.targetNamespace, or give the object a namespace."),
    (None, r'namespaces "[^"]*" not found', "Add the Namespace to the source, or depend on what creates it."),
    (None, "no matches for kind", "Install the kind's CRD first, and name what installs it in spec.dependsOn."),
    (None, "failed calling webhook", "An admission webhook does not answer. Repair its Service or its Pods."),
    (None, "denied (the )?request", "An admission policy refuses the object. Change the object, or the policy."),
    (None, 'User "[^"]*" cannot ', "Grant that right to {identity}, or take the object out of the source."),
    (
        None,
        "immutable",
        "The field cannot change in place. Undo the change, or annotate the object with "
        "kustomize.toolkit.fluxcd.io/force: enabled to have it deleted and created again.",
    ),
    (Reason.PRUNE_FAILED, "", "Remove what blocks the deletion. The objects stay in the inventory until they go."),
    (None, "dry-run failed|is invalid", "Correct the object in the source. Try the fix first: {diff}"),
)
_FALLBACK = "Fix what the message names, then retry at once: {reconcile}"

_POD_ADVICE = (
    ("ImagePull|ErrImage|InvalidImageName", "Check the image's name and tag, and the Pod's imagePullSecrets."),
    ("OOMKilled", "The container runs out of memory. Raise its limit."),
    ("CrashLoopBackOff|exited", "Read why it exits: {logs}"),
    ("CreateContainerConfigError", "Create the ConfigMap or Secret that the container needs, or correct its name."),
    ("Unschedulable", "No node fits the Pod. Lower its requests, loosen its constraints, or add a node."),
)


def kustos_command(verb: str, key: Key) -> str:
    return shlex.join(["kustos", verb, key.name, "-n", key.namespace])


def kubectl_describe(ref: ObjectRef) -> str:
    kind = f"{ref.kind.lower()}.{ref.group}" if ref.group else ref.kind.lower()
    return shlex.join(["kubectl", "describe", kind, ref.name, *(["-n", ref.namespace] if ref.namespace else [])])


def for_failure(ks: Kustomization, reason: str, message: str) -> str:
    matches = (text for wanted, pattern, text in _RULES if wanted in (None, reason) and re.search(pattern, message))
    account = ks.spec.service_account_name
    return next(matches, _FALLBACK).format(
        path=ks.spec.path or ".",
        namespace=ks.key.namespace,
        identity=f"ServiceAccount {ks.key.namespace}/{account}" if account else "the user that the message names",
        diff=f"{kustos_command('diff', ks.key)} --path {shlex.quote(ks.spec.path or '.')}",
        **{verb: kustos_command(verb, ks.key) for verb in ("reconcile", "approve", "history", "unpin")},
    )


def for_pod(ref: ObjectRef, trouble: str) -> str:
    logs = shlex.join(["kubectl", "logs", ref.name, "-n", ref.namespace, "--all-containers", "--previous"])
    matches = (text.format(logs=logs) for pattern, text in _POD_ADVICE if re.search(pattern, trouble))
    return next(matches, f"Look at its probes and events: {kubectl_describe(ref)}")


def for_source(ref: ObjectRef, message: str) -> str:
    if re.search(r"(?i)auth|credential|unauthorized|denied|forbidden|\b40[13]\b|secret", message):
        return "Check the credentials in the source's spec.secretRef."
    if re.search(r"(?i)remote ref|reference not found|manifest.unknown|no match found", message):
        return "Check that the branch or tag in the source's spec.ref exists."
    return f"Check the source's address, and that source-controller can reach it: {kubectl_describe(ref)}"
