"""Reads the live objects of stale inventory entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kustos.api.meta import Json, Key
from kustos.api.names import OWNER_NAME
from kustos.api.objects import marks_of, owner_of
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.apply.change import scoped
from kustos.apply.contents import container_of
from kustos.apply.order import sort_key
from kustos.apply.server import is_server_ready
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, NoSuchKind, has_code, is_outage
from kustos.kube.resource import CRDS, NAMESPACES, Resource
from kustos.prune.facts import Candidate
from kustos.prune.failures import Failure, Failures

# Their bodies say what goes with them, or whose rights they grant.
_READ_WHOLE = (CRD_KIND[1], "RoleBinding", "ClusterRoleBinding")


@dataclass(frozen=True)
class Stale:
    """What became of the stale entries. One that is in none of these is gone."""

    candidates: Sequence[Candidate] = ()
    # The bodies of the role bindings among the candidates, and where it matters, of those that bind their roles.
    bindings: Mapping[ObjectRef, Json] = field(default_factory=dict)
    # By inventory id.
    unreadable: Mapping[str, Failure] = field(default_factory=dict)
    # Objects that may not be read because their namespace, and with it the right to read, is gone.
    lost_namespace: Sequence[ObjectRef] = ()


def candidate_of(entry: str, ref: ObjectRef, resource: Resource, live: Json) -> Candidate:
    metadata = live["metadata"]
    return Candidate(
        ref,
        owner_of(metadata.get("labels")),
        marks_of(live),
        "deletionTimestamp" in metadata,
        container_of(ref, live),
        entry,
        resource,
        metadata["uid"],
        metadata["resourceVersion"],
        metadata.get("creationTimestamp") or "",
    )


async def read_object(client: TenantClient, resource: Resource, key: Key) -> Json | None:
    """Reads as much of an object as the decision needs."""
    return await client.find(resource, key, metadata_only=resource.kind not in _READ_WHOLE)


async def is_same_object(client: TenantClient, candidate: Candidate, ref: ObjectRef) -> bool:
    """Whether a reference in someone's files means this live object.

    The server drops the namespace of a cluster-scoped object, and may serve one object in two API groups.
    """
    own = candidate.ref
    if (ref.kind, ref.name) != (own.kind, own.name) or own.namespace not in ("", ref.namespace):
        return False
    if ref.group == own.group:
        return True
    resource = client.discovery.known(*ref.group_kind)
    try:
        live = resource and await client.find(resource, own.key, metadata_only=True)
    except KubeError as error:
        if is_outage(error):
            raise
        return False
    return bool(live and live["metadata"]["uid"] == candidate.uid)


class StaleReader:
    """Reads stale entries as the tenant. One entry's failure does not stop the others."""

    def __init__(self, client: TenantClient, concurrency: int) -> None:
        self._client = client
        self._concurrency = concurrency
        self._failures = Failures(client)
        self._candidates: dict[ObjectRef, Candidate] = {}
        self._bindings: dict[ObjectRef, Json] = {}
        self._lost_namespace: list[ObjectRef] = []
        self._gone_kinds: set[tuple[str, str]] = set()
        self._gone_namespaces: dict[str, bool] = {}

    async def read(self, stale: Mapping[str, str]) -> Stale:
        """Takes API versions by inventory id. The candidates come in the order of deletion."""
        await for_each(list(stale), lambda entry: self._read_entry(entry, stale[entry]), self._concurrency)
        candidates = sorted(self._candidates.values(), key=lambda each: sort_key(each.ref), reverse=True)
        return Stale(candidates, self._bindings, self._failures.by_entry, sorted(self._lost_namespace))

    async def _read_entry(self, entry: str, version: str) -> None:
        try:
            ref = ObjectRef.parse(entry)
        except ValueError as error:
            self._failures.by_entry[entry] = Failure(str(error))
            return
        try:
            self._failures.require_hope(ref)
            try:
                await self._read(entry, ref, version)
            except ApiError as error:
                if error.code != 404:
                    raise
                # The kind has gone or moved since the last discovery.
                await self._client.discovery.refresh()
                await self._read(entry, ref, version)
        except KubeError as error:
            if has_code(error, 403) and await self._is_namespace_gone(ref.namespace):
                self._lost_namespace.append(ref)
            else:
                await self._failures.add(entry, ref, "query", error)

    async def _read(self, entry: str, ref: ObjectRef, version: str) -> None:
        resource = await self._resource_of(ref, version)
        if resource is None:
            return
        for spelling in await self._spellings(scoped(ref, resource), resource):
            if live := await read_object(self._client, resource, spelling.key):
                self._candidates[spelling] = candidate_of(entry, spelling, resource, live)
                if "roleRef" in live:
                    self._bindings[spelling] = live

    async def _resource_of(self, ref: ObjectRef, version: str) -> Resource | None:
        """Returns None only where the kind's CRD is gone, and has taken its objects along."""
        discovery = self._client.discovery
        if ref.group_kind in self._gone_kinds:
            return None
        try:
            return discovery.known(*ref.group_kind, version) or await discovery.find(*ref.group_kind)
        except NoSuchKind:
            pass
        # An API server that is starting answers discovery without its custom kinds, so that alone proves nothing.
        if not await is_server_ready(self._client):
            raise KubeError("its kind is not served, but the API server is not ready", transient=True)
        try:
            return await discovery.find(*ref.group_kind)
        except NoSuchKind:
            await self._require_no_crd(ref)
        self._gone_kinds.add(ref.group_kind)
        return None

    async def _require_no_crd(self, ref: ObjectRef) -> None:
        client = self._client.impersonating("")  # Few tenants may list CRDs, and they learn nothing by this.
        try:
            for each in await client.list_all(CRDS, metadata_only=True):
                name = each["metadata"]["name"]
                crd = await client.find(CRDS, Key("", name)) if name.partition(".")[2] == ref.group else None
                if crd and crd["spec"]["names"]["kind"] == ref.kind:
                    raise KubeError(f"its kind is not served, although the CRD {name} exists", transient=True)
        except ApiError as error:
            if error.code not in (403, 404):
                raise

    async def _spellings(self, ref: ObjectRef, resource: Resource) -> Sequence[ObjectRef]:
        """Returns the names that an inventory id may stand for."""
        if not ref.has_ambiguous_id:
            return [ref]
        try:
            items = await self._client.list_all(resource, ref.namespace, selector=OWNER_NAME, metadata_only=True)
        except ApiError as error:
            if error.code != 403:
                raise
            return [ref, ref._replace(name=ref.name.replace(":", "__"))]
        named = (ref._replace(name=each["metadata"]["name"]) for each in items)
        return [each for each in named if each.id == ref.id]

    async def _is_namespace_gone(self, name: str) -> bool:
        if name and name not in self._gone_namespaces:
            try:
                live = await self._client.impersonating("").find(NAMESPACES, Key("", name), metadata_only=True)
                self._gone_namespaces[name] = live is None or "deletionTimestamp" in live["metadata"]
            except KubeError:
                self._gone_namespaces[name] = False
        return self._gone_namespaces.get(name, False)
