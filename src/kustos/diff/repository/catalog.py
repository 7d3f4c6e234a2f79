"""Which files stand for which source, as the command line and the repository's own source objects tell it."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kustos.api.kustomization import LocalReference
from kustos.api.meta import Key, Model
from kustos.api.names import SOURCE_GROUP
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.diff.repository.generators import (
    GENERATOR_KIND,
    Copy,
    GeneratorSpec,
    Output,
    discovered,
    run_copy,
    split_alias,
)
from kustos.diff.repository.sources import AssembledTree, File, Layout, SourceTree
from kustos.tree import FileTree, TreeError
from kustos.tree.sourceignore import SourceIgnore

T = TypeVar("T")
# A kind and a name.
SourceKey = tuple[str, Key]

BOOTSTRAP = Key("flux-system", "flux-system")


class _Include(Model, frozen=True):
    repository: LocalReference
    from_path: str = ""
    to_path: str = ""


class _SourceSpec(Model, frozen=True):
    url: str = ""
    ref: dict[str, Any] = msgspec.field(default_factory=dict)
    ignore: str = ""
    include: tuple[_Include, ...] = ()


@dataclass(frozen=True, slots=True)
class Folder:
    path: Path
    ignore: str = ""
    includes: tuple[tuple[_Include, "Source"], ...] = ()
    lacking: tuple[str, ...] = ()
    """A sentence for each included source whose files are not here."""


@dataclass(frozen=True, slots=True)
class Generated:
    generator: ObjectRef
    copies: tuple[tuple[Copy, "Source"], ...]


Source = Folder | Generated


class Unmapped(Exception):
    """The files of a source are not here."""


def is_bootstrap(kind: str, key: Key) -> bool:
    return kind != "ExternalArtifact" and key in (BOOTSTRAP, Key("", BOOTSTRAP.name))


def decoded(value: object, kind: type[T]) -> T:
    """Converts a part of an object as the API server would store it, with no nulls. Raises msgspec.ValidationError."""
    return msgspec.convert(_without_nulls(value), kind)


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


class Catalog:
    """The sources of one cluster. Its methods raise Unmapped, or TreeError for a source that is broken."""

    def __init__(self, layout: Layout, *, local: bool) -> None:
        self.own: SourceKey | None = None
        """The source that is this repository, beside `flux-system`."""
        self._layout = layout
        # In another cluster, the same name is another source.
        self._local = local
        self._objects: dict[SourceKey, DesiredObject] = {}
        self._generators: dict[ObjectRef, DesiredObject] = {}
        self._rules: dict[tuple[Path, str], SourceIgnore] = {}
        self._assembled: dict[Source, dict[str, File]] = {}
        self._discovered: dict[tuple[GeneratorSpec, Source], list[Output]] = {}

    def add(self, objects: Iterable[DesiredObject]) -> None:
        for each in objects:
            if each.ref.group == SOURCE_GROUP:
                self._objects[each.ref.kind, each.ref.key] = each
            elif each.ref.group_kind == GENERATOR_KIND:
                self._generators[each.ref] = each

    def clear(self) -> None:
        self._objects.clear()
        self._generators.clear()

    def spec(self, kind: str, key: Key, shape: type[T]) -> T | None:
        """Returns the spec of a source object, or None if the repository has no such object."""
        obj = self._objects.get((kind, key))
        return _spec(obj, shape) if obj else None

    def is_mapped(self, kind: str, key: Key) -> bool:
        return self._layout.mapped_folder(kind, key) is not None

    def entry(self) -> Source:
        """Returns the source that holds the entry folder, which is the root whatever is mapped."""
        return self._folder(self._layout.root, *(self.own or ("GitRepository", BOOTSTRAP)), ())

    def find(self, kind: str, key: Key, trail: tuple[SourceKey, ...] = ()) -> Source:
        if (kind, key) in trail:
            raise TreeError(f"{kind}/{key} is made out of itself")
        if folder := self._layout.mapped_folder(kind, key):
            return self._folder(folder, kind, key, trail)
        if kind == "ExternalArtifact" and (generated := self._generated(key, (*trail, (kind, key)))):
            return generated
        if self._is_this_repository(kind, key):
            return self._folder(self._layout.root, kind, key, trail)
        subject = f"its source needs {kind}/{key}, which" if trail else "its source"
        raise Unmapped(f"{subject} is not mapped; give --source {kind}/{key.name}=FOLDER")

    def tree(self, source: Source) -> FileTree:
        if isinstance(source, Folder) and not source.includes:
            return SourceTree(source.path, self._ignore(source))
        if source not in self._assembled:
            self._assembled[source] = self._included(source) if isinstance(source, Folder) else self._copied(source)
        return AssembledTree(self._assembled[source])

    def _is_this_repository(self, kind: str, key: Key) -> bool:
        if not self._local:
            return False
        if (kind, key) == self.own or is_bootstrap(kind, key):
            return True
        own_kind, own_key = self.own or (kind, BOOTSTRAP)
        own, other = self.spec(own_kind, own_key, _SourceSpec), self.spec(kind, key, _SourceSpec)
        return bool(own and other and own.url and (_bare(own.url), own.ref) == (_bare(other.url), other.ref))

    def _folder(self, path: Path, kind: str, key: Key, trail: tuple[SourceKey, ...]) -> Folder:
        spec = self.spec(kind, key, _SourceSpec) or _SourceSpec()
        includes, lacking = [], []
        for each in spec.include:
            try:
                includes.append(
                    (each, self.find(kind, Key(key.namespace, each.repository.name), (*trail, (kind, key))))
                )
            except Unmapped as reason:  # Much of the folder may do without it.
                lacking.append(str(reason))
        return Folder(path, spec.ignore, tuple(includes), tuple(lacking))

    def _generated(self, key: Key, trail: tuple[SourceKey, ...]) -> Generated | None:
        doubt = None
        for ref, obj in self._generators.items():
            if ref.namespace != key.namespace:
                continue
            try:
                spec = _spec(obj, GeneratorSpec)
                outputs = self._outputs(ref, spec, trail)
            except (Unmapped, TreeError) as error:  # It matters only if no other generator makes the artifact.
                doubt = error
                continue
            if output := next((each for each in outputs if each.name == key.name), None):
                return Generated(ref, tuple((each, self._input(ref, spec, each.source, trail)) for each in output.copy))
        if doubt:
            raise doubt
        return None

    def _outputs(self, ref: ObjectRef, spec: GeneratorSpec, trail: tuple[SourceKey, ...]) -> Iterable[Output]:
        if not spec.path_pattern:
            return spec.artifacts
        source = self._input(ref, spec, spec.path_pattern, trail)
        if (spec, source) not in self._discovered:
            self._discovered[spec, source] = list(discovered(spec, self.tree(source)))
        return self._discovered[spec, source]

    def _input(self, ref: ObjectRef, spec: GeneratorSpec, path: str, trail: tuple[SourceKey, ...]) -> Source:
        alias = split_alias(path)[0]
        for each in spec.sources:
            if each.alias == alias:
                return self.find(each.kind, Key(each.namespace or ref.namespace, each.name), trail)
        raise TreeError(f"{ref} has no source with the alias {alias}")

    def _ignore(self, source: Folder) -> SourceIgnore:
        return self._rules.setdefault((source.path, source.ignore), SourceIgnore(source.path, source.ignore))

    def _included(self, source: Folder) -> dict[str, File]:
        ignore = self._ignore(source)
        own = SourceTree(source.path, ignore)
        files = {path: File(own, path) for path in own.files("")}
        for include, other in source.includes:
            tree = self.tree(other)
            start = tree.resolve(include.from_path.lstrip("/"))
            if tree.kind(start) is None:
                raise TreeError(f"spec.include: {include.repository.name} has no {include.from_path}")
            for path in tree.files(start):
                target = f"/{include.to_path or include.repository.name}/{path[len(start) :]}"
                if not ignore.excludes(target := posixpath.normpath(target).lstrip("/")):
                    files[target] = File(tree, path)
        return files

    def _copied(self, source: Generated) -> dict[str, File]:
        files: dict[str, File] = {}
        for copy, other in source.copies:
            try:
                run_copy(copy, self.tree(other), files)
            except TreeError as error:
                raise TreeError(f"{source.generator}: copy from {copy.source}: {error}") from None
        return files


def _spec(obj: DesiredObject, shape: type[T]) -> T:
    try:
        return decoded(obj.decode().get("spec") or {}, shape)
    except msgspec.ValidationError as error:
        raise TreeError(f"the spec of {obj.ref} is not valid: {error}") from None


def _bare(url: str) -> str:
    return url.rstrip("/").removesuffix(".git")
