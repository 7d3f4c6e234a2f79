"""The cluster that a Kustomization applies to, and the identity it has there."""

import asyncio
import base64
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization, SecretKeyReference
from kustos.api.meta import Key
from kustos.controller.catalog import LOCAL, cluster_of
from kustos.controller.live import LiveIndex
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.kube.client import Cluster, TenantClient
from kustos.kube.config import ClusterConfig
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.kubeconfig import tenant_config
from kustos.kube.resource import SECRETS
from kustos.kube.transport import Transport

IDLE_CONNECTION = 900.0


class KubeconfigGone(ReconcileError):
    """The Secret that led to a remote cluster does not exist."""


class Target(NamedTuple):
    client: TenantClient
    cluster: str
    # None for a remote cluster, where nothing is watched and so nothing is skipped.
    live: LiveIndex | None


@dataclass
class _Remote:
    cluster: Cluster
    users: int = 0
    used_at: float = 0.0


class Targets:
    def __init__(
        self, cluster: Cluster, credentials: Credentials, settings: Settings, live: LiveIndex | None = None
    ) -> None:
        self._local = cluster
        self._credentials = credentials
        self._settings = settings
        self._live = live
        # By the reference and what it held, so that tenants share nothing and a new kubeconfig is a new connection.
        self._remotes: dict[tuple[str, object], _Remote] = {}

    def account_of(self, ks: Kustomization) -> str:
        """The name of a ServiceAccount in the Kustomization's own namespace, or empty."""
        return ks.spec.service_account_name or self._settings.default_service_account

    @contextlib.asynccontextmanager
    async def open(self, ks: Kustomization) -> AsyncIterator[Target]:
        account = self.account_of(ks)
        user = f"system:serviceaccount:{ks.metadata.namespace}:{account}" if account else ""
        if ks.spec.kube_config is None:
            yield Target(self._local.tenant(user, ks.timeout), LOCAL, self._live)
            return
        if reference := ks.spec.kube_config.secret_ref:
            data = await self._read_kubeconfig(ks.metadata.namespace, reference)
            remote = self._connect(ks, hashlib.sha256(data).digest(), lambda: self._sanitised(data, reference))
        else:
            config = await self._credentials.cluster_config(ks)
            remote = self._connect(ks, config, lambda: config)
        remote.users += 1
        try:
            yield Target(remote.cluster.tenant(user, ks.timeout), cluster_of(ks), None)
        finally:
            remote.users -= 1
            remote.used_at = asyncio.get_running_loop().time()

    async def close_idle(self) -> None:
        before = asyncio.get_running_loop().time() - IDLE_CONNECTION
        await self._close([key for key, each in self._remotes.items() if not each.users and each.used_at < before])

    async def close(self) -> None:
        await self._close(list(self._remotes))

    async def _close(self, keys: list[tuple[str, object]]) -> None:
        for remote in [self._remotes.pop(key) for key in keys]:
            await remote.cluster.close()

    def _connect(self, ks: Kustomization, content: object, configure: Callable[[], ClusterConfig]) -> _Remote:
        key = cluster_of(ks), content
        if key not in self._remotes:
            config = configure()
            # Runs against a remote cluster hold no slot for long, so their requests are bounded here.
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

    async def _read_kubeconfig(self, namespace: str, reference: SecretKeyReference) -> bytes:
        key = Key(namespace, reference.name)
        try:
            data = (await self._local.client.get(SECRETS, key)).get("data") or {}
        except KubeError as error:
            failure = KubeconfigGone if isinstance(error, ApiError) and error.object_missing else ReconcileError
            raise failure(f"unable to read KubeConfig secret '{key}' error: {error}") from error
        names = [reference.key] if reference.key else ["value", "value.yaml"]
        for name in names:
            if name in data:
                return base64.b64decode(data[name] or "")
        raise ReconcileError(f"KubeConfig secret '{key}' does not contain a '{names[0]}' key with a kubeconfig")
