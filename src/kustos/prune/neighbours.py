"""Finds out which other Kustomizations have a say about the candidates of one prune.

Only those count whose own identity could apply the object. Anyone can write an object's name into a file, and a tenant
without rights must not be able to block another's prune that way.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from kustos.api.extensions import confined_to
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.prune_record import Cause, Deferral, Position, deferred_entries, prune_record, short_hash
from kustos.api.refs import NAMESPACE_KIND, ObjectRef
from kustos.apply.contents import containers_of
from kustos.apply.server import require_ready_server
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError
from kustos.kube.resource import KUSTOMIZATIONS, Resource
from kustos.prune.children import has_work_left, is_stuck, objects_of
from kustos.prune.facts import Candidate, Claims, Other
from kustos.prune.outlook import Outlook, Routes, Unrenderable, Want
from kustos.prune.stale import is_same_object

_RIGHTS_PENDING = "a Kustomization that lists it may be about to get the right to apply it"


class Neighbours:
    def __init__(
        self,
        ks: Kustomization,
        client: TenantClient,
        kustomizations: KustomizationCache,
        default_account: str,
        routes: Routes | None = None,
    ) -> None:
        self._ks = ks
        self._client = client
        self._kustomizations = kustomizations
        self._default_account = default_account
        self._routes = routes
        self._rights: dict[tuple[str, str, str, Resource, Key], bool] = {}
        # The kubeconfigs through which a question got no answer.
        self._silent: set[str] = set()
        self._trusts_server = False

    async def powerless(self, refs: Iterable[ObjectRef]) -> set[Key]:
        """Returns the Kustomizations that track some of these objects, and could apply none of those."""
        has_say: defaultdict[Key, bool] = defaultdict(bool)
        for ref in refs:
            for other in self._kustomizations.claimants_of(cluster_of(self._ks), ref.id):
                if other.key != self._ks.key:
                    has_say[other.key] = has_say[other.key] or await self._could_apply(other, ref)
        return {key for key in has_say if not has_say[key]}

    async def claims(
        self,
        outlook: Outlook,
        candidates: Sequence[Candidate],
        earlier: Mapping[ObjectRef, Deferral],
        left_after: Position | None,
        leaving: Iterable[Kustomization],
    ) -> Claims:
        """Returns who wants, or may want, each candidate.

        `earlier` has the deferrals of the last reconciliation. The other candidates left the source after the position
        `left_after`. Those in `leaving` are about to be deleted, and so raise no doubt.
        """
        wants: defaultdict[tuple[str, str], list[Want]] = defaultdict(list)
        for want in outlook.wants:
            wants[want.ref.kind, want.ref.name].append(want)
        wanted_by: defaultdict[ObjectRef, list[Other]] = defaultdict(list)
        wanted_again, unknown = set(), outlook.pending
        for candidate in candidates:
            ref = candidate.ref
            for want in wants[ref.kind, ref.name]:
                claimant = want.claimant
                if not await is_same_object(self._client, candidate, want.ref):
                    continue
                if claimant.key == self._ks.key:
                    wanted_again |= set() if self._ks.is_deleting else {ref}
                elif await self._could_apply(claimant, ref):
                    # One that tracks the object already need not be waited for: it can be given the labels.
                    trackers = self._kustomizations.claimants_of(cluster_of(self._ks), ref.id)
                    tracks = any(each.key == claimant.key for each in trackers)
                    other = await self.other(claimant, active=not (claimant.spec.suspend or tracks))
                    wanted_by[ref].append(replace(other, tracks=tracks))
                elif want.rights_pending:
                    unknown = unknown or _RIGHTS_PENDING
        broken = self._staying(outlook.unrenderable, leaving, {*wanted_by, *wanted_again})
        doubted_by: defaultdict[ObjectRef, list[Other]] = defaultdict(list)
        for ref in (each.ref for each in candidates):
            for sibling in broken:
                if _raises_doubt(sibling, earlier.get(ref), left_after) and await self._could_apply(
                    sibling.kustomization, ref
                ):
                    doubted_by[ref].append(await self.other(sibling.kustomization))
        # A decision that is made with half of the answers would be remembered as if it had all of them.
        return Claims(unknown=unknown) if unknown else Claims(dict(wanted_by), dict(doubted_by), wanted_again)

    async def holders(self, candidate: Candidate, leaving: Iterable[Kustomization]) -> list[Other]:
        """Returns the Kustomizations that have objects in a Namespace or a CRD, and that outlive it."""
        assert candidate.container
        me, going, found = self._ks, {self._ks.key, *(each.key for each in leaving)}, []
        local_namespace = candidate.ref.group_kind == NAMESPACE_KIND and cluster_of(me) == LOCAL
        for other in self._kustomizations.holders_in(cluster_of(me), candidate.container):
            # One that lives in the namespace goes with it, unless a third one applies it, which then holds. Once the
            # third one has deleted it, it holds until it has met its own guards.
            lives_there = local_namespace and other.key.namespace == candidate.ref.name
            if other.key in going or (lives_there and not _has_guards_to_meet(other)):
                continue
            # It may in turn be keeping something for this Kustomization, which must not become a deadlock.
            waits_for_me = short_hash(me.key) in prune_record(other).children
            for_me = deferred_entries(other).keys() if waits_for_me else set()
            for ref in objects_of(other):
                inside = candidate.container in containers_of(ref) and ref.id not in for_me and ref != me.ref
                if inside and await self._could_apply(other, ref):
                    found.append(await self.other(other, active=other.is_deleting))
                    break
        return found

    async def other(self, ks: Kustomization, *, active: bool = True) -> Other:
        """Returns another Kustomization as this one may see it."""
        me = self._ks
        visible = ks.key.namespace == me.key.namespace or (
            cluster_of(me) == LOCAL and await self._may(me, "get", KUSTOMIZATIONS, ks.key)
        )
        return Other(ks.key, visible, active)

    def _staying(
        self, broken: Iterable[Unrenderable], leaving: Iterable[Kustomization], wanted: Set[ObjectRef]
    ) -> list[Unrenderable]:
        """Leaves out those that are about to be deleted. A child that is `wanted` only changes its parent."""
        going = {self._ks.key} | {
            child.key
            for child in leaving
            if wanted.isdisjoint(each.ref for each in (child, *self._kustomizations.ancestors_of(child)))
        }
        return [
            each
            for each in broken
            if each.kustomization.key not in going and not self._is_being_pruned(each.kustomization)
        ]

    def _is_being_pruned(self, ks: Kustomization) -> bool:
        """Whether a parent has it, or one of its ancestors, among the objects that it is going to delete."""
        for parent in self._kustomizations.ancestors_of(ks):
            deferral = deferred_entries(parent).get(ks.ref.id)
            if (parent.is_deleting and parent.deletes_on_finalization) or (
                deferral and deferral.cause is Cause.SIBLING_BROKEN
            ):
                return True
            ks = parent
        return False

    async def _could_apply(self, ks: Kustomization, ref: ObjectRef) -> bool:
        if confined_to(ks) and ref.namespace != confined_to(ks):
            return False
        resource = self._client.discovery.known(*ref.group_kind)
        if resource is None or await self._may(ks, "patch", resource, ref.key):
            return True
        if self._trusts_server:
            return False
        # A server that is away or starting gives nobody a right, so a first no is asked again once it is seen ready.
        await require_ready_server(self._client)
        self._trusts_server, self._rights, self._silent = True, {}, set()
        return await self._may(ks, "patch", resource, ref.key)

    async def _may(self, ks: Kustomization, verb: str, resource: Resource, key: Key) -> bool:
        user, cluster = ks.user(self._default_account), cluster_of(ks)
        if not user and cluster in (LOCAL, cluster_of(self._ks)):
            return True
        # Most roles name no objects, so one question usually answers for a whole kind.
        for target in (Key(key.namespace, ""), key):
            question = cluster, user, verb, resource, target
            if question not in self._rights:
                self._rights[question] = await self._ask(ks, verb, resource, target)
            if self._rights[question]:
                return True
        return False

    async def _ask(self, ks: Kustomization, verb: str, resource: Resource, key: Key) -> bool:
        cluster = cluster_of(ks)
        if self._routes and cluster != cluster_of(self._ks):
            # One whose own kubeconfig does not work cannot apply anything, and must not hold up the others.
            answer = None if cluster in self._silent else await self._routes.may(ks, verb, resource, key)
            if answer is None:
                self._silent.add(cluster)
            return bool(answer)
        try:
            return await self._client.impersonating(ks.user(self._default_account)).may(verb, resource, key)
        except ApiError as error:
            if error.code != 403:
                raise
            # Someone who runs `kustos diff` may not impersonate. When in doubt, the object is kept.
            return True


def entries_left_to(ks: Kustomization, kustomizations: KustomizationCache) -> dict[str, str]:
    """Returns the inventory entries that deleted Kustomizations keep for this one, with their API versions."""
    me, entries = short_hash(ks.key), dict[str, str]()
    for other in kustomizations.deleting():
        deferred = deferred_entries(other) if cluster_of(other) in kustomizations.names_of(cluster_of(ks)) else {}
        mine = {each for each, why in deferred.items() if why.cause is Cause.TRANSFERRING and me in why.waiting_on}
        entries |= {each: version for each, version in other.status.versions.items() if each in mine}
    return entries


def _has_guards_to_meet(ks: Kustomization) -> bool:
    """Whether it has been deleted, is going to delete its objects, and has not merely been denied that."""
    return ks.is_deleting and has_work_left(ks) and not is_stuck(ks)


def _raises_doubt(sibling: Unrenderable, earlier: Deferral | None, left_after: Position | None) -> bool:
    """Whether a broken sibling may have gained the object.

    Doubt is judged once for each object, and then lasts for as long as that sibling stays broken.
    """
    if earlier is None:
        return sibling.may_have_gained(left_after)
    if short_hash(sibling.kustomization.key) in earlier.waiting_on:
        return True
    return earlier.undecided and sibling.may_have_gained(earlier.left_after)
