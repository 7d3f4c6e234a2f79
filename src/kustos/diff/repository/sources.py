"""What of a folder would reach the controller as a source's artifact."""

import functools
import posixpath
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kustos.api.meta import Key
from kustos.tree.files import FileTree, Found
from kustos.tree.sourceignore import SourceIgnore


@dataclass(frozen=True, slots=True)
class Layout:
    root: Path
    entry: str
    sources: Mapping[str, Path] = field(default_factory=dict)
    """By `KIND/NAME` or `KIND/NAMESPACE/NAME`."""

    def mapped_folder(self, kind: str, key: Key) -> Path | None:
        return self.sources.get(f"{kind}/{key}") or self.sources.get(f"{kind}/{key.name}")


class SourceTree(FileTree):
    """A folder as source-controller packs it: with no links, and nothing that its ignore rules exclude."""

    def __init__(self, root: Path, ignore: SourceIgnore | None = None) -> None:
        self._ignore = ignore or SourceIgnore(root)
        super().__init__(root)

    def _entry(self, path: str, asked: str) -> Found:
        if posixpath.basename(path) == ".git" or Path(self._prefix + path).is_symlink():
            return path, None
        kind = super()._entry(path, asked)[1]
        if not path or kind is None or not self._ignore.excludes(path + "/" if kind == "dir" else path):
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


class File(NamedTuple):
    """A file of an assembled artifact, and where it came from."""

    tree: FileTree
    path: str
    content: bytes | None = None
    """Set where it is no plain copy."""

    def read(self) -> bytes:
        return self.tree.read(self.path) if self.content is None else self.content


class AssembledTree(FileTree):
    """An artifact that is made of the files of others."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self._files = files
        self._listings: dict[str, set[str]] = {"": set()}
        for path in files:
            while path:
                path, _, name = path.rpartition("/")
                self._listings.setdefault(path, set()).add(name)
        super().__init__(Path("/"))

    @property
    def root(self) -> Path:
        return self._copy_on_disk

    @functools.cached_property
    def _copy_on_disk(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="kustos-artifact-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for path in self._files.keys() - self._listings.keys():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(self._content(path))
        return folder

    def on_disk(self, path: str) -> str:
        file = self._files.get(path)
        return file.tree.on_disk(file.path) if file else path

    def _entry(self, path: str, asked: str) -> Found:
        return path, "dir" if path in self._listings else "file" if path in self._files else None

    def _content(self, path: str) -> bytes:
        return self._files[path].read()

    def _names(self, path: str) -> list[str]:
        return list(self._listings[path])
