"""Connections to the cluster that a Kustomization applies to, under the identity that it has there."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization, SecretKeyReference
from kustos.api.meta import Key
from kustos.cache.kustomizations import LOCAL, cluster_of
from kustos.controller.cache.applied import AppliedCache
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.kube.client import Cluster, TenantClient
from kustos.kube.config import ClusterConfig
from kustos.kube.errors import KubeError
from kustos.kube.kubeconfig import tenant_config
from kustos.kube.kubeconfig_secret import read_kubeconfig
from kustos.kube.resource import CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS
from kustos.kube.transport import Transport
from kustos.scheduler import WorkItem

IDLE_CONNECTION = 900.0
REMOTE_RELEASE_AFTER = 0.5

# Makes a configuration whose requests fail once this process is no longer the leader.
Fence = Callable[[ClusterConfig], ClusterConfig]


class ClusterConnection(NamedTuple):
    client: TenantClient
    # LOCAL, or the name of the kubeconfig that leads there.
    name: str
    # None for a remote cluster, where nothing is watched and so nothing is skipped.
    applied: AppliedCache | None


@dataclass
class _Remote:
    cluster: Cluster
    users: int = 0
    used_at: float = 0.0


class Clusters:
    def __init__(
        self,
        local: Cluster,
        applied: AppliedCache,
        credentials: Credentials,
        settings: Settings,
        fence: Fence,
        clock: Clock,
    ) -> None:
        self._local = local
        self._applied = applied
        self._credentials = credentials
        self._settings = settings
        self._fence = fence
        self._clock = clock
        # By the reference and what it held, so that tenants share nothing and a new kubeconfig is a new connection.
        self._remotes: dict[tuple[str, object], _Remote] = {}

    @contextlib.asynccontextmanager
    async def connect(self, ks: Kustomization, work: WorkItem | None = None) -> AsyncIterator[ClusterConnection]:
        """Connects as the Kustomization's identity. A reconciliation soon gives up its worker for a remote cluster."""
        user, name = ks.user(self._settings.default_service_account), cluster_of(ks)
        if name == LOCAL:
            yield ClusterConnection(self._local.tenant(user, ks.timeout), LOCAL, self._applied)
            return
        async with work.release_worker(after=REMOTE_RELEASE_AFTER, peer=name) if work else contextlib.nullcontext():
            remote = await self._remote(ks)
            remote.users += 1
            try:
                yield ClusterConnection(remote.cluster.tenant(user, ks.timeout), name, None)
            finally:
                remote.users -= 1
                remote.used_at = self._clock.monotonic()

    async def missing_account(self, ks: Kustomization) -> str:
        """Names the ServiceAccount to impersonate, if that no longer exists."""
        key = Key(ks.key.namespace, ks.account(self._settings.default_service_account))
        if key.name and await self._local.client.find(SERVICE_ACCOUNTS, key, metadata_only=True) is None:
            return f"the ServiceAccount '{key}' to impersonate is gone"
        return ""

    async def missing_kubeconfig(self, ks: Kustomization) -> str:
        """Names the Secret or ConfigMap of `spec.kubeConfig`, if that no longer exists."""
        config = ks.spec.kube_config
        if config is None or (reference := config.secret_ref or config.config_map_ref) is None:
            return ""
        resource, key = SECRETS if config.secret_ref else CONFIG_MAPS, Key(ks.key.namespace, reference.name)
        gone = await self._local.client.find(resource, key, metadata_only=True) is None
        return f"the KubeConfig {resource.kind} '{key}' is not found" if gone else ""

    async def close_idle(self) -> None:
        before = self._clock.monotonic() - IDLE_CONNECTION
        await self._close([key for key, each in self._remotes.items() if not each.users and each.used_at < before])

    async def close(self) -> None:
        await self._close(list(self._remotes))

    async def _close(self, keys: list[tuple[str, object]]) -> None:
        for remote in [self._remotes.pop(key) for key in keys]:
            await remote.cluster.close()

    async def _remote(self, ks: Kustomization) -> _Remote:
        assert ks.spec.kube_config
        if reference := ks.spec.kube_config.secret_ref:
            try:
                data = await read_kubeconfig(self._local.client, ks.key.namespace, reference)
            except KubeError as error:
                raise ReconcileError(str(error), transient=error.transient) from error
            return self._open(ks, hashlib.sha256(data).digest(), lambda: self._sanitised(data, reference))
        config = await self._credentials.cluster_config(ks)
        return self._open(ks, config, lambda: config)

    def _open(self, ks: Kustomization, content: object, configure: Callable[[], ClusterConfig]) -> _Remote:
        key = cluster_of(ks), content
        if key not in self._remotes:
            config = self._fence(configure())
            # Reconciliations of a remote cluster hold no worker for long, so their requests are bounded here.
            transport = Transport(config, self._settings.concurrent * self._settings.concurrent_ssa)
            self._remotes[key] = _Remote(Cluster(config, transport))
        return self._remotes[key]

    def _sanitised(self, data: bytes, reference: SecretKeyReference) -> ClusterConfig:
        settings = self._settings
        try:
            return tenant_config(
                data, allow_exec=settings.insecure_kubeconfig_exec, allow_insecure_tls=settings.insecure_kubeconfig_tls
            )
        except KubeError as error:
            raise ReconcileError(f"KubeConfig secret '{reference.name}': {error}") from error
