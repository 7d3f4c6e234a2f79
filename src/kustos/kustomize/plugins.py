"""The objects listed under `generators`, `transformers` and `validators`, each of which configures a plugin."""

import posixpath
from typing import Any, Protocol

from msgspec import Struct, field

from kustos.kustomize import model
from kustos.kustomize.decode import decode, decode_file
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import Folder
from kustos.kustomize.generators import add_hashes, generate
from kustos.kustomize.images import ImageFields
from kustos.kustomize.model import FieldSpec
from kustos.kustomize.patches import apply_json_patch, apply_merge_patches, apply_patch, read_merge_patches
from kustos.kustomize.replacements import apply_replacements
from kustos.kustomize.resource import Resource, read_resources
from kustos.kustomize.resource_set import ResourceSet
from kustos.kustomize.transformers import Namespacer, add_affix, add_entries, add_value, set_replicas

BUILTIN = "builtin"


class PluginRunner(Protocol):
    """Runs what is not built in: exec functions and helm. Each method raises BuildError for what is not allowed."""

    def generate(self, config: Resource, folder: Folder) -> list[Resource]: ...

    def transform(self, resources: ResourceSet, config: Resource, folder: Folder) -> None: ...

    def inflate(self, chart: model.HelmChart, settings: model.HelmGlobals, folder: Folder) -> list[Resource]: ...


class NoPlugins:
    """The runner of a build that may start no program."""

    def generate(self, config: Resource, folder: Folder) -> list[Resource]:
        raise self._refusal(config)

    def transform(self, resources: ResourceSet, config: Resource, folder: Folder) -> None:
        raise self._refusal(config)

    def inflate(self, chart: model.HelmChart, settings: model.HelmGlobals, folder: Folder) -> list[Resource]:
        raise BuildError(f"helm, for the chart {chart.name}, is turned off; see --enable-helm")

    def _refusal(self, config: Resource) -> BuildError:
        return BuildError(f"the plugin {config.api_version} {config} is turned off; see --allow-kustomize-plugin")


class _ValueTarget(Struct):
    selector: model.Target = model.Target()
    field_path: str = ""
    file_path_position: int = 0


class _Settings(Struct):
    """The fields of the simpler plugins, which are too alike to need a type each."""

    metadata: model.Metadata = field(default_factory=model.Metadata)
    field_specs: list[FieldSpec] | None = None
    prefix: str = ""
    suffix: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    image_tag: model.Image = field(default_factory=model.Image)
    replica: model.Replicas = field(default_factory=model.Replicas)
    unset_only: bool = False
    set_role_binding_subjects: str = ""
    replacements: list[model.Replacement] = []


class _MergePatches(Struct):
    paths: list[str] = []
    patches: str = ""


class _JsonPatch(Struct):
    target: model.Target | None = None
    path: str = ""
    json_op: str = ""


class _Values(Struct):
    value: str = ""
    targets: list[_ValueTarget] = []
    target_file_path: str = ""


class _Account(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    project_id: str = ""


class _WorkloadIdentity(Struct):
    cloud: str = ""
    kubernetes_service: _Account = _Account()
    service_account: _Account = _Account()


def run_generator(config: Resource, folder: Folder, runner: PluginRunner) -> list[Resource]:
    if config.api_version != BUILTIN:
        return runner.generate(config, folder)
    settings = config.plain()
    match config.kind:
        case "ConfigMapGenerator" | "SecretGenerator":
            args = decode(settings, model.SecretGenerator if config.kind[0] == "S" else model.ConfigMapGenerator)
            args.name, args.namespace, args.env = args.name or config.name, args.namespace or config.namespace, ""
            return [generate(args, model.GeneratorOptions(), folder)]
        case "HelmChartInflationGenerator":
            return runner.inflate(decode(settings, model.HelmChart), decode(settings, model.HelmGlobals), folder)
        case "IAMPolicyGenerator":
            return [_workload_identity(decode(settings, _WorkloadIdentity), config, folder)]
    raise config.error("not a built-in generator")


def run_transformer(resources: ResourceSet, config: Resource, folder: Folder, runner: PluginRunner) -> None:
    if config.api_version != BUILTIN:
        runner.transform(resources, config, folder)
        return
    settings = config.plain()
    match config.kind:
        case "PatchTransformer":
            apply_patch(resources, decode(settings, model.Patch), folder)
        case "PatchJson6902Transformer":
            patch = decode(settings, _JsonPatch)
            apply_json_patch(resources, model.Patch(patch.path, patch.json_op, patch.target), folder)
        case "PatchStrategicMergeTransformer":
            merge = decode(settings, _MergePatches)
            patches = [patch for path in merge.paths for patch in read_merge_patches(path, folder)]
            patches += read_resources(merge.patches, "patches", folder.context)
            if not patches:
                raise config.error("there are no patches")
            apply_merge_patches(resources, patches)
        case "ValueAddTransformer":
            _add_values(resources, decode(settings, _Values), folder)
        case "HashTransformer":
            add_hashes(resources)
        case _:
            _run_simple(resources, config, decode(settings, _Settings), folder)


def _run_simple(resources: ResourceSet, config: Resource, settings: _Settings, folder: Folder) -> None:
    specs = settings.field_specs or []
    match config.kind:
        case "LabelTransformer":
            add_entries(resources, settings.labels, specs)
        case "AnnotationsTransformer":
            add_entries(resources, settings.annotations, specs)
        case "ImageTagTransformer":
            ImageFields(resources, specs).update(settings.image_tag)
        case "ReplicaCountTransformer":
            set_replicas(resources, settings.replica, specs)
        case "NamespaceTransformer":
            subjects = settings.set_role_binding_subjects
            Namespacer(settings.metadata.namespace, specs, unset_only=settings.unset_only, subjects=subjects)(resources)
        case "PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer":
            if settings.field_specs is None:
                raise config.error("fieldSpecs is missing")
            if "Prefix" in config.kind:
                add_affix(resources, specs, prefix=settings.prefix)
            if "Suffix" in config.kind:
                add_affix(resources, specs, suffix=settings.suffix)
        case "ReplacementTransformer":
            for entry in settings.replacements:
                apply_replacements(resources, entry, folder)
        case _:
            raise config.error("not a built-in transformer")


def _add_values(resources: ResourceSet, settings: _Values, folder: Folder) -> None:
    value = settings.value.strip() or posixpath.basename(folder.path) or folder.tree.root.name
    targets = settings.targets
    if path := settings.target_file_path:
        targets = targets + decode_file(folder.read(path), folder.name_of(path), _Values).targets
    if not targets or any(not target.field_path or target.file_path_position < 0 for target in targets):
        raise BuildError("ValueAddTransformer needs targets, each with a fieldPath and no negative filePathPosition")
    for target in targets:
        for resource in resources.select(target.selector):
            add_value(resource, target.field_path, value, target.file_path_position)
            resources.notice(resource)


def _workload_identity(settings: _WorkloadIdentity, config: Resource, folder: Folder) -> Resource:
    if settings.cloud != "gke":
        raise config.error("cloud must be gke")
    account, service = settings.service_account, settings.kubernetes_service
    doc: dict[str, Any] = {"apiVersion": "v1", "kind": "ServiceAccount"}
    resource = Resource(doc, folder.context, config.source, config.line)
    resource.rename(service.name)
    resource.set_namespace(service.namespace)
    resource.annotate("iam.gke.io/gcp-service-account", f"{account.name}@{account.project_id}.iam.gserviceaccount.com")
    return resource
