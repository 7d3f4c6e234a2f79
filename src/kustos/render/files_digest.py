"""A digest of the files that a Kustomization builds, found without building them.

It answers "did this commit touch that Kustomization?", also for one that cannot be rendered. The reads of a failed
build would not do, since they end at the first error.
"""

import contextlib
import hashlib
import posixpath
from collections.abc import Iterator

from kustos.api.kustomization import KustomizationSpec
from kustos.render.pipeline import build_path
from kustos.render.scan import kustomization_files, scan
from kustos.tree import FileTree, TreeError
from kustos.yamlio import YamlError
from kustos.yamlio.reader import load_first_yaml11

# The fields of a kustomization file, at any depth, whose values name files or folders. Kustomize reads any case.
_PATH_FIELDS = frozenset(
    {
        *("resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators"),
        *("patchesstrategicmerge", "path", "files", "envs", "env", "valuesfile", "additionalvaluesfiles"),
    }
)


def files_digest(tree: FileTree, spec: KustomizationSpec) -> str:
    """Hashes every file that `spec.path` and `spec.components` lead to. Broken files and references are no error."""
    root = build_path(spec.path)
    pending = [(root, False), *((posixpath.join(root, each), False) for each in spec.components)]
    visited: set[tuple[str, bool]] = set()
    hashes: dict[str, bytes] = {}
    while pending:
        path, whole = pending.pop()
        with contextlib.suppress(TreeError):
            path = tree.resolve(path)
            if (path, whole) in visited:
                continue
            visited.add((path, whole))
            kind = tree.kind(path)
            if kind == "file":
                hashes[path] = hashlib.sha256(tree.read(path)).digest()
            elif kind == "dir":
                pending += ((posixpath.join(path, name), all_of) for name, all_of in _references(tree, path, whole))
    listing = b"".join(path.encode(errors="surrogateescape") + b"\0" + hashes[path] for path in sorted(hashes))
    return hashlib.sha256(listing).hexdigest()[:16]


def _references(tree: FileTree, folder: str, whole: bool) -> list[tuple[str, bool]]:
    """Returns the paths that a folder's build uses, each with whether all that lies under it counts."""
    if whole:
        return [(name, True) for name in tree.listdir(folder)]
    files = kustomization_files(tree, folder)
    if not files:
        return [(name, False) for name in scan(tree, folder)]
    try:
        document = load_first_yaml11(tree.read(files[0]), files[0])
    except YamlError:
        return [(".", True)]
    named = [(name, False) for name in (*map(posixpath.basename, files), *_paths_in(document))]
    if isinstance(document, dict) and document.get("helmCharts"):
        options = document.get("helmGlobals")
        named.append((str(options.get("chartHome", "charts")) if isinstance(options, dict) else "charts", True))
    return named


def _paths_in(value: object, is_path: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _paths_in(inner, str(field).lower() in _PATH_FIELDS)
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item, is_path)
    elif is_path and isinstance(value, str) and value and "\n" not in value:
        # A generator's file may be written as key=path.
        yield from {value, value.partition("=")[2] or value}
