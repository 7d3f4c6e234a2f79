"""`kustos/wait-for`: health checks by kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kustos.api.errors import UnknownAwaitedKind
from kustos.api.extensions import PREFIX
from kustos.api.kustomization import Kustomization
from kustos.api.refs import CRD_KIND
from kustos.apply.contents import container_of
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import DesiredState
from kustos.kube.discovery import Discovery
from kustos.prune.children import objects_of


@dataclass(frozen=True)
class RequireKinds:
    """Refuses a kind that neither the cluster nor the render has. A misspelt one would check nothing, and pass."""

    # Pairs of group and kind. A group of None matches any.
    kinds: Sequence[tuple[str | None, str]]
    annotation: str = f"{PREFIX}wait-for"

    async def __call__(self, desired: DesiredState, cluster: ClusterConnection) -> DesiredState:
        await self._check(cluster.client.discovery, partial(_is_rendered, desired))
        return desired

    async def check_inventory(self, ks: Kustomization, cluster: ClusterConnection) -> None:
        """Does the same for a deleted Kustomization, whose inventory stands for its render."""
        tracked = {each.group_kind for each in objects_of(ks)}
        await self._check(
            cluster.client.discovery, lambda group, kind: any(k == kind and group in (None, g) for g, k in tracked)
        )

    async def _check(self, discovery: Discovery, is_own: Callable[[str | None, str], bool]) -> None:
        for group, kind in self.kinds:
            if not _is_served(discovery, group, kind):
                await discovery.refresh()
            if not _is_served(discovery, group, kind) and not is_own(group, kind):
                name = f"{kind}.{group}" if group else kind
                raise UnknownAwaitedKind(f"annotation {self.annotation} names {name}, a kind that the cluster lacks")


def _is_served(discovery: Discovery, group: str | None, kind: str) -> bool:
    groups = discovery.groups_with(kind)
    return bool(groups) if group is None else group in groups


def _is_rendered(desired: DesiredState, group: str | None, kind: str) -> bool:
    brought = (
        container_of(each.ref, each.decode()) if each.ref.group_kind == CRD_KIND else each.ref.group_kind
        for each in desired.objects
    )
    return any(each and each[1] == kind and group in (None, each[0]) for each in brought)
