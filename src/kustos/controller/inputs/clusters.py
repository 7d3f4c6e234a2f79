"""Connections to the cluster that a Kustomization applies to, under the identity that it has there."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization, SecretKeyReference
from kustos.api.meta import Key
from kustos.cache.kustomizations import LOCAL, cluster_of
from kustos.controller.background import Background
from kustos.controller.cache.applied import AppliedCache
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.kube.client import Cluster, TenantClient
from kustos.kube.config import ClusterConfig
from kustos.kube.errors import KubeError
from kustos.kube.kubeconfig import tenant_config
from kustos.kube.kubeconfig_secret import read_kubeconfig
from kustos.kube.pace import MOST_IN_FLIGHT, Pace
from kustos.kube.resource import CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS
from kustos.kube.transport import REQUEST_TIMEOUT
from kustos.scheduler import WorkItem

IDLE_CONNECTION = 900.0
REMOTE_RELEASE_AFTER = 0.5

# Makes a configuration whose requests fail once this process is no longer the leader.
Fence = Callable[[ClusterConfig], ClusterConfig]


class ClusterConnection(NamedTuple):
    client: TenantClient
    # LOCAL, or the name of the kubeconfig that leads there.
    name: str
    applied: AppliedCache
    pace: Pace
    # Changes when the kubeconfig does, but not with a restart, and holds no secret. Empty for the controller's cluster.
    identity: str = ""


@dataclass
class _Remote:
    """One kubeconfig's connection, which all Kustomizations with that very kubeconfig share."""

    cluster: Cluster
    # By the user that is impersonated, since one identity must learn nothing from another's watches.
    caches: dict[str, AppliedCache] = field(default_factory=dict)
    users: int = 0
    used_at: float = 0.0

    @property
    def is_in_use(self) -> bool:
        return bool(self.users) or any(each.is_pinned for each in self.caches.values())


class Clusters:
    def __init__(
        self,
        local: Cluster,
        credentials: Credentials,
        tasks: Background,
        settings: Settings,
        fence: Fence,
        clock: Clock,
    ) -> None:
        self.local_cache = AppliedCache(local.client, tasks, settings.audit_interval, clock)
        self._local = local
        self._credentials = credentials
        self._tasks = tasks
        self._settings = settings
        self._fence = fence
        self._clock = clock
        # By what the kubeconfig holds, so that a new one is a new connection.
        self._remotes: dict[Hashable, _Remote] = {}

    def own(self, user: str = "", timeout: float = REQUEST_TIMEOUT) -> ClusterConnection:
        """Returns a connection to the controller's own cluster."""
        return ClusterConnection(self._local.tenant(user, timeout), LOCAL, self.local_cache, self._local.pace)

    @contextlib.asynccontextmanager
    async def connect(self, ks: Kustomization, work: WorkItem | None = None) -> AsyncIterator[ClusterConnection]:
        """Connects as the Kustomization's identity. A reconciliation soon gives up its worker for a remote cluster."""
        user, name = ks.user(self._settings.default_service_account), cluster_of(ks)
        if name == LOCAL:
            yield self.own(user, ks.timeout)
            return
        async with work.release_worker(after=REMOTE_RELEASE_AFTER, peer=name) if work else contextlib.nullcontext():
            identity, remote = await self._remote(ks)
            if user not in remote.caches:
                watching, interval = remote.cluster.tenant(user), self._settings.audit_interval
                remote.caches[user] = AppliedCache(watching, self._tasks, interval, self._clock)
            remote.users += 1
            try:
                client = remote.cluster.tenant(user, ks.timeout)
                yield ClusterConnection(client, name, remote.caches[user], remote.cluster.pace, identity)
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
        """Ends the watches and the connections that nothing has used of late."""
        for cache in (
            self.local_cache,
            *(each for remote in self._remotes.values() for each in remote.caches.values()),
        ):
            cache.close_unused()
        before = self._clock.monotonic() - IDLE_CONNECTION
        await self._close([key for key, each in self._remotes.items() if not each.is_in_use and each.used_at < before])

    async def close(self) -> None:
        await self._close(list(self._remotes))

    async def _close(self, keys: list[Hashable]) -> None:
        for remote in [self._remotes.pop(key) for key in keys]:
            for cache in remote.caches.values():
                cache.close()
            await remote.cluster.close()

    async def _remote(self, ks: Kustomization) -> tuple[str, _Remote]:
        """Returns the connection for a Kustomization's kubeconfig, and the `identity` of that kubeconfig."""
        assert ks.spec.kube_config
        key: Hashable
        if reference := ks.spec.kube_config.secret_ref:
            try:
                data, identity = await read_kubeconfig(self._local.client, ks.key.namespace, reference)
            except KubeError as error:
                raise ReconcileError(str(error), transient=error.transient) from error
            if (key := hashlib.sha256(data).digest()) in self._remotes:
                return identity, self._remotes[key]
            # In a thread, since loading certificates for dozens of clusters would stall the event loop.
            config = await asyncio.to_thread(self._sanitised, data, reference)
        else:
            key = config = await self._credentials.cluster_config(ks)
            identity = config.origin
        if key not in self._remotes:
            # Reconciliations of a remote cluster hold no worker for long, so their requests are bounded here.
            settings = self._settings
            most = max(settings.concurrent * settings.concurrent_ssa, MOST_IN_FLIGHT if settings.adaptive_ssa else 0)
            pace = Pace(beside=self._local.pace)
            self._remotes[key] = _Remote(Cluster(self._fence(config), most_in_flight=most, pace=pace))
        return identity, self._remotes[key]

    def _sanitised(self, data: bytes, reference: SecretKeyReference) -> ClusterConfig:
        settings = self._settings
        try:
            return tenant_config(
                data, allow_exec=settings.insecure_kubeconfig_exec, allow_insecure_tls=settings.insecure_kubeconfig_tls
            )
        except KubeError as error:
            raise ReconcileError(f"KubeConfig secret '{reference.name}': {error}") from error
