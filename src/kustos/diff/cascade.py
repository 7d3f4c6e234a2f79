"""What goes with the Kustomizations that a prune deletes."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

import msgspec

from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key, timestamp
from kustos.api.refs import KUSTOMIZATION_KIND
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.diff.changes import Action, Change
from kustos.diff.preview import removals
from kustos.diff.siblings import LocalLookahead
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError
from kustos.prune.children import objects_of
from kustos.prune.gather import FactFinder, PruneOptions
from kustos.prune.rules import decide, why_disabled

TenantOf = Callable[[Kustomization], Awaitable[TenantClient]]


async def cascade(
    ks: Kustomization,
    changes: Iterable[Change],
    cache: KustomizationCache,
    lookahead: LocalLookahead,
    tenant_of: TenantOf,
    options: PruneOptions,
) -> list[Change]:
    """Returns what each deleted child would delete or keep, at any depth. It takes those that go out of `cache`."""
    pending = _deleted(ks, changes)
    roots = filter(None, map(cache.get, pending))
    going = {each.key: each for each in cache.descendants_of(roots) if not lookahead.stays(each.key)}
    known = {key: child for key in pending if (child := cache.get(key))} | going
    for key in going:  # Their objects keep no Namespace or CRD alive in the end.
        cache.store.from_watch(key, None)
    found, finder = [], FactFinder(cache, options)
    for key in pending:
        if child := known.pop(key, None):
            own = await _finalized(child, finder, lookahead, tenant_of)
            found += [replace(each, owner=str(key)) for each in own]
            pending += _deleted(child, own)
    return found


def _deleted(parent: Kustomization, changes: Iterable[Change]) -> list[Key]:
    refs = (each.ref for each in changes if each.action is Action.DELETE and cluster_of(parent) == LOCAL)
    return [ref.key for ref in refs if ref.group_kind == KUSTOMIZATION_KIND]


async def _finalized(
    child: Kustomization, finder: FactFinder, lookahead: LocalLookahead, tenant_of: TenantOf
) -> list[Change]:
    if reason := why_disabled(child, deleted=True):
        return [Change(Action.KEEP, ref, "", note=reason) for ref in objects_of(child)]
    deleted = msgspec.structs.replace(
        child, metadata=msgspec.structs.replace(child.metadata, deletion_timestamp=timestamp())
    )
    try:
        facts = (await finder.gather(deleted, await tenant_of(child), lookahead, {})).facts
        changes, unread = removals(decide(facts)), list(facts.unreadable)
    except (KubeError, ReconcileError):
        changes, unread = [], list(objects_of(child))
    return changes + [Change(Action.DELETE, ref, "", note="it cannot be read, so it may yet be kept") for ref in unread]
