"""Rendering the entry folder, then each Kustomization that it leads to."""

import contextlib
import functools
import operator
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.api.extensions import confined_to, extensions_of
from kustos.api.kustomization import Kustomization, KustomizationSpec, SourceReference
from kustos.api.meta import ObjectMeta
from kustos.api.names import GROUP, KIND
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import ObjectRef
from kustos.api.scopes import Scopes
from kustos.apply.confine import confine_object
from kustos.charts.model import RELEASE_KIND
from kustos.diff.repository.catalog import Catalog, Folder, Source, SourceKey, Unmapped, decoded, is_bootstrap
from kustos.diff.repository.releases import plan_release
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.unit import Place, Unit
from kustos.diff.repository.variables import Variables, is_holder, variables_of
from kustos.kustomize.remote import RemoteLoader
from kustos.render.model import RenderInputs
from kustos.render.pipeline import Offline, build_path, render
from kustos.tree import FileTree, TreeError

__all__ = ["Options", "Place", "Unit", "own_source", "render_repository", "unexpanded"]

# A Kustomization's variables or source may come from one that is found later, and the walk is then made again.
_MAX_PASSES = 5
MAX_KUSTOMIZATIONS = 100_000
# The kinds from which another controller makes objects that may be Kustomizations or HelmReleases.
_GENERATORS = {
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("templates.weave.works", "GitOpsSet"),
    ("kro.run", "ResourceGraphDefinition"),
}


@dataclass(frozen=True, slots=True)
class Options:
    variables: Mapping[str, str] = field(default_factory=dict)
    strict: bool = True
    remote: RemoteLoader | None = None
    plugins: dict[str, str] = field(default_factory=dict)
    helm: bool = False
    releases: bool = False
    """Gives each unit its releases, ready for `releases.expand`."""


def render_repository(layout: Layout, options: Options, progress: Callable[[str], object] = str) -> list[Unit]:
    """Renders the entry folder, and each Kustomization that is found from there.

    A failure is recorded in its unit, and the rest goes on.
    """
    walk = _Walk(layout, options, progress)
    for _ in range(_MAX_PASSES):
        units = walk.run()
        if all(map(walk.is_settled, units)):
            break
    else:
        for unit in units:
            if not walk.is_settled(unit):
                unit.failure = "its variables or its source never settle: they come from objects that they change"
    if options.releases:
        walk.plan_releases(units)
    return units


def own_source(layout: Layout) -> SourceKey | None:
    """Returns the source that the entry folder shows to be this repository."""
    return _Walk(layout, Options(), str).catalog("").own


def unexpanded(refs: Iterable[ObjectRef]) -> dict[ObjectRef, str]:
    """Returns a sentence for each of these objects from which another controller makes further ones."""
    return {
        ref: f"{ref} is not expanded, so what it makes is not known" for ref in refs if ref.group_kind in _GENERATORS
    }


class _Walk:
    def __init__(self, layout: Layout, options: Options, progress: Callable[[str], object]) -> None:
        self._layout = layout
        self._options = options
        self._progress = progress
        self._holders: dict[str, dict[ObjectRef, DesiredObject]] = {}
        self._catalogs: dict[str, Catalog] = {}
        self._done: dict[tuple[Place, bytes], Unit] = {}
        self._entry_manifest: DesiredObject | None = None
        self._entry = self._find_entry()

    def run(self) -> list[Unit]:
        first = Unit(self._entry, manifest=self._entry_manifest)
        ready, waiting, units, found = deque([first]), deque[Unit](), list[Unit](), {first.place}
        while ready or waiting:
            # Those that lack a source, a ConfigMap or a Secret go last, since another may yet render it.
            patient = bool(ready)
            unit = (ready or waiting).popleft()
            if patient and (self.variables(unit).absent or not self._known_source(unit)):
                waiting.append(unit)
                continue
            self._render(unit)
            units.append(unit)
            holders = self._holders.setdefault(unit.target_cluster, {})
            holders.update((each.ref, each) for each in unit.objects if is_holder(each.ref))
            self.catalog(unit.target_cluster).add(unit.objects)
            for child in self._children(unit):
                if len(found) >= MAX_KUSTOMIZATIONS:
                    unit.failure = f"it leads to more than {MAX_KUSTOMIZATIONS:,} Kustomizations"
                elif child.place not in found:
                    found.add(child.place)
                    ready.append(child)
        return units

    def variables(self, unit: Unit) -> Variables:
        return variables_of(unit.kustomization, self._holders.get(unit.cluster, {}), self._options.variables)

    def is_settled(self, unit: Unit) -> bool:
        """Whether a unit was rendered with all that is known by now."""
        if unit.source is None:
            return not (unit.skipped and self._known_source(unit))
        return (unit.source, unit.variables) == (self._known_source(unit), self.variables(unit))

    def plan_releases(self, units: list[Unit]) -> None:
        masker = functools.reduce(operator.or_, (unit.masker for unit in units))
        for unit in units:
            catalog, holders = self.catalog(unit.target_cluster), self._holders[unit.target_cluster]
            unit.releases = [
                plan_release(each, unit, catalog, holders, masker)
                for each in unit.objects
                if each.ref.group_kind == RELEASE_KIND and not each.marks & Mark.IGNORE
            ]

    def _find_entry(self) -> Kustomization:
        """Returns the Kustomization of the entry folder.

        A bootstrapped folder holds the Kustomization that applies it, whose source is then this repository.
        """
        spec = KustomizationSpec(SourceReference("", ""), "0s", prune=True, path=self._layout.entry)
        bare = self._entry = Kustomization(ObjectMeta(), spec)
        unit = Unit(bare)
        self._render(unit)
        listed = [child.kustomization for child in self._children(unit) if not child.failure]
        unmapped = [each for each in listed if not self._layout.mapped_folder(*each.source_key)]
        same_path = [each for each in listed if build_path(each.spec.path) == build_path(spec.path)]
        own = next((each for each in same_path if _is_bootstrap(each)), None)
        if own is None and not any(map(_is_bootstrap, listed)):
            own = next((each for each in same_path if each in unmapped and build_path(spec.path)), None)
            # With no such sign, a lone source in which every path is found must be this repository.
            if len({each.source_key for each in unmapped}) == 1 and all(map(self._has_path, unmapped)):
                self.catalog("").own = unmapped[0].source_key
        if own is None:
            return bare
        self.catalog("").own = own.source_key
        self._entry_manifest = next(each for each in unit.objects if each.ref == own.ref)
        return own

    def _has_path(self, kustomization: Kustomization) -> bool:
        path = build_path(kustomization.spec.path)
        return bool(path) and (self._layout.root / path).is_dir()

    def catalog(self, cluster: str) -> Catalog:
        return self._catalogs.setdefault(cluster, Catalog(self._layout, local=not cluster))

    def _source(self, unit: Unit) -> Source:
        catalog = self.catalog(unit.cluster)
        return catalog.entry() if unit.kustomization is self._entry else catalog.find(*unit.kustomization.source_key)

    def _known_source(self, unit: Unit) -> Source | None:
        with contextlib.suppress(Unmapped, TreeError):
            return self._source(unit)
        return None

    def _render(self, unit: Unit) -> None:
        if unit.failure:
            return
        try:
            unit.source = self._source(unit)
        except Unmapped as reason:
            unit.skipped = str(reason)
            return
        except TreeError as error:
            unit.failure = str(error)
            return
        unit.variables = self.variables(unit)
        identity = unit.place, msgspec.json.encode(unit.kustomization)
        earlier = self._done.get(identity)
        if earlier and (earlier.variables, earlier.source) == (unit.variables, unit.source):
            unit.objects, unit.masker, unit.unexpanded = earlier.objects, earlier.masker, earlier.unexpanded
            unit.warnings, unit.failure, unit.skipped = earlier.warnings, earlier.failure, earlier.skipped
            unit.culprit = earlier.culprit
            return
        self._done[identity] = unit
        self._progress(unit.title)
        try:
            self._build(unit, self.catalog(unit.cluster).tree(unit.source))
        except (ReconcileError, TreeError) as error:
            unit.failure = str(error) + _why_unseen(str(error), unit.source)
            if isinstance(unit.source, Folder) and unit.source.lacking and "no such file" in unit.failure:
                unit.failure, unit.skipped = "", f"{unit.source.lacking[0]} ({unit.failure})"

    def _build(self, unit: Unit, tree: FileTree) -> None:
        kustomization, variables, options = unit.kustomization, unit.variables, self._options
        inputs = RenderInputs(
            kustomization.metadata.name,
            kustomization.metadata.namespace,
            kustomization.spec,
            variables.values,
            variables.secret,
            strict=options.strict,
            remote_bases=options.remote is not None,
            typed_substitution=extensions_of(kustomization).substitute,
            plugins=options.plugins,
            helm=options.helm,
        )
        uncertain = variables.absent or variables.unreadable
        offline = Offline(variables.only_the_cluster_knows if uncertain else None)
        try:
            rendered = render(tree, inputs, remote=options.remote, offline=offline)
        finally:
            unit.culprit = offline.culprit
        unit.objects, unit.masker, unit.warnings = rendered.objects, rendered.masker, list(rendered.warnings)
        if isinstance(unit.source, Folder):
            unit.warnings += unit.source.lacking
        if namespace := confined_to(kustomization):
            unit.objects = [_confined(each, namespace) for each in unit.objects]
        unit.unexpanded = unexpanded(each.ref for each in unit.objects)
        if offline.postponed:
            names = ", ".join(f"${{{name}}}" for name in sorted(offline.postponed))
            causes = [f"{each} is not in the repository" for each in variables.absent]
            causes += ["encrypted"] if offline.postponed & variables.unreadable else []
            unit.warnings.append(f"left as written, since only the cluster knows: {names} ({'; '.join(causes)})")

    def _children(self, unit: Unit) -> Iterator[Unit]:
        for each in unit.objects:
            if each.ref.group_kind == (GROUP, KIND) and not each.marks & Mark.IGNORE:
                try:
                    yield Unit(_decode(each), unit.target_cluster, unit, manifest=each)
                except BuildFailed as error:
                    named = Kustomization(ObjectMeta(each.ref.name, each.ref.namespace))
                    yield Unit(named, unit.target_cluster, unit, failure=unit.masker.mask(str(error)), manifest=each)


def _why_unseen(failure: str, source: Source) -> str:
    """Returns the end of a message about a missing file that the author can see in the folder."""
    match = re.search(r": (?:stat )?([^:]+): no such file or directory$", failure)
    if match and isinstance(source, Folder) and os.path.lexists(source.path / match[1]):
        return " in the artifact, which leaves out links and whatever .sourceignore or spec.ignore excludes"
    return ""


def _is_bootstrap(kustomization: Kustomization) -> bool:
    return is_bootstrap(*kustomization.source_key)


def _decode(obj: DesiredObject) -> Kustomization:
    try:
        return decoded(obj.decode(), Kustomization)
    except msgspec.ValidationError as error:
        raise BuildFailed(f"it is not a valid Kustomization: {error}") from None


def _confined(obj: DesiredObject, namespace: str) -> DesiredObject:
    """Returns an object as `kustos/limit-to-namespace` applies it. One that it refuses is left for the graph."""
    with contextlib.suppress(ValueError):
        return obj if Scopes().is_namespaced(obj.ref) is False else confine_object(obj, namespace)
    return obj
