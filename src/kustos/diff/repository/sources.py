"""Which folder stands for which source, and what of a folder would reach the controller."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kustos.api.kustomization import Kustomization
from kustos.tree.files import FileTree, Found
from kustos.tree.sourceignore import SourceIgnore


@dataclass(frozen=True, slots=True)
class Layout:
    root: Path
    entry: str
    sources: Mapping[str, Path] = field(default_factory=dict)
    """By `KIND/NAME` or `KIND/NAMESPACE/NAME`."""

    def mapped_folder(self, kustomization: Kustomization) -> Path | None:
        kind, key = kustomization.source_key
        return self.sources.get(f"{kind}/{key}") or self.sources.get(f"{kind}/{key.name}")


class SourceTree(FileTree):
    """A folder as source-controller packs it: with no links, and nothing that a `.sourceignore` excludes."""

    def __init__(self, root: Path) -> None:
        self._ignore = SourceIgnore(root)
        super().__init__(root)

    def _entry(self, path: str, asked: str) -> Found:
        if posixpath.basename(path) == ".git" or Path(self._prefix + path).is_symlink():
            return path, None
        kind = super()._entry(path, asked)[1]
        if not path or kind is None or not self._ignore.verdict(path + "/" if kind == "dir" else path):
            return path, kind
        # A later `!` rule can bring back a file inside an excluded folder.
        return path, kind if kind == "dir" and any(self._visible(path)) else None

    def _names(self, path: str) -> list[str]:
        return list(self._visible(path))

    def _visible(self, folder: str) -> Iterator[str]:
        for name in super()._names(folder):
            path = posixpath.join(folder, name)
            if self._entry(path, path)[1]:
                yield name
