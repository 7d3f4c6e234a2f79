"""Feeds a `Fleet` from one look at the cluster, for the commands. What cannot be read gives no badge."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence

from kustos.api import names
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.diagnose.fleet import APPS_GROUP, Fleet, Member, state_of
from kustos.diagnose.reader import Reader
from kustos.health import State
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import Resource

WORTH_A_LIST = 5
FEW_NAMESPACES = 3


async def badges_of(reader: Reader, kustomizations: Sequence[Kustomization]) -> dict[Key, tuple[str, ...]]:
    """Returns all badges of each Kustomization."""
    fleet = Fleet()
    for ks in kustomizations:
        fleet.put(ks.key, Member.of(ks))
    kinds = defaultdict(list)
    for ref in fleet.users:
        kinds[ref.group_kind].append(ref)
    await asyncio.gather(_follow_waits(reader, fleet), *(_observe(reader, fleet, refs) for refs in kinds.values()))
    fleet.find_cycles()
    return {ks.key: fleet.badges(ks.key) for ks in kustomizations}


def selector_for(group_kind: tuple[str, str]) -> str:
    """Returns the label selector that finds all objects of a kind that can give a badge."""
    # One that was skipped has no owner label, and must not be taken for missing.
    can_be_missed = group_kind[0] in (names.SOURCE_GROUP, APPS_GROUP)
    return "" if can_be_missed or group_kind == KUSTOMIZATION_KIND else names.OWNER_NAME


async def _follow_waits(reader: Reader, fleet: Fleet) -> None:
    """Adds the Kustomizations that the members wait for, since a cycle may pass through them."""
    pending = [need for member in fleet.members.values() for need in member.waits_for]
    while pending:
        namespace, _, name = pending.pop().partition("/")
        if name and " " not in namespace and (key := Key(namespace, name)) not in fleet.members:
            with contextlib.suppress(KubeError):
                if ks := await reader.kustomization(key):
                    fleet.put(key, member := Member.of(ks))
                    pending += member.waits_for


async def _observe(reader: Reader, fleet: Fleet, refs: list[ObjectRef]) -> None:
    with contextlib.suppress(KubeError):
        resource = await reader.cluster.discovery.find(*refs[0].group_kind)
        found = await _read(reader, resource, refs)
        for ref in filter(found.__contains__, refs):
            obj = found[ref]
            fleet.observe(ref, state_of(obj) if obj else State.NOT_FOUND)


async def _read(reader: Reader, resource: Resource, refs: list[ObjectRef]) -> dict[ObjectRef, Json | None]:
    """Returns each object that may be read, or None for one that does not exist."""
    found: dict[ObjectRef, Json | None] = {}
    if len(refs) < WORTH_A_LIST:
        for ref in refs:
            with contextlib.suppress(ApiError):
                found[ref] = await reader.find(resource, ref.key)
        return found
    namespaces = {ref.namespace for ref in refs}
    for namespace in [*([""] if len(namespaces) > FEW_NAMESPACES else []), *namespaces]:
        with contextlib.suppress(ApiError):
            listed = await reader.select(resource, namespace, selector=selector_for(refs[0].group_kind))
            found |= {ref: None for ref in refs if namespace in ("", ref.namespace)}
            found |= {ObjectRef.of(obj): obj for obj in listed}
            if not namespace:
                break
    return found
