"""The kustomization file, and the configuration of the built-in plugins."""

from typing import Any

from msgspec import Struct, field

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Gvk(Struct, frozen=True):
    group: str = ""
    version: str = ""
    kind: str = ""

    def selects(self, group: str, version: str, kind: str) -> bool:
        return self.kind in ("", kind) and self.group in ("", group) and self.version in ("", version)


class FieldSpec(Gvk, frozen=True):
    path: str = ""
    create: bool = False


class NameReference(Gvk, frozen=True):
    """The fields that name an object of this kind."""

    field_specs: list[FieldSpec] = []


class Configuration(Struct):
    name_prefix: list[FieldSpec] = []
    name_suffix: list[FieldSpec] = []
    namespace: list[FieldSpec] = []
    common_labels: list[FieldSpec] = []
    labels: list[FieldSpec] = []
    template_labels: list[FieldSpec] = []
    common_annotations: list[FieldSpec] = []
    var_reference: list[FieldSpec] = []
    images: list[FieldSpec] = []
    replicas: list[FieldSpec] = []
    name_reference: list[NameReference] = []


class Named(Gvk, frozen=True):
    name: str = ""
    namespace: str = ""


class Target(Named, frozen=True):
    label_selector: str = ""
    annotation_selector: str = ""


class Metadata(Struct):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Labels(Struct):
    pairs: dict[str, str] = {}
    include_selectors: bool = False
    include_templates: bool = False
    fields: list[FieldSpec] = []


class PatchOptions(Struct):
    allow_name_change: bool = False
    allow_kind_change: bool = False


class Patch(Struct):
    path: str = ""
    patch: str = ""
    target: Target | None = None
    options: PatchOptions = field(default_factory=PatchOptions)


class Image(Struct):
    name: str = ""
    new_name: str = ""
    new_tag: str = ""
    tag_suffix: str = ""
    digest: str = ""


class Replicas(Struct):
    name: str = ""
    count: int = 0


class FieldOptions(Struct, frozen=True):
    delimiter: str = ""
    index: int = 0
    encoding: str = ""
    create: bool = False


class ReplacementSource(Named, frozen=True):
    field_path: str = ""
    options: FieldOptions = FieldOptions()


class ReplacementTarget(Struct):
    select: Target | None = None
    reject: list[Target] = []
    field_paths: list[str] = []
    options: FieldOptions = FieldOptions()


class Replacement(Struct):
    source: ReplacementSource | None = None
    source_value: str | None = None
    targets: list[ReplacementTarget] | None = None
    path: str = ""


class VarObject(Named, frozen=True):
    api_version: str = ""


class VarField(Struct, frozen=True):
    field_path: str = ""


class Var(Struct):
    name: str = ""
    objref: VarObject = VarObject()
    fieldref: VarField = VarField()


class KindOrder(Struct):
    order_first: list[str] = []
    order_last: list[str] = []


class SortOptions(Struct):
    order: str = ""
    legacy_sort_options: KindOrder | None = None


class GeneratorOptions(Struct):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    disable_name_suffix_hash: bool = False
    immutable: bool = False


class ConfigMapGenerator(Struct):
    name: str = ""
    namespace: str = ""
    behavior: str = ""
    literals: list[str] = []
    files: list[str] = []
    envs: list[str] = []
    env: str = ""
    options: GeneratorOptions = field(default_factory=GeneratorOptions)


class SecretGenerator(ConfigMapGenerator):
    type: str = ""


class HelmGlobals(Struct):
    chart_home: str = ""
    config_home: str = ""


class HelmChart(Struct):
    name: str = ""
    version: str = ""
    repo: str = ""
    release_name: str = ""
    namespace: str = ""
    values_file: str = ""
    additional_values_files: list[str] = []
    values_inline: dict[str, Any] = {}
    values_merge: str = ""
    include_crds: bool = False
    skip_hooks: bool = False
    skip_tests: bool = False
    api_versions: list[str] = []
    kube_version: str = ""
    name_template: str = ""
    debug: bool = False
    devel: bool = False


class OldHelmChart(Struct):
    chart_name: str = ""
    chart_version: str = ""
    chart_repo_url: str = ""
    chart_repo_name: str = ""
    chart_home: str = ""
    helm_bin: str = ""
    helm_home: str = ""
    values: str = ""
    values_local: dict[str, Any] = {}
    values_merge: str = ""
    release_name: str = ""
    release_namespace: str = ""
    extra_args: list[str] = []


class Kustomization(Struct):
    api_version: str = ""
    kind: str = ""
    metadata: Metadata | None = None
    openapi: dict[str, str] = {}
    resources: list[str] = []
    bases: list[str] = []
    components: list[str] = []
    configurations: list[str] = []
    crds: list[str] = []
    config_map_generator: list[ConfigMapGenerator] = []
    secret_generator: list[SecretGenerator] = []
    generator_options: GeneratorOptions = field(default_factory=GeneratorOptions)
    helm_globals: HelmGlobals | None = None
    helm_charts: list[HelmChart] = []
    helm_chart_inflation_generator: list[OldHelmChart] = []
    generators: list[str] = []
    patches_strategic_merge: list[str] = []
    patches: list[Patch] = []
    namespace: str = ""
    name_prefix: str = ""
    name_suffix: str = ""
    labels: list[Labels] = []
    common_labels: dict[str, str] = {}
    common_annotations: dict[str, str] = {}
    patches_json6902: list[Patch] = []
    replicas: list[Replicas] = []
    images: list[Image] = []
    image_tags: list[Image] = []
    replacements: list[Replacement] = []
    transformers: list[str] = []
    validators: list[str] = []
    vars: list[Var] = []
    sort_options: SortOptions | None = None
    build_metadata: list[str] = []
