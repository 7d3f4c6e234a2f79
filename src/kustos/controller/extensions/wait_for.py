"""`kustos/wait-for`: health checks by kind."""

from collections.abc import Sequence
from dataclasses import dataclass

from kustos.api.errors import UnknownAwaitedKind
from kustos.api.extensions import PREFIX
from kustos.api.refs import CRD_KIND
from kustos.apply.contents import container_of
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import DesiredState
from kustos.kube.discovery import Discovery


@dataclass(frozen=True)
class RequireKinds:
    """Refuses a kind that neither the cluster nor the render has. A misspelt one would check nothing, and pass."""

    # Pairs of group and kind. A group of None matches any.
    kinds: Sequence[tuple[str | None, str]]
    annotation: str = f"{PREFIX}wait-for"

    async def __call__(self, desired: DesiredState, cluster: ClusterConnection) -> DesiredState:
        discovery = cluster.client.discovery
        for group, kind in self.kinds:
            if not _is_served(discovery, group, kind):
                await discovery.refresh()
            if not _is_served(discovery, group, kind) and not _is_rendered(desired, group, kind):
                name = f"{kind}.{group}" if group else kind
                raise UnknownAwaitedKind(f"annotation {self.annotation} names {name}, a kind that the cluster lacks")
        return desired


def _is_served(discovery: Discovery, group: str | None, kind: str) -> bool:
    groups = discovery.groups_with(kind)
    return bool(groups) if group is None else group in groups


def _is_rendered(desired: DesiredState, group: str | None, kind: str) -> bool:
    brought = (
        container_of(each.ref, each.decode()) if each.ref.group_kind == CRD_KIND else each.ref.group_kind
        for each in desired.objects
    )
    return any(each and each[1] == kind and group in (None, each[0]) for each in brought)
