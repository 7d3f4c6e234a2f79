"""The parts of a HelmRelease and of its sources that decide what is installed."""

import hashlib
from typing import Any, Literal

import msgspec

from kustos.api.kustomization import CommonMetadata, Image, KubeConfigReference, Patch, SourceReference
from kustos.api.meta import Model, ObjectMeta

HELM_GROUP = "helm.toolkit.fluxcd.io"
RELEASE_KIND = (HELM_GROUP, "HelmRelease")
_LONGEST_NAME = 53


class ChartSpec(Model, frozen=True):
    """Both a release's `spec.chart.spec` and the spec of a HelmChart."""

    chart: str
    source_ref: SourceReference
    version: str = "*"
    values_files: tuple[str, ...] = ()
    ignore_missing_values_files: bool = False


class ChartTemplate(Model, frozen=True):
    spec: ChartSpec


class ValuesReference(Model, frozen=True):
    kind: Literal["ConfigMap", "Secret"]
    name: str
    values_key: str = "values.yaml"
    target_path: str = ""
    optional: bool = False
    literal: bool = False


class Kustomize(Model, frozen=True):
    patches: tuple[Patch, ...] = ()
    images: tuple[Image, ...] = ()


class PostRenderer(Model, frozen=True):
    kustomize: Kustomize | None = None


class Install(Model, frozen=True):
    crds: str = "Create"
    create_namespace: bool = False
    disable_hooks: bool = False
    disable_schema_validation: bool = False


class Upgrade(Model, frozen=True):
    crds: str = "Skip"


class Test(Model, frozen=True):
    enable: bool = False


class ReleaseSpec(Model, frozen=True):
    chart: ChartTemplate | None = None
    chart_ref: SourceReference | None = None
    release_name: str = ""
    target_namespace: str = ""
    suspend: bool = False
    kube_config: KubeConfigReference | None = None
    values: dict[str, Any] = msgspec.field(default_factory=dict)
    values_from: tuple[ValuesReference, ...] = ()
    post_renderers: tuple[PostRenderer, ...] = ()
    post_render_strategy: str = "combined"
    common_metadata: CommonMetadata | None = None
    install: Install = Install()
    upgrade: Upgrade = Upgrade()
    test: Test = Test()


class HelmRelease(Model, frozen=True):
    metadata: ObjectMeta
    spec: ReleaseSpec

    @property
    def release_name(self) -> str:
        name = self.spec.release_name or "-".join(filter(None, (self.spec.target_namespace, self.metadata.name)))
        if len(name) <= _LONGEST_NAME:
            return name
        return f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"

    @property
    def release_namespace(self) -> str:
        return self.spec.target_namespace or self.metadata.namespace


class HelmRepository(Model, frozen=True):
    url: str
    insecure: bool = False


class OciReference(Model, frozen=True):
    digest: str = ""
    semver: str = ""
    semver_filter: str = ""
    tag: str = "latest"


class LayerSelector(Model, frozen=True):
    media_type: str = ""


class OciRepository(Model, frozen=True):
    url: str
    ref: OciReference = OciReference()
    layer_selector: LayerSelector = LayerSelector()
    insecure: bool = False
