"""Reads the kubeconfig that `spec.kubeConfig.secretRef` names."""

import base64

from kustos.api.kustomization import SecretKeyReference
from kustos.api.meta import Key
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import SECRETS


async def read_kubeconfig(client: Client, namespace: str, reference: SecretKeyReference) -> bytes:
    """Returns the Secret's entry as a tenant wrote it. `tenant_config` makes a safe configuration of it."""
    key = Key(namespace, reference.name)
    try:
        data = (await client.get(SECRETS, key)).get("data") or {}
    except KubeError as error:
        raise KubeError(
            f"unable to read KubeConfig secret '{key}' error: {error}", transient=error.transient
        ) from error
    names = [reference.key] if reference.key else ["value", "value.yaml"]
    for name in names:
        if name in data:
            return base64.b64decode(data[name] or "")
    raise KubeError(f"KubeConfig secret '{key}' does not contain a '{names[0]}' key with a kubeconfig")
