"""Reads the kubeconfig that `spec.kubeConfig.secretRef` names."""

import base64
from typing import NamedTuple

from kustos.api.kustomization import SecretKeyReference
from kustos.api.meta import Key
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import SECRETS


class StoredKubeconfig(NamedTuple):
    data: bytes
    # Changes whenever the Secret does, and says nothing about what it holds.
    version: str


async def read_kubeconfig(client: Client, namespace: str, reference: SecretKeyReference) -> StoredKubeconfig:
    """Returns the Secret's entry as a tenant wrote it. `tenant_config` makes a safe configuration of it."""
    key = Key(namespace, reference.name)
    try:
        secret = await client.get(SECRETS, key)
    except KubeError as error:
        raise KubeError(
            f"unable to read KubeConfig secret '{key}' error: {error}", transient=error.transient
        ) from error
    data, metadata = secret.get("data") or {}, secret["metadata"]
    version = f"{metadata.get('uid')} {metadata.get('resourceVersion')}"
    names = [reference.key] if reference.key else ["value", "value.yaml"]
    for name in names:
        if name in data:
            return StoredKubeconfig(base64.b64decode(data[name] or ""), version)
    raise KubeError(f"KubeConfig secret '{key}' does not contain a '{names[0]}' key with a kubeconfig")
