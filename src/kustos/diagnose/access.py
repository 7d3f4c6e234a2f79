"""The cluster that a Kustomization's objects are in, and the identity that it applies them as."""

from typing import Self

from kustos.api.kustomization import Kustomization
from kustos.kube.client import Cluster, TenantClient
from kustos.kube.errors import KubeError
from kustos.kube.kubeconfig import tenant_config
from kustos.kube.kubeconfig_secret import read_kubeconfig


class Access:
    """Owns the connections to remote clusters, but not the local one."""

    def __init__(self, local: Cluster) -> None:
        self.local = local
        self._remotes: dict[bytes, Cluster] = {}

    async def cluster_of(self, ks: Kustomization) -> Cluster:
        reference = ks.spec.kube_config
        if reference is None:
            return self.local
        if reference.secret_ref is None:
            # Standing in with the user's cloud identity would send its token to an address that a tenant chose.
            raise KubeError("its cluster is reached with the controller's cloud identity, which this command lacks")
        kubeconfig, _ = await read_kubeconfig(self.local.client, ks.metadata.namespace, reference.secret_ref)
        if kubeconfig not in self._remotes:
            # A tenant wrote it, so it may run no program on the user's machine.
            self._remotes[kubeconfig] = Cluster(tenant_config(kubeconfig, allow_exec=False, allow_insecure_tls=False))
        return self._remotes[kubeconfig]

    async def tenant_of(self, ks: Kustomization, default_service_account: str = "") -> TenantClient:
        return (await self.cluster_of(ks)).tenant(ks.user(default_service_account))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for cluster in self._remotes.values():
            await cluster.close()
