"""The result of a walk through a repository."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.api.kustomization import KubeConfigReference, Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.objects import DesiredObject, Site
from kustos.api.refs import ObjectRef
from kustos.charts.releases import Release
from kustos.diff.repository.catalog import Source
from kustos.diff.repository.variables import Variables


def cluster_behind(config: KubeConfigReference | None, namespace: str) -> str:
    """Returns the name of the cluster that a `spec.kubeConfig` leads to. Empty with none."""
    reference = config and (config.secret_ref or config.config_map_ref)
    return f"{namespace}/{reference.name}" if reference else ""


class Place(NamedTuple):
    """`cluster` is empty for the entry folder's, and otherwise names the kubeconfig that leads there."""

    cluster: str
    key: Key


@dataclass(slots=True, eq=False)
class Unit:
    """One Kustomization and what became of it. The entry folder's has no name, unless it holds its own."""

    kustomization: Kustomization
    cluster: str = ""
    parent: "Unit | None" = None
    variables: Variables = field(default_factory=Variables)
    objects: list[DesiredObject] = field(default_factory=list)
    masker: Masker = field(default_factory=Masker)
    """Hides the variables that come from Secrets."""
    warnings: list[str] = field(default_factory=list)
    failure: str = ""
    culprit: tuple[Site, ...] = ()
    """Where the object that caused the failure was written, if one did."""
    skipped: str = ""
    source: Source | None = None
    unexpanded: dict[ObjectRef, str] = field(default_factory=dict)
    """Its objects that make further objects, which are not known, each with a sentence that says so."""
    releases: list[Release] = field(default_factory=list)
    """Empty unless HelmReleases are expanded."""
    manifest: DesiredObject | None = None
    """The Kustomization as it was rendered. The entry folder's is known even if that folder then fails."""

    @property
    def place(self) -> Place:
        return Place(self.cluster, self.kustomization.key)

    @property
    def target_cluster(self) -> str:
        return cluster_behind(self.kustomization.spec.kube_config, self.kustomization.key.namespace) or self.cluster

    @property
    def title(self) -> str:
        if self.kustomization.metadata.name:
            return f"Kustomization {self.kustomization.key}"
        return f"folder {self.kustomization.spec.path or '.'}"

    def lineage(self) -> Iterator["Unit"]:
        unit: Unit | None = self
        while unit:
            yield unit
            unit = unit.parent
