"""Finds out which references to kubeconfigs lead to one cluster, so that the deletion rules hold across them.

Two do if they have the same address and proxy. At different addresses, they must trust the very same authorities and
show the same UID for the namespace kube-system. A UID alone proves nothing, since a tenant's kubeconfig can lead to a
server that answers whatever the tenant likes. Where nothing can be shown, the clusters count as different.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import NamedTuple, TypeVar

from yarl import URL

from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.apply.batch import for_each
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.kube.errors import KubeError
from kustos.kube.resource import NAMESPACES, Resource

# A kubeconfig can be edited to lead elsewhere, and nothing tells us.
LIFETIME = 60.0
# How long another Kustomization's cluster or cloud provider may take to answer.
PATIENCE = 3.0
SECRETS_AT_ONCE = 16

T = TypeVar("T")


class _Route(NamedTuple):
    # The server's URL and the proxy.
    address: tuple[str, str | None]
    # A digest. Empty where the system's authorities are trusted, or none is checked.
    authorities: bytes


class ClusterRoutes:
    """It alone writes the aliases of the cache."""

    def __init__(self, kustomizations: KustomizationCache, clusters: Clusters, clock: Clock) -> None:
        self._kustomizations = kustomizations
        self._clusters = clusters
        self._clock = clock
        self._lock = asyncio.Lock()
        # By reference. None for a kubeconfig that cannot be used.
        self._routes: dict[str, _Route | None] = {}
        self._uids: dict[str, str | None] = {}
        self._expires_at = 0.0

    async def identify(self) -> None:
        """Brings the aliases up to date. That takes no request while no Kustomization has a `kubeConfig`."""
        async with self._lock:
            users: dict[str, Kustomization | None] = {**self._kustomizations.one_for_each_kubeconfig()}
            if self._clock.monotonic() >= self._expires_at:
                self._routes, self._uids, self._expires_at = {}, {}, self._clock.monotonic() + LIFETIME
            if users:
                users[LOCAL] = None
                await self._read_routes(users)
            routes = {name: route for name in users if (route := self._routes[name])}
            addresses = defaultdict(set)
            for route in routes.values():
                addresses[route.authorities].add(route.address)
            unclear = [
                name for name, each in routes.items() if each.authorities and len(addresses[each.authorities]) > 1
            ]
            await asyncio.gather(*(self._read_uid(name, users[name]) for name in unclear if name not in self._uids))
            self._kustomizations.set_aliases(_groups(routes, self._uids))

    async def may(self, ks: Kustomization, verb: str, resource: Resource, key: Key) -> bool | None:
        """Asks for a right through a Kustomization's own kubeconfig. None if that leads to no answer."""
        return await self._ask(ks, lambda cluster: cluster.client.may(verb, resource, key))

    async def _read_routes(self, users: Mapping[str, Kustomization | None]) -> None:
        async def from_secret(ks: Kustomization) -> None:
            try:
                async with self._clusters.connect(ks) as cluster:
                    self._routes[cluster_of(ks)] = await _route_of(cluster)
            except ReconcileError as error:
                if error.transient:
                    raise
                self._routes[cluster_of(ks)] = None

        async def from_elsewhere(name: str) -> None:
            self._routes[name] = await self._ask(users[name], _route_of)

        new = (ks for name, ks in users.items() if ks and name not in self._routes)
        await for_each([ks for ks in new if _has_secret(ks)], from_secret, SECRETS_AT_ONCE)
        await asyncio.gather(*(from_elsewhere(name) for name in users if name not in self._routes))

    async def _read_uid(self, name: str, ks: Kustomization | None) -> None:
        async def read(cluster: ClusterConnection) -> str:
            client = cluster.client.impersonating("")
            return str((await client.get(NAMESPACES, Key("", "kube-system"), metadata_only=True))["metadata"]["uid"])

        self._uids[name] = await self._ask(ks, read)

    async def _ask(self, ks: Kustomization | None, question: Callable[[ClusterConnection], Awaitable[T]]) -> T | None:
        """Asks the cluster of a Kustomization, or with none, the controller's own."""
        try:
            async with asyncio.timeout(PATIENCE):
                if ks is None:
                    return await question(self._clusters.own())
                async with self._clusters.connect(ks) as cluster:
                    return await question(cluster)
        except (ReconcileError, KubeError, TimeoutError):
            return None


def _has_secret(ks: Kustomization) -> bool:
    return bool(ks.spec.kube_config and ks.spec.kube_config.secret_ref)


async def _route_of(cluster: ClusterConnection) -> _Route:
    config = cluster.client.config
    authorities = await asyncio.to_thread(config.tls.authorities_digest) if config.tls else b""
    return _Route((str(URL(config.server)).rstrip("/"), config.proxy), authorities)


def _groups(routes: Mapping[str, _Route], uids: Mapping[str, str | None]) -> list[set[str]]:
    """Returns the references of each cluster. One that shows the UID speaks for all with its address."""
    cluster_at = {route.address: (route.authorities, uid) for name, route in routes.items() if (uid := uids.get(name))}
    groups: defaultdict[Hashable, set[str]] = defaultdict(set)
    for name, route in routes.items():
        groups[cluster_at.get(route.address, route.address)].add(name)
    return list(groups.values())
