"""Rendering the entry folder, then each Kustomization that it leads to."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.api.extensions import extensions_of
from kustos.api.kustomization import Kustomization, KustomizationSpec, SourceReference
from kustos.api.masking import Masker
from kustos.api.meta import Key, ObjectMeta
from kustos.api.names import GROUP, KIND
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import ObjectRef
from kustos.diff.repository.sources import Layout, SourceTree
from kustos.diff.repository.variables import Variables, is_holder, variables_of
from kustos.kustomize.remote import RemoteLoader
from kustos.render.model import RenderInputs
from kustos.render.pipeline import Offline, build_path, render

# A Kustomization's variables may come from one that is found later, and the walk is then made again.
_MAX_PASSES = 5
MAX_KUSTOMIZATIONS = 100_000
_BOOTSTRAP = "flux-system"


@dataclass(frozen=True, slots=True)
class Options:
    variables: Mapping[str, str] = field(default_factory=dict)
    strict: bool = True
    remote: RemoteLoader | None = None
    plugins: dict[str, str] = field(default_factory=dict)
    helm: bool = False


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
    skipped: str = ""

    @property
    def place(self) -> Place:
        return Place(self.cluster, self.kustomization.key)

    @property
    def target_cluster(self) -> str:
        config = self.kustomization.spec.kube_config
        reference = config and (config.secret_ref or config.config_map_ref)
        return f"{self.kustomization.metadata.namespace}/{reference.name}" if reference else self.cluster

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


def render_repository(layout: Layout, options: Options, progress: Callable[[str], object] = str) -> list[Unit]:
    """A failure is recorded in its unit, and the rest goes on."""
    walk = _Walk(layout, options, progress)
    for _ in range(_MAX_PASSES):
        units = walk.run()
        if all(unit.skipped or unit.variables == walk.variables(unit) for unit in units):
            return units
    for unit in units:
        if not unit.skipped and unit.variables != walk.variables(unit):
            unit.failure = "its variables never settle: they come from objects that they change"
    return units


class _Walk:
    def __init__(self, layout: Layout, options: Options, progress: Callable[[str], object]) -> None:
        self._layout = layout
        self._options = options
        self._progress = progress
        self._holders: dict[str, dict[ObjectRef, DesiredObject]] = {}
        self._own_source: tuple[str, Key] | None = None
        self._done: dict[tuple[Place, bytes], Unit] = {}
        self._entry = self._find_entry()

    def run(self) -> list[Unit]:
        first = Unit(self._entry)
        ready, waiting, units, found = deque([first]), deque[Unit](), list[Unit](), {first.place}
        while ready or waiting:
            # Those that lack a ConfigMap or a Secret go last, since another may yet render it.
            patient = bool(ready)
            unit = (ready or waiting).popleft()
            if patient and self.variables(unit).absent:
                waiting.append(unit)
                continue
            self._render(unit)
            units.append(unit)
            holders = self._holders.setdefault(unit.target_cluster, {})
            holders.update((each.ref, each) for each in unit.objects if is_holder(each.ref))
            for child in self._children(unit):
                if len(found) >= MAX_KUSTOMIZATIONS:
                    unit.failure = f"it leads to more than {MAX_KUSTOMIZATIONS:,} Kustomizations"
                elif child.place not in found:
                    found.add(child.place)
                    ready.append(child)
        return units

    def variables(self, unit: Unit) -> Variables:
        return variables_of(unit.kustomization, self._holders.get(unit.cluster, {}), self._options.variables)

    def _find_entry(self) -> Kustomization:
        """A bootstrapped folder holds the Kustomization that applies it, whose source is then this repository."""
        spec = KustomizationSpec(SourceReference("", ""), "0s", prune=True, path=self._layout.entry)
        bare = self._entry = Kustomization(ObjectMeta(), spec)
        unit = Unit(bare)
        self._render(unit)
        listed = [child.kustomization for child in self._children(unit) if not child.failure]
        unmapped = [each for each in listed if not self._layout.mapped_folder(each)]
        same_path = [each for each in listed if build_path(each.spec.path) == build_path(spec.path)]
        own = next((each for each in same_path if _is_bootstrap(each)), None)
        if own is None and not any(map(_is_bootstrap, listed)):
            own = next((each for each in same_path if each in unmapped and build_path(spec.path)), None)
            # With no such sign, a lone source in which every path is found must be this repository.
            if len({each.source_key for each in unmapped}) == 1 and all(map(self._has_path, unmapped)):
                self._own_source = unmapped[0].source_key
        if own is None:
            return bare
        self._own_source = own.source_key
        return own

    def _has_path(self, kustomization: Kustomization) -> bool:
        path = build_path(kustomization.spec.path)
        return bool(path) and (self._layout.root / path).is_dir()

    def _folder(self, unit: Unit) -> Path | None:
        kustomization = unit.kustomization
        if kustomization is self._entry:
            return self._layout.root
        # In another cluster, the same name is another source.
        own = not unit.cluster and (kustomization.source_key == self._own_source or _is_bootstrap(kustomization))
        return self._layout.mapped_folder(kustomization) or (self._layout.root if own else None)

    def _render(self, unit: Unit) -> None:
        if unit.failure:
            return
        kustomization, folder = unit.kustomization, self._folder(unit)
        if folder is None:
            kind, key = kustomization.source_key
            unit.skipped = f"its source is not mapped; give --source {kind}/{key.name}=FOLDER"
            return
        unit.variables = self.variables(unit)
        identity = unit.place, msgspec.json.encode(kustomization)
        earlier = self._done.get(identity)
        if earlier and earlier.variables == unit.variables:
            unit.objects, unit.masker = earlier.objects, earlier.masker
            unit.warnings, unit.failure = earlier.warnings, earlier.failure
            return
        self._done[identity] = unit
        self._progress(unit.title)
        try:
            self._build(unit, folder)
        except ReconcileError as error:
            unit.failure = str(error)

    def _build(self, unit: Unit, folder: Path) -> None:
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
        rendered = render(SourceTree(folder), inputs, remote=options.remote, offline=offline)
        unit.objects, unit.masker, unit.warnings = rendered.objects, rendered.masker, list(rendered.warnings)
        if offline.postponed:
            names = ", ".join(f"${{{name}}}" for name in sorted(offline.postponed))
            causes = [f"{each} is not in the repository" for each in variables.absent]
            causes += ["encrypted"] if offline.postponed & variables.unreadable else []
            unit.warnings.append(f"left as written, since only the cluster knows: {names} ({'; '.join(causes)})")

    def _children(self, unit: Unit) -> Iterator[Unit]:
        for each in unit.objects:
            if each.ref.group_kind == (GROUP, KIND) and not each.marks & Mark.IGNORE:
                try:
                    yield Unit(_decode(each), unit.target_cluster, unit)
                except BuildFailed as error:
                    named = Kustomization(ObjectMeta(each.ref.name, each.ref.namespace))
                    yield Unit(named, unit.target_cluster, unit, failure=unit.masker.mask(str(error)))


def _is_bootstrap(kustomization: Kustomization) -> bool:
    kind, key = kustomization.source_key
    return kind != "ExternalArtifact" and key.name == _BOOTSTRAP and key.namespace in (_BOOTSTRAP, "")


def _decode(obj: DesiredObject) -> Kustomization:
    try:
        return msgspec.convert(_without_nulls(obj.decode()), Kustomization)
    except msgspec.ValidationError as error:
        raise BuildFailed(f"it is not a valid Kustomization: {error}") from None


def _without_nulls(value: object) -> object:
    """The API server drops them."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
