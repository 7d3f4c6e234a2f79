"""Reach a remote cluster with a workload identity instead of a kubeconfig."""

import time
from collections.abc import Awaitable, Callable

from kustos.credentials import aws, azure, gcp
from kustos.credentials.cache import Expiring, ExpiringCache
from kustos.credentials.errors import CredentialError
from kustos.credentials.identity import Identity
from kustos.credentials.retry import with_retries
from kustos.credentials.target import Access, Target, access, canonical_address
from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.errors import KubeError
from kustos.kube.kubeconfig_auth import bearer
from kustos.network import NetworkConfigError
from kustos.network.tls import Tls


async def _generic_access(target: Target, identity: Identity) -> Expiring[Access]:
    """Returns a ServiceAccount's token as the access to a remote cluster that trusts this one's issuer."""
    if not target.address:
        raise CredentialError("the generic provider needs the cluster's 'address'")
    canonical_address(target.address)
    return access(target, await identity.kubernetes_token(target.audiences or [target.address]))


_PROVIDERS: dict[str, Callable[[Target, Identity], Awaitable[Expiring[Access]]]] = {
    "aws": aws.cluster_access,
    "azure": azure.cluster_access,
    "gcp": gcp.cluster_access,
    "generic": _generic_access,
}


class RemoteCluster:
    """Keeps one ClusterConfig for as long as the cluster stays where it is, and renews the token behind it."""

    def __init__(self, target: Target, new_identity: Callable[[], Identity], tokens: ExpiringCache) -> None:
        self._target = target
        self._new_identity = new_identity
        self._tokens = tokens
        self._identity = new_identity()
        self._access = Access("", b"", "")
        self._renew_at = 0.0
        self._config: ClusterConfig | None = None

    async def config(self) -> ClusterConfig:
        """Reads the ServiceAccount again, so that a deleted one ends the access at the next reconciliation."""
        await self._renew()
        if self._config is None:
            address, authority, _ = self._access
            try:
                tls = Tls(lambda: authority).load() if authority else None
            except NetworkConfigError as error:
                raise CredentialError(str(error)) from None
            self._config = ClusterConfig(address, tls, self._headers, self._forget, origin=f"{address} {self._target}")
        return self._config

    async def _renew(self) -> None:
        target, identity = self._target, self._new_identity()
        provider = _PROVIDERS.get(target.provider)
        if provider is None:
            raise CredentialError(f"'{target.provider}' is not a known provider; use one of {', '.join(_PROVIDERS)}")
        found = await identity.cached(target, lambda: with_retries(lambda: provider(target, identity)))
        if found.value[:2] != self._access[:2]:
            self._config = None
        if found.value != self._access:
            self._renew_at = self._tokens.renewal_time(found)
        self._identity, self._access = identity, found.value

    async def _headers(self) -> Headers:
        if time.time() >= self._renew_at:
            try:
                await self._renew()
            except CredentialError as error:
                raise KubeError(f"cannot renew the token for the remote cluster: {error}") from None
        return bearer(self._access.token)

    def _forget(self) -> None:
        self._identity.forget_tokens()
        self._renew_at = 0.0
