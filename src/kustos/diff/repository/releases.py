"""The HelmReleases of a repository, each joined with its chart's source and its values."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NoReturn

import msgspec

from kustos.api.kustomization import SourceReference
from kustos.api.masking import Masker
from kustos.api.meta import Key, ObjectMeta
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.charts.chart import Chart
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.model import ChartSpec, HelmRelease, HelmRepository, OciRepository, ReleaseSpec
from kustos.charts.origins import InArtifact, InRepository, InSource, Origin
from kustos.charts.releases import Charts, Recipe, Release
from kustos.charts.values import values_of
from kustos.diff.repository.catalog import Catalog, Unmapped, decoded
from kustos.diff.repository.unit import Unit, cluster_behind
from kustos.diff.repository.variables import Holders, entries_of
from kustos.tree import TreeError


def plan_release(obj: DesiredObject, unit: Unit, catalog: Catalog, holders: Holders, masker: Masker) -> Release:
    """Returns a release with its recipe, or with the reason why it has none. Nothing is fetched yet.

    `masker` knows the secrets that may have been substituted into its values.
    """
    release, namespace = Release(obj.ref, unit.target_cluster, masker=masker), obj.ref.namespace
    texts = [obj.body.decode()]

    def read(kind: str, name: str) -> Mapping[str, str | None] | None:
        holder = holders.get(ObjectRef(namespace, name, "", kind))
        entries = entries_of(holder) if holder else None
        texts.extend(filter(None, (entries or {}).values()))
        return entries

    try:
        spec = _spec(obj)
        release.cluster = cluster_behind(spec.kube_config, namespace) or release.cluster
        values = values_of(spec, read)
        release.masker |= Masker(values.secret)
        left_as_written = bool(unit.variables.absent or unit.variables.unreadable) and "${" in "".join(texts)
        release.guessed = bool(values.unknown) or left_as_written or "ENC[AES256_GCM," in texts[0]
        origin = _origin(spec, namespace, catalog)
        release.recipe = Recipe(HelmRelease(ObjectMeta(obj.ref.name, namespace), spec), origin, values)
    except (Unmapped, Unavailable) as error:
        release.unchecked = release.masker.mask(str(error))
    except (ReleaseFailed, TreeError) as error:
        release.failure = release.masker.mask(str(error))
    return release


def expand(units: list[Unit], charts: Charts, done: Collection[Release] = ()) -> None:
    """Fetches and renders the releases that the units have, but for those that are `done`."""
    releases: defaultdict[str, list[Release]] = defaultdict(list)
    for unit in units:
        for release in unit.releases:
            releases[release.cluster].append(release)
    for cluster, group in releases.items():
        others = [each for unit in units if unit.target_cluster == cluster for each in unit.objects]
        others += (each for release in group if release in done for each in release.objects)
        charts.expand([each for each in group if each not in done], others)


def expand_as_update(base: list[Unit], head: list[Unit], charts: Charts) -> None:
    """Expands both sides. A release that is alike on both is not upgraded, so one render stands for both."""
    expand(head, charts)
    after = {(each.cluster, each.ref): each for unit in head for each in unit.releases}
    alike, upgraded = set[Release](), set[Release]()
    for unit in base:
        for index, old in enumerate(unit.releases):
            new = after.get((old.cluster, old.ref))
            if new and new.recipe and new.recipe == old.recipe:
                unit.releases[index] = new
                alike.add(new)
            elif new:
                upgraded.add(new)
    expand(base, charts, alike)
    charts.render_immutables_again(upgraded)


def expand_changed(base: list[Unit], head: list[Unit], charts: Charts) -> None:
    """Drops the releases that are alike on both sides, and expands the rest in a form that can be compared."""
    before, after = (
        {(each.cluster, each.ref): each.recipe for unit in units for each in unit.releases} for units in (base, head)
    )
    alike = {key for key, recipe in after.items() if recipe and before.get(key) == recipe}
    for units in (base, head):
        for unit in units:
            unit.releases = [each for each in unit.releases if (each.cluster, each.ref) not in alike]
        expand(units, charts)
    charts.steady([each for unit in (*base, *head) for each in unit.releases])


def _spec(obj: DesiredObject) -> ReleaseSpec:
    raw = obj.decode().get("spec") or {}
    try:
        spec = decoded(raw, ReleaseSpec)
    except msgspec.ValidationError as error:
        raise ReleaseFailed(f"its spec is not valid: {error}") from None
    # Among the values a null stays, and removes the chart's default.
    return msgspec.structs.replace(spec, values=raw.get("values") or {})


def _origin(spec: ReleaseSpec, namespace: str, catalog: Catalog) -> Origin:
    if spec.chart and not spec.chart_ref:
        return _chart(spec.chart.spec, namespace, catalog)
    if spec.chart or not spec.chart_ref:
        raise ReleaseFailed("it must have either spec.chart or spec.chartRef")
    kind, key = _key(spec.chart_ref, namespace)
    if kind == "HelmChart":
        return _chart(catalog.spec(kind, key, ChartSpec) or _absent(kind, key), key.namespace, catalog)
    if kind == "OCIRepository" and not catalog.is_mapped(kind, key):
        return InArtifact(catalog.spec(kind, key, OciRepository) or _absent(kind, key))
    tree = catalog.tree(catalog.find(kind, key))
    return InSource(Chart.of({path: tree.read(path) for path in tree.files("")}))


def _chart(spec: ChartSpec, namespace: str, catalog: Catalog) -> Origin:
    kind, key = _key(spec.source_ref, namespace)
    if kind != "HelmRepository":
        return InSource.read(catalog.tree(catalog.find(kind, key)), spec)
    repository = catalog.spec(kind, key, HelmRepository) or _absent(kind, key)
    return InRepository(repository, spec.chart, spec.version, spec.values_files, spec.ignore_missing_values_files)


def _key(reference: SourceReference, namespace: str) -> tuple[str, Key]:
    return reference.kind, Key(reference.namespace or namespace, reference.name)


def _absent(kind: str, key: Key) -> NoReturn:
    raise Unavailable(f"its source {kind}/{key} is not in the repository")
