"""What the other Kustomizations would apply, had the local files been pushed."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence, Set

import msgspec
from msgspec.structs import replace

from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Inventory, Kustomization
from kustos.api.meta import Key
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.diff.notices import Level, Notice
from kustos.diff.repository.catalog import decoded
from kustos.prune.children import objects_of
from kustos.prune.outlook import Outlook, Want

# Returns None for a Kustomization whose files are not in the local folder. Raises ReconcileError.
RenderLocally = Callable[[Kustomization], Awaitable[Sequence[DesiredObject] | None]]


class LocalLookahead:
    """Takes the render of each Kustomization whose files are here, and the inventory of each other."""

    def __init__(self) -> None:
        self.notices: list[Notice] = []
        self._future: dict[Key, tuple[Kustomization, list[ObjectRef]]] = {}

    @classmethod
    async def of(
        cls,
        ks: Kustomization,
        objects: Sequence[DesiredObject],
        live: Iterable[Kustomization],
        cache: KustomizationCache,
        render: RenderLocally,
    ) -> "LocalLookahead":
        """Renders the other Kustomizations from the local files, to learn what they want.

        `objects` is the local render of `ks`, and `cache` holds those in `live`.
        """
        self, going = cls(), _going(ks, objects, cache)
        # Parents go first, since they may edit their children or bring new ones.
        staying = sorted(
            (each for each in live if each.key not in going and not each.is_deleting),
            key=lambda each: len(list(cache.ancestors_of(each))),
        )
        specs = {each.key: each for each in (ks, *staying)}
        pending = deque(specs)
        while pending:
            other = specs[pending.popleft()]
            rendered = objects if other.key == ks.key else await self._render(other, render)
            refs = (
                objects_of(other)
                if rendered is None
                else (each.ref for each in rendered if not each.marks & Mark.IGNORE)
            )
            self._future[other.key] = other, list(refs)
            for child in _children(other, rendered or (), cache):
                if child.key not in specs:
                    pending.append(child.key)
                specs[child.key] = child
        return self

    def stays(self, key: Key) -> bool:
        return key in self._future

    async def outlook(self, ks: Kustomization, refs: Collection[ObjectRef], powerless: Set[Key]) -> Outlook:
        asked = {(ref.kind, ref.name) for ref in refs}
        return Outlook(
            [
                Want(other, ref)
                for other, wanted in self._future.values()
                if other.key != ks.key and cluster_of(other) == cluster_of(ks)
                for ref in wanted
                if (ref.kind, ref.name) in asked
            ]
        )

    async def _render(self, other: Kustomization, render: RenderLocally) -> Sequence[DesiredObject] | None:
        try:
            return await render(other)
        except ReconcileError as error:
            message = f"it does not render, so an object that moves there is listed as deleted: {error}"
            self.notices.append(Notice(Level.WARNING, f"Kustomization {other.key}", message))
            return None


def _going(ks: Kustomization, objects: Sequence[DesiredObject], cache: KustomizationCache) -> set[Key]:
    """Returns the descendants that go, unless another Kustomization turns out to list them."""
    listed = {each.ref.id for each in objects}
    stale = Inventory(tuple(each for each in ks.status.entries if each.id not in listed))
    spec = replace(ks.spec, deletion_policy="MirrorPrune", suspend=False)
    return {
        each.key
        for each in cache.descendants_of([Kustomization(ks.metadata, spec, replace(ks.status, inventory=stale))])
    }


def _children(
    parent: Kustomization, objects: Sequence[DesiredObject], cache: KustomizationCache
) -> Iterator[Kustomization]:
    for each in objects if cluster_of(parent) == LOCAL else ():
        if each.ref.group_kind == KUSTOMIZATION_KIND and not each.marks & Mark.IGNORE:
            try:
                child = decoded(each.decode(), Kustomization)
            except msgspec.ValidationError:  # The server will refuse it.
                continue
            live = cache.get(child.key)
            yield replace(live, spec=child.spec) if live else child
