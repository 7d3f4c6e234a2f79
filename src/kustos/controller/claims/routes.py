"""Finds out which references to kubeconfigs lead to one cluster, so that the deletion rules hold across them.

Two do if they have the same address, unless they show different UIDs for the namespace kube-system, as behind a gateway
that routes by credential. At different addresses, they must trust the very same authorities and show the same UID. A
UID alone proves nothing, since a tenant's kubeconfig can lead to a server that answers whatever the tenant likes. Where
nothing can be shown, the clusters count as different.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Set
from typing import NamedTuple, TypeVar

from yarl import URL

from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.apply.batch import for_each
from kustos.apply.server import require_ready_server
from kustos.cache.kustomizations import LOCAL, KustomizationCache
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError, is_outage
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

    async def identify(self, cluster: str, client: TenantClient) -> None:
        """Brings the aliases of one reference up to date, and asks only the servers that may be that cluster.

        That takes no request while no Kustomization has a `kubeConfig`.
        """
        async with self._lock:
            users: dict[str, Kustomization | None] = {**self._kustomizations.one_for_each_kubeconfig()}
            if self._clock.monotonic() >= self._expires_at:
                self._routes, self._uids, self._expires_at = {}, {}, self._clock.monotonic() + LIFETIME
            if users:
                users[LOCAL] = None
                await self._read_routes(users)
            routes, uids = {name: route for name in users if (route := self._routes[name])}, self._uids
        alike = _linked({name: {each.address, each.authorities or each.address} for name, each in routes.items()})
        names = next((each for each in alike if cluster in each), {cluster})
        if len(names) == 1:
            self._kustomizations.set_aliases([names])
            return
        read = await self._read_uids({name: users[name] for name in sorted(names - uids.keys())})
        if silent := {name: users[name] for name, uid in read.items() if uid is None}:
            # If this very cluster is away, their silence must not be remembered as a sign of another.
            await require_ready_server(client)
            read |= await self._read_uids(silent)
        uids.update(read)
        self._kustomizations.set_aliases(_clusters({name: routes[name] for name in names}, uids))

    async def may(self, ks: Kustomization, verb: str, resource: Resource, key: Key) -> bool | None:
        """Asks for a right through a Kustomization's own kubeconfig. None if that leads to no answer."""
        return await self._ask(ks, lambda cluster: cluster.client.may(verb, resource, key))

    async def _read_routes(self, users: Mapping[str, Kustomization | None]) -> None:
        async def read(name: str) -> None:
            self._routes[name] = await self._ask(users[name], _route_of)

        new = (name for name, ks in users.items() if _has_secret(ks) and name not in self._routes)
        await for_each(list(new), read, SECRETS_AT_ONCE)
        await asyncio.gather(*(read(name) for name in users if name not in self._routes))

    async def _read_uids(self, users: Mapping[str, Kustomization | None]) -> dict[str, str | None]:
        async def read(cluster: ClusterConnection) -> str:
            namespace = await cluster.client.impersonating("").get(
                NAMESPACES, Key("", "kube-system"), metadata_only=True
            )
            return str(namespace["metadata"].get("uid", ""))

        return dict(zip(users, await asyncio.gather(*(self._ask(ks, read) for ks in users.values())), strict=True))

    async def _ask(self, ks: Kustomization | None, question: Callable[[ClusterConnection], Awaitable[T]]) -> T | None:
        """Asks the cluster of a Kustomization, or with none, the controller's own.

        Raises if the controller's own server fails to serve the kubeconfig's Secret, which no tenant can bring about.
        """
        try:
            async with asyncio.timeout(None if _has_secret(ks) else PATIENCE):
                connecting = self._clusters.connect(ks) if ks else contextlib.nullcontext(self._clusters.own())
                async with connecting as cluster, asyncio.timeout(PATIENCE):
                    return await question(cluster)
        except (ReconcileError, KubeError, TimeoutError) as error:
            if isinstance(error, ReconcileError) and _has_secret(ks) and is_outage(error):
                raise
            return None


def _has_secret(ks: Kustomization | None) -> bool:
    return bool(ks and ks.spec.kube_config and ks.spec.kube_config.secret_ref)


async def _route_of(cluster: ClusterConnection) -> _Route:
    config = cluster.client.config
    authorities = await asyncio.to_thread(config.tls.authorities_digest) if config.tls else b""
    return _Route((str(URL(config.server)).rstrip("/"), config.proxy), authorities)


def _clusters(routes: Mapping[str, _Route], uids: Mapping[str, str | None]) -> list[set[str]]:
    """Returns the references of each cluster. Where an address shows just one UID, that holds for all who use it."""
    shown = defaultdict(set)
    for name, route in routes.items():
        if uid := uids[name]:
            shown[route.address].add(uid)
    traits: dict[str, set[Hashable]] = {}
    for name, (address, authorities) in routes.items():
        if uid := uids[name]:
            traits[name] = {(address, uid), (authorities or address, uid)}
        else:
            traits[name] = {(address, min(shown[address]) if len(shown[address]) == 1 else None)}
    return _linked(traits)


def _linked(traits: Mapping[str, Set[Hashable]]) -> list[set[str]]:
    """Returns the groups of names that share a trait, directly or through other names."""
    holders = defaultdict(list)
    for name, own in traits.items():
        for trait in own:
            holders[trait].append(name)
    groups = []
    while holders:
        group, pending = set(), holders.popitem()[1]
        while pending:
            group.add(name := pending.pop())
            pending += [other for trait in traits[name] for other in holders.pop(trait, ())]
        groups.append(group)
    return groups
