"""The artifacts that an ArtifactGenerator makes out of its sources."""

import fnmatch
import itertools
import posixpath
import re
from collections.abc import Iterator

import msgspec
from wcmatch import glob

from kustos.api.kustomization import SourceReference
from kustos.api.meta import Model
from kustos.charts.chart import unpack
from kustos.charts.errors import ReleaseFailed, Unavailable
from kustos.charts.values import merged, read_values
from kustos.diff.repository.sources import File
from kustos.tree import FileTree, TreeError
from kustos.yamlio import dump

GENERATOR_KIND = ("source.extensions.fluxcd.io", "ArtifactGenerator")
_WILDCARD = re.compile(r"[*?\[\]]")
_CAPTURE = re.compile(r"\{(\w+)\}")
_DOUBLE_STAR = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
_TARBALLS = (".tgz", ".tar.gz")


class Input(SourceReference, frozen=True):
    alias: str = ""


class Copy(Model, frozen=True):
    source: str = msgspec.field(name="from")
    to: str
    exclude: tuple[str, ...] = ()
    strategy: str = "Overwrite"


class Output(Model, frozen=True):
    name: str
    copy: tuple[Copy, ...]


class GeneratorSpec(Model, frozen=True):
    sources: tuple[Input, ...]
    artifacts: tuple[Output, ...]
    path_pattern: str = ""


def split_alias(text: str) -> tuple[str, str]:
    """Splits `@alias/path`."""
    if not (match := re.fullmatch("@([^/]+)/(.*)", text)):
        raise TreeError(f"{text!r} is not of the form @alias/path")
    return match[1], match[2]


def discovered(spec: GeneratorSpec, tree: FileTree) -> Iterator[Output]:
    """Yields the artifacts for each folder of the tree that `pathPattern` matches."""
    parts = split_alias(spec.path_pattern)[1].strip("/").split("/")
    folders = _glob(tree, [_CAPTURE.sub("*", part) for part in parts])
    names = _CAPTURE.findall(spec.path_pattern)
    pattern = "([^/]+)".join(map(re.escape, _CAPTURE.split("/".join(parts))[::2]))
    for folder in folders:
        if tree.kind(folder) == "dir" and (match := re.fullmatch(pattern, folder)):
            captured = dict(zip(names, match.groups(), strict=False))
            yield from (_filled(each, captured) for each in spec.artifacts)


def _filled(output: Output, captured: dict[str, str]) -> Output:
    def fill(text: str) -> str:
        return _CAPTURE.sub(lambda found: captured.get(found[1], found[0]), text)

    copies = (Copy(fill(each.source), fill(each.to), each.exclude, each.strategy) for each in output.copy)
    return Output(fill(output.name).lower(), tuple(copies))


def run_copy(copy: Copy, tree: FileTree, artifact: dict[str, File]) -> None:
    """Adds to the artifact what one entry of `copy` takes from the tree. Raises TreeError."""
    pattern, (alias, target) = split_alias(copy.source)[1], split_alias(copy.to)
    if alias != "artifact" or ".." in target.split("/"):
        raise TreeError(f"{copy.to!r} is not a path below @artifact/")
    try:
        if _WILDCARD.search(pattern):
            _copy_matches(copy, tree, pattern, target, artifact)
        else:
            _copy_one(copy, tree, tree.resolve(pattern), target, artifact)
    except (ReleaseFailed, Unavailable) as error:
        raise TreeError(str(error)) from None


def _copy_one(copy: Copy, tree: FileTree, path: str, target: str, artifact: dict[str, File]) -> None:
    kind = tree.kind(path)
    if kind is None:
        raise TreeError(f"{path} does not exist")
    if kind == "file" and _is_excluded(copy, path, ""):
        return
    if copy.strategy == "Extract":
        if kind == "dir" or not path.endswith(_TARBALLS):
            raise TreeError(f"{path or '.'} is not a .tgz or .tar.gz file")
    elif kind == "dir" or copy.to.endswith("/") or any(each.startswith(f"{target}/") for each in artifact):
        target = posixpath.join(target, posixpath.basename(path))
    _place(copy, tree, path, target, path, artifact)


def _copy_matches(copy: Copy, tree: FileTree, pattern: str, target: str, artifact: dict[str, File]) -> None:
    parts, extracts = pattern.split("/"), copy.strategy == "Extract"
    base = "/".join(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
    if extracts:
        matches = [each for each in tree.files(base) if glob.globmatch(each, pattern, flags=_DOUBLE_STAR)]
    else:  # Here `**` is no more than `*`, but a folder that matches is copied whole.
        matches = _glob(tree, parts)
    matches = [each for each in matches if not _is_excluded(copy, each, base)]
    if not matches:
        raise TreeError(f"no files match {pattern}")
    for path in matches:
        if not extracts:
            # Only the pattern `folder/**` leaves the folder out of the new path.
            inside = path.removeprefix(pattern[:-2]) if pattern.endswith("/**") else path
            _place(copy, tree, path, posixpath.join(target, inside), base, artifact)
        elif path.endswith(_TARBALLS):
            _place(copy, tree, path, target, base, artifact)


def _place(copy: Copy, tree: FileTree, path: str, target: str, base: str, artifact: dict[str, File]) -> None:
    def at(inside: str = "") -> str:
        return posixpath.normpath(f"/{target}/{inside}").lstrip("/")

    if copy.strategy == "Extract":
        artifact |= {at(name): File(tree, path, data) for name, data in unpack(tree.read(path)).items()}
    elif tree.kind(path) == "dir":
        for each in tree.files(path, skip=lambda each: _is_excluded(copy, each, base)):
            artifact[at(each[len(path) :])] = File(tree, each)
    elif copy.strategy == "Merge" and at() in artifact:
        values = merged(read_values(artifact[at()].read(), at()), read_values(tree.read(path), path))
        artifact[at()] = File(tree, path, dump(values).encode())
    else:
        artifact[at()] = File(tree, path)


def _glob(tree: FileTree, parts: list[str]) -> list[str]:
    paths = [""]
    for part in parts:
        paths = [
            posixpath.join(folder, name)
            for folder in paths
            if tree.kind(folder) == "dir"
            for name in tree.listdir(folder)
            if fnmatch.fnmatchcase(name, part.replace("[^", "[!"))
        ]
    return paths


def _is_excluded(copy: Copy, path: str, base: str) -> bool:
    paths = [path, path.removeprefix(f"{base}/")]
    return any(
        glob.globmatch(each, [pattern, pattern.removesuffix("/**")], flags=_DOUBLE_STAR)
        for pattern in copy.exclude
        for each in (paths if "/" in pattern else [posixpath.basename(path)])
    )
