"""One kustomization's work, in kustomize's order: gather, generate, add components, transform."""

from collections.abc import Iterator
from contextlib import contextmanager

from kustos.kustomize import field_config, model
from kustos.kustomize.context import Context
from kustos.kustomize.errors import BuildError
from kustos.kustomize.folder import INPUT_ERRORS, Folder
from kustos.kustomize.generators import absorb, generate
from kustos.kustomize.images import ImageFields
from kustos.kustomize.patches import apply_json_patch, apply_merge_patches, apply_patch, read_merge_patches
from kustos.kustomize.plugins import BUILTIN, PluginRunner, run_generator, run_transformer
from kustos.kustomize.provenance import ORIGIN, origin_of_plugin, record_generator, record_transformer
from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import is_http
from kustos.kustomize.replacements import apply_replacements
from kustos.kustomize.resource import Resource, read_resources
from kustos.kustomize.resource_set import ResourceSet
from kustos.kustomize.transformers import Namespacer, add_affix, add_entries, set_replicas
from kustos.kustomize.variables import bind
from kustos.yamlio import YamlError

_OWN_LABELS = model.FieldSpec(path="metadata/labels", create=True)


class Layer:
    """What a kustomization has gathered. A component works on its includer's layer; a base has its own."""

    def __init__(self, context: Context, runner: PluginRunner) -> None:
        self._runner = runner
        self.resources = ResourceSet(context)
        self.vars: dict[str, model.Var] = {}
        self._config: model.Configuration | None = None

    @property
    def config(self) -> model.Configuration:
        return self._config or field_config.defaults()

    def apply(self, folder: Folder) -> None:
        spec = folder.spec
        for field, refs in (("resources", spec.resources), ("bases", spec.bases)):
            for index, ref in enumerate(refs):
                with folder.at(field, index):
                    self.include(ref, folder)
        self._configure(folder)
        self._generate(folder)
        for index, ref in enumerate(spec.components):
            with folder.at("components", index):
                self.apply(folder.enter(ref, component=True))
        self._transform(folder)
        self._validate(folder)
        for index, var in enumerate(spec.vars):
            with folder.at("vars", index):
                bind(self.resources, var)
                self._add_var(var)

    def include(self, ref: str, folder: Folder) -> None:
        found = _read_remote(ref, folder) if is_http(ref) else _read(ref, folder) if folder.is_file(ref) else None
        if found is None:
            found = folder.enter(ref)
        if isinstance(found, Folder):
            base = Layer(folder.context, self._runner)
            base.apply(found)
            self.resources.extend(base.resources)
            self._config = field_config.combine(self._config, base.config)
            for var in base.vars.values():
                self._add_var(var)
        else:
            self.resources.extend(found)

    def _add_var(self, var: model.Var) -> None:
        if var.name in self.vars:
            raise BuildError(f"the var {var.name} is defined twice")
        self.vars[var.name] = var

    def _configure(self, folder: Folder) -> None:
        added = model.Configuration()
        for index, path in enumerate(folder.spec.configurations):
            with folder.at("configurations", index):
                own = field_config.read_configuration(folder.read(path), folder.name_of(path))
                added = field_config.merge(added, own)
        if folder.spec.configurations:
            with folder.at("configurations"):
                self._config = field_config.combine(self._config, field_config.merge(field_config.defaults(), added))
        else:
            self._config = field_config.combine(self._config, field_config.defaults())
        for index, path in enumerate(folder.spec.crds):
            with folder.at("crds", index):
                marked = field_config.read_crds(folder.read(path), folder.name_of(path))
                self._config = field_config.merge(self.config, marked)

    def _generate(self, folder: Folder) -> None:
        spec = folder.spec
        for field, plugin, entries in (
            ("configMapGenerator", "ConfigMapGenerator", spec.config_map_generator),
            ("secretGenerator", "SecretGenerator", spec.secret_generator),
        ):
            for index, args in enumerate(entries):
                with folder.at(field, index):
                    self._absorb([generate(args, spec.generator_options, folder)], _builtin_origin(folder, plugin))
        for trail, chart, settings in _charts(folder):
            with folder.at(*trail):
                origin = _builtin_origin(folder, "HelmChartInflationGenerator")
                self._absorb(self._runner.inflate(chart, settings, folder), origin)
        for index, config in _plugin_configs(folder, "generators", spec.generators, self._runner):
            with folder.at("generators", index):
                self._absorb(run_generator(config, folder, self._runner), origin_of_plugin(config))

    def _absorb(self, generated: list[Resource], origin: str) -> None:
        if origin:
            record_generator(generated, origin)
        for resource in generated:
            absorb(self.resources, resource)

    def _transform(self, folder: Folder) -> None:
        spec, config, resources = folder.spec, self.config, self.resources

        @contextmanager
        def step(plugin: str, *trail: str | int) -> Iterator[None]:
            with folder.at(*trail):
                yield
            if origin := _builtin_origin(folder, plugin):
                record_transformer(resources, origin)

        if spec.patches_strategic_merge:
            self._merge_patches(folder)
        for index, patch in enumerate(spec.patches):
            with step("PatchTransformer", "patches", index):
                apply_patch(resources, patch, folder)
        if spec.namespace:
            with step("NamespaceTransformer", "namespace"):
                Namespacer(spec.namespace, config.namespace)(resources)
        if spec.name_prefix:
            with step("PrefixTransformer", "namePrefix"):
                add_affix(resources, config.name_prefix, prefix=spec.name_prefix)
        if spec.name_suffix:
            with step("SuffixTransformer", "nameSuffix"):
                add_affix(resources, config.name_suffix, suffix=spec.name_suffix)
        for index, labels in enumerate(spec.labels):
            with step("LabelTransformer", "labels", index):
                add_entries(resources, labels.pairs, _label_specs(labels, config))
        if spec.labels or spec.common_labels:
            with step("LabelTransformer", "commonLabels"):
                add_entries(resources, spec.common_labels, config.common_labels)
        if spec.common_annotations:
            with step("AnnotationsTransformer", "commonAnnotations"):
                add_entries(resources, spec.common_annotations, config.common_annotations)
        for index, patch in enumerate(spec.patches_json6902):
            with step("PatchJson6902Transformer", "patchesJson6902", index):
                apply_json_patch(resources, patch, folder)
        for index, replicas in enumerate(spec.replicas):
            with step("ReplicaCountTransformer", "replicas", index):
                set_replicas(resources, replicas, config.replicas)
        fields: ImageFields | None = None
        for field, images in (("images", spec.images), ("imageTags", spec.image_tags)):
            for index, image in enumerate(images):
                with step("ImageTagTransformer", field, index):
                    # Recording a step rebuilds the annotations, where an image may be.
                    fields = fields if fields and not folder.origin else ImageFields(resources, config.images)
                    fields.update(image)
        for index, replacement in enumerate(spec.replacements):
            with folder.at("replacements", index):
                apply_replacements(resources, replacement, folder)
        if spec.replacements and (origin := _builtin_origin(folder, "ReplacementTransformer")):
            record_transformer(resources, origin)
        for index, plugin in _plugin_configs(folder, "transformers", spec.transformers, self._runner):
            with folder.at("transformers", index):
                run_transformer(resources, plugin, folder, self._runner)
                if origin := origin_of_plugin(plugin):
                    record_transformer(resources, origin)

    def _merge_patches(self, folder: Folder) -> None:
        count = 0
        for index, entry in enumerate(folder.spec.patches_strategic_merge):
            with folder.at("patchesStrategicMerge", index):
                patches = read_merge_patches(entry, folder)
                apply_merge_patches(self.resources, patches)
                count += len(patches)
        if not count:
            with folder.at("patchesStrategicMerge"):
                raise BuildError("the patches are all empty")
        if origin := _builtin_origin(folder, "PatchStrategicMergeTransformer"):
            record_transformer(self.resources, origin)

    def _validate(self, folder: Folder) -> None:
        for index, plugin in _plugin_configs(folder, "validators", folder.spec.validators, self._runner):
            with folder.at("validators", index):
                before = _snapshot(self.resources)
                run_transformer(self.resources, plugin, folder, self._runner)
                if _snapshot(self.resources) != before:
                    raise plugin.error("a validator may not change the objects")


def _snapshot(resources: ResourceSet) -> dict[object, object]:
    snapshot: dict[object, object] = {}
    for resource in resources:
        labels = {key: value for key, value in resource.labels().items() if key != "validated-by"}
        plain = resource.plain()
        plain["metadata"] |= {"labels": labels, "annotations": resource.annotations()}
        snapshot[resource.id] = plain
    return snapshot


def _read(ref: str, folder: Folder) -> list[Resource]:
    resources = read_resources(folder.read(ref), folder.name_of(ref), folder.context)
    if folder.origin:
        origin = folder.origin.below(ref).of_file()
        for resource in resources:
            resource.annotate(ORIGIN, origin)
    return resources


def _read_remote(url: str, folder: Folder) -> list[Resource] | Folder:
    """Reads a resource that is named by URL.

    An HTTP URL is a file if it gives objects, and otherwise may be a Git repository.
    """
    try:
        return _read(url, folder)
    except (BuildError, *INPUT_ERRORS) as as_file:
        if folder.context.options.remote is None:
            raise
        try:
            return folder.enter(url)
        except RemoteError as as_repository:
            raise BuildError(f"{as_file}; and as a Git repository: {as_repository}") from None


def _builtin_origin(folder: Folder, plugin: str) -> str:
    return folder.origin.below(folder.file_name).of_plugin(BUILTIN, plugin) if folder.origin else ""


def _charts(folder: Folder) -> Iterator[tuple[tuple[str, int], model.HelmChart, model.HelmGlobals]]:
    spec = folder.spec
    charts = {("helmCharts", index): chart for index, chart in enumerate(spec.helm_charts)}
    home = ""
    for index, old in enumerate(spec.helm_chart_inflation_generator):
        home = old.chart_home or home
        charts["helmChartInflationGenerator", index] = model.HelmChart(
            name=old.chart_name,
            version=old.chart_version,
            repo=old.chart_repo_url,
            release_name=old.release_name,
            values_file=old.values,
            values_inline=old.values_local,
            values_merge=old.values_merge,
        )
    for trail, chart in charts.items():
        chart.namespace = chart.namespace or folder.inherited_namespace()
        yield trail, chart, spec.helm_globals or model.HelmGlobals(chart_home=home)


def _label_specs(labels: model.Labels, config: model.Configuration) -> list[model.FieldSpec]:
    specs = field_config.merge_specs(labels.fields, config.labels)
    if labels.include_selectors:
        return field_config.merge_specs(specs, config.common_labels)
    return field_config.merge_specs(specs, [*(config.template_labels if labels.include_templates else ()), _OWN_LABELS])


def _plugin_configs(folder: Folder, field: str, entries: list[str], runner: PluginRunner) -> list[tuple[int, Resource]]:
    """Returns the plugins' configurations, each with the index of its entry.

    Those written in line come first, then those in files and folders.
    """
    if not entries:
        return []
    layer = Layer(folder.context, runner)
    indexes: dict[Resource, int] = {}
    refs = []
    for index, entry in enumerate(entries):
        with folder.at(field, index):
            try:
                inline = read_resources(entry, field, folder.context)
            except (BuildError, YamlError):
                if "\n" in entry.strip():
                    raise
                refs.append((index, entry))
                continue
            for config in inline:
                if folder.origin:
                    config.annotate(ORIGIN, folder.origin.below(folder.file_name).of_file())
                layer.resources.add(config)
                indexes[config] = index
    for index, ref in refs:
        with folder.at(field, index):
            layer.include(ref, folder)
        for config in layer.resources:
            indexes.setdefault(config, index)
    return [(index, config) for config, index in indexes.items()]
