"""Tells which row of docs/differences.md explains a failure, and which failures say nothing about kustos.

Failures cross the border of a worker process as text, so they are told apart by their words. A test plants each row.
"""

import re
from typing import NamedTuple


class Row(NamedTuple):
    id: str
    pattern: str
    # Whether these words prove that upstream does not fail alike, even before it has tried.
    conclusive: bool = True


_CEL = "CEL expression .*"
_ROWS = (
    Row("tar-end-marker", r"failed to extract archive: it is truncated", conclusive=False),
    Row("artifact-size", r"archive.*: (it (is|has|unpacks to) over|its paths together|.* folders deep)"),
    Row("build-time-and-memory", r"build failed: (timeout after \S+$|it needs more than the limit of \d+ MiB)"),
    Row("build-size", r"build failed: .*((than|past|over) the limit of \d|nested too deeply)"),
    Row("unknown-kustomization-field", r"build failed: .*unknown field", conclusive=False),
    Row("file-remote-base", r"file:// URLs are not allowed"),
    Row("url-file", r"https?://\S+ remote bases are turned off", conclusive=False),
    Row("substituted-identity", r"post build failed for .* is (empty|not a string)"),
    Row("force-protected", r"is recreated only when it is itself annotated|it is not recreated, since (it is m|that)"),
    Row("cel-cost", _CEL + r"(Iteration budget|of processor time|recursion limit)"),
    Row("cel-literal", _CEL + r"(duplicate key in map|Invalid string literal)"),
    Row("leftover-ciphertext", r"to apply it as it is, annotate it", conclusive=False),
    Row("vault-token", r"Vault token is not sent to"),
    Row("key-vault-domain", r"which is not Key Vault's domain"),
    Row("gcp-external-account", r"'sops\.gcp-kms'.* must be one of"),
    Row("unsupported-key", r"key service is not supported|keys of .* are not supported|SSH key without a passphrase"),
    Row("kubeconfig-token-file", r"tokenFile names a file"),
)
_KEY_SERVICE = re.compile(r"cannot get sops data key.*\b(hc_vault|kms|gcp_kms|azure_kv) ", re.DOTALL)
_NO_KEY = re.compile(r"cannot get sops data key")
_OWN_RIGHTS = re.compile(r'User "([^"]*)" cannot |user "([^"]*)" .*is attempting to grant')
_ADMISSION = re.compile(r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request")
_OUT_OF_REACH = re.compile(
    r"failed to download archive|failed to (store|verify)|, waiting for |as a Git repository|git \w+.* (failed|timed)"
    r"|needs the git program|failed to get access to the cluster|was not sent, since|Unauthorized"
    r"|build process cannot be started|API discovery failed"
)
_MISSING_INPUT = re.compile(
    r"^Source (artifact|'\S+') not found|(substitute from|decryption Secret|KubeConfig secret) .*\" not found"
)


def row_of(message: str) -> Row | None:
    return next((each for each in _ROWS if re.search(each.pattern, message, re.DOTALL)), None)


def is_out_of_reach(message: str, *, tenant: str, has_own_keys: bool) -> bool:
    """Whether a failure may be due to where, or as whom, the comparison runs.

    `tenant` is the user that the Kustomization impersonates, whose rights are the same from anywhere.
    """
    if denial := _OWN_RIGHTS.search(message):
        return (denial[1] or denial[2]) != tenant or "cannot impersonate" in message
    if _NO_KEY.search(message):
        return not has_own_keys or bool(_KEY_SERVICE.search(message))
    return bool(_OUT_OF_REACH.search(message))


def is_denied_by_policy(message: str) -> bool:
    """Whether a webhook or an admission policy has refused an object. Either may go by who asks."""
    return bool(_ADMISSION.search(message))


def is_missing_input(message: str) -> bool:
    """Whether a source, a ConfigMap or a Secret is gone, which stops upstream too."""
    return bool(_MISSING_INPUT.search(message))
