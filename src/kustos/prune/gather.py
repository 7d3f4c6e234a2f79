"""Gathers the facts for one prune decision. Nothing here changes the cluster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kustos.api.change_log import change_log
from kustos.api.extensions import Kinds, PruneLimit, confined_to, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.prune_record import Deferral, Position, PruneRecord, prune_record, short_hash
from kustos.api.refs import KUSTOMIZATION_KIND, RBAC_GROUP, ObjectRef
from kustos.api.sources import Artifact
from kustos.apply.contents import opted_out_contents
from kustos.apply.server import require_ready_server
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError
from kustos.prune.bindings import bindings_of_roles
from kustos.prune.children import containers_used_by, objects_needed_by, patience_for
from kustos.prune.facts import ByObject, Candidate, Contents, Guard, Other, PruneFacts
from kustos.prune.neighbours import Neighbours
from kustos.prune.outlook import Lookahead, Routes
from kustos.prune.rules import is_released, why_disabled
from kustos.prune.stale import Stale, StaleReader, is_same_object


@dataclass(frozen=True)
class PruneOptions:
    """The controller's flags, as far as they bear on pruning."""

    controller_namespace: str = ""
    default_account: str = ""
    limit: PruneLimit | None = None
    concurrency: int = 4
    protected: Kinds = ()

    def limit_for(self, ks: Kustomization) -> PruneLimit | None:
        return extensions_of(ks).prune_limit or self.limit


@dataclass(frozen=True)
class Gathered:
    facts: PruneFacts
    stale: Stale
    # The position after which the candidates left the source, for those that have no deferral yet.
    left_after: Position | None = None
    # The Kustomizations that this prune deletes, or that an earlier one deleted and that have yet to go.
    leaving: Sequence[Kustomization] = ()


def baseline_of(ks: Kustomization, record: PruneRecord) -> int:
    """Returns the size of the inventory that a share is taken of: the present one, less additions not yet pruned."""
    return min(record.baseline or len(ks.status.entries), len(ks.status.entries))


class FactFinder:
    def __init__(self, kustomizations: KustomizationCache, options: PruneOptions, routes: Routes | None = None) -> None:
        self._routes = routes
        self.options = options
        self._kustomizations = kustomizations

    async def gather(
        self,
        ks: Kustomization,
        client: TenantClient,
        lookahead: Lookahead,
        listed: Mapping[ObjectRef, str],
        *,
        artifact: Artifact | None = None,
        kept: str = "",
        waited: Mapping[str, float] | None = None,
        stale: Stale | None = None,
    ) -> Gathered:
        """Returns the facts about each entry of the inventory of `ks` that `listed`, the render of `artifact`, lacks.

        It sends no request where there is no such entry, and asks about other Kustomizations only where the objects
        themselves give no reason to keep them. A caller that asks about the past hands in the `stale` objects. In a
        rollback, `listed` is the render of the `kept` revision. `waited` has the seconds for which each failing child
        has been waited for, by its UID.
        """
        facts = PruneFacts(ks.key, (), listed.keys(), disabled=why_disabled(ks, deleted=ks.is_deleting))
        ids = {ref.id for ref in listed}
        entries = {} if facts.disabled else {each: v for each, v in ks.status.versions.items() if each not in ids}
        if not entries:
            return Gathered(facts, Stale())
        stale = stale or await StaleReader(client, self.options.concurrency).read(entries)
        if self._routes and stale.candidates:
            await self._routes.identify(cluster_of(ks), client)
        is_local = LOCAL in self._kustomizations.names_of(cluster_of(ks))
        record = prune_record(ks)
        deferrals = record.by_object()
        earlier = {
            each.ref: deferrals[name] for each in stale.candidates if (name := short_hash(each.entry)) in deferrals
        }
        undone = change_log(ks).successor_of(kept) if kept else None
        facts = replace(
            facts,
            candidates=stale.candidates,
            listed_elsewhere=await _listed_elsewhere(client, stale.candidates, listed),
            unreadable=[_parsed(each) for each in stale.unreadable],
            controller_namespace=self.options.controller_namespace if is_local else "",
            confined_to=confined_to(ks),
            rolling_back=bool(kept),
            undone_since=undone.time if undone else "",
            guard=self._guard(ks, record, earlier),
        )
        left_after = _last_position(ks, record, artifact.revision if artifact else "")
        unclaimed = [each for each in stale.candidates if not is_released(each, facts)]
        at_stake = [each for each in unclaimed if not each.terminating]
        leaving: list[Kustomization] = []
        if at_stake:
            neighbours = Neighbours(ks, client, self._kustomizations, self.options.default_account, self._routes)
            groups_with = client.discovery.groups_with
            groups = {kind: groups_with(kind) for kind in {each.ref.kind for each in at_stake}}
            spellings = {each.ref._replace(group=group) for each in at_stake for group in groups[each.ref.kind]}
            spellings |= {each.ref for each in at_stake}
            outlook = await lookahead.outlook(ks, spellings, await neighbours.powerless(spellings))
            if outlook.artifact == artifact:
                # What it renders of this very artifact and spec is in `listed`, which is fresher.
                others = [each for each in outlook.wants if not _is_same_spec(each.claimant, ks)]
                outlook = replace(outlook, wants=others)
            elif artifact and any(each.kustomization.key == ks.key for each in outlook.unrenderable):
                outlook = replace(outlook, pending="a newer revision of this Kustomization cannot be built")
            leaving = self._leaving(ks, unclaimed, record)
            claims = await neighbours.claims(outlook, at_stake, earlier, left_after, leaving)
            working = [each for each in leaving if (waited or {}).get(each.metadata.uid, 0) < patience_for(each)]
            users = [ks, *working] if ks.is_deleting else working
            if any(each.account(self.options.default_account) for each in users):
                found = await bindings_of_roles(client, (each.ref for each in at_stake))
                stale = replace(stale, bindings={**found, **stale.bindings})
            facts = replace(
                facts,
                claims=claims,
                contents={} if claims.unknown else await _contents(client, neighbours, at_stake, leaving),
                needed_by=await self._needed_by(neighbours, working, stale),
                own_rights=self._own_rights(ks, stale, is_local=is_local),
            )
        return Gathered(facts, stale, left_after, leaving)

    def _guard(self, ks: Kustomization, record: PruneRecord, earlier: Mapping[ObjectRef, Deferral]) -> Guard | None:
        limit, protected = self.options.limit_for(ks), self.options.protected + extensions_of(ks).protect
        if limit is None and not protected:
            return None
        passed = {ref for ref, deferral in earlier.items() if deferral.cause.only_orders}
        return Guard(
            limit, baseline_of(ks, record), ks.metadata.uid, extensions_of(ks).approve_prune, passed, protected
        )

    def _leaving(self, ks: Kustomization, candidates: Sequence[Candidate], record: PruneRecord) -> list[Kustomization]:
        """Returns the Kustomizations that this prune deletes, directly or in turn, or that an earlier one deleted."""
        if cluster_of(ks) != LOCAL:
            return []
        cache = self._kustomizations
        children = (cache.get(each.ref.key) for each in candidates if each.ref.group_kind == KUSTOMIZATION_KIND)
        deleted = []
        if record.children:
            # The watch may not yet have brought the deletion of a child whose entry is gone.
            unseen = (each for each in cache.dropped_by(ks) if not each.is_deleting)
            deleted = [each for each in (*cache.deleting(), *unseen) if short_hash(each.key) in record.children]
        roots = [each for each in (*children, *deleted) if each and each.key != ks.key]
        return [each for each in cache.descendants_of(roots) if each.key != ks.key]

    def _own_rights(self, ks: Kustomization, stale: Stale, *, is_local: bool) -> frozenset[ObjectRef]:
        account = self.options.default_account
        if not (ks.is_deleting and ks.account(account)):
            return frozenset()
        needed = objects_needed_by(ks, stale.bindings, account)
        # A remote cluster only authorises the account's name. The account itself is in the controller's cluster.
        return frozenset(ref for ref in needed if is_local or ref.group == RBAC_GROUP)

    async def _needed_by(self, neighbours: Neighbours, children: Sequence[Kustomization], stale: Stale) -> ByObject:
        refs = {each.ref for each in stale.candidates}
        containers = {each.container: each.ref for each in stale.candidates if each.container}
        needed_by: defaultdict[ObjectRef, list[Other]] = defaultdict(list)
        for child in children:
            needs = refs.intersection(objects_needed_by(child, stale.bindings, self.options.default_account))
            if containers:
                needs.update(containers[each] for each in containers_used_by(child) if each in containers)
            for ref in needs:
                needed_by[ref].append(await neighbours.other(child))
        return dict(needed_by)


async def _listed_elsewhere(
    client: TenantClient, candidates: Sequence[Candidate], listed: Mapping[ObjectRef, str]
) -> set[ObjectRef]:
    namesakes = defaultdict(list)
    for ref in listed:
        namesakes[ref.kind, ref.name].append(ref)
    return {
        each.ref
        for each in candidates
        for ref in namesakes.get((each.ref.kind, each.ref.name), ())
        if await is_same_object(client, each, ref)
    }


async def _contents(
    client: TenantClient, neighbours: Neighbours, candidates: Sequence[Candidate], leaving: Sequence[Kustomization]
) -> dict[ObjectRef, Contents]:
    contents, refreshed = {}, False
    for each in candidates:
        if each.container is None:
            continue
        if holders := await neighbours.holders(each, leaving):
            contents[each.ref] = Contents(holders)
            continue
        try:
            if not refreshed:
                await require_ready_server(client)
                await client.discovery.refresh()
                refreshed = True
            opted_out = await opted_out_contents(client, each.container)
            await require_ready_server(client)  # One that has restarted meanwhile hides kinds, and denies lists.
            contents[each.ref] = Contents(opted_out=opted_out)
        except KubeError as error:
            contents[each.ref] = Contents(unknown=str(error))
    return contents


def _last_position(ks: Kustomization, record: PruneRecord, revision: str) -> Position | None:
    """Returns the position of the source that the inventory was last brought to."""
    applied = ks.status.last_applied_revision
    # Without a record, entries that are stale at the applied revision itself were deferred at some unknown time.
    return record.applied or (Position(short_hash(applied)) if applied and applied != revision else None)


def _is_same_spec(one: Kustomization, other: Kustomization) -> bool:
    return (one.metadata.uid, one.metadata.generation) == (other.metadata.uid, other.metadata.generation)


def _parsed(entry: str) -> ObjectRef:
    try:
        return ObjectRef.parse(entry)
    except ValueError:
        return ObjectRef("", entry, "", "")
