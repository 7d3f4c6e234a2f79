"""The file tree. Paths are POSIX strings relative to the root, which is "" or "."."""

# ruff: noqa: PTH - strings and os calls, since pathlib would cost more than the system calls do.

import os
import posixpath
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

MAX_FILE_BYTES = 64 << 20

Kind = Literal["file", "dir"]


class TreeError(Exception):
    """A path leaves the root, is missing, or cannot be read."""


@dataclass(slots=True)
class Reads:
    """The resolved paths on which a result depends. `probed` includes the ones that were missing."""

    files: set[str] = field(default_factory=set)
    listings: set[str] = field(default_factory=set)
    probed: set[str] = field(default_factory=set)


class FileTree:
    """The folder is taken not to change while the tree is in use."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.reads = Reads()
        self._prefix = str(self.root).rstrip("/") + "/"
        self._found: dict[str, tuple[str, Kind | None]] = {"": ("", "dir" if self.root.is_dir() else None)}
        self._overlay: dict[str, bytes] = {}
        self._overlay_names: dict[str, set[str]] = {}

    def resolve(self, path: str) -> str:
        """The path normalised, with links followed; "" for the root. It need not exist."""
        return self._find(path)[0]

    def kind(self, path: str) -> Kind | None:
        resolved, kind = self._find(path)
        if resolved in self._overlay:
            return "file"
        if resolved in self._overlay_names:
            return "dir"
        self.reads.probed.add(resolved)
        return kind

    def read(self, path: str) -> bytes:
        resolved, kind = self._find(path)
        if resolved in self._overlay:
            return self._overlay[resolved]
        self.reads.files.add(resolved)
        if kind != "file":
            raise TreeError(f"{resolved or '.'}: {'is a directory' if kind else 'no such file or directory'}")
        try:
            with open(self._prefix + resolved, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                if size > MAX_FILE_BYTES:
                    raise TreeError(f"{resolved}: {size} bytes is over the limit of {MAX_FILE_BYTES >> 20} MiB a file")
                return file.readall()
        except OSError as error:
            raise TreeError(f"{resolved}: {error.strerror}") from None

    def listdir(self, path: str) -> list[str]:
        resolved, kind = self._find(path)
        self.reads.listings.add(resolved)
        added = self._overlay_names.get(resolved)
        if kind != "dir":
            if added:
                return sorted(added)
            raise TreeError(f"{resolved or '.'}: {'not a directory' if kind else 'no such file or directory'}")
        try:
            names = os.listdir(self._prefix + resolved)
        except OSError as error:
            raise TreeError(f"{resolved or '.'}: {error.strerror}") from None
        return sorted(added.union(names) if added else names)

    def overlay(self, path: str, data: bytes) -> None:
        """Add or replace a file, in this tree's memory alone."""
        child = self.resolve(path)
        self._overlay[child] = data
        while child:
            child, _, name = child.rpartition("/")
            self._overlay_names.setdefault(child, set()).add(name)

    def _find(self, path: str) -> tuple[str, Kind | None]:
        found = self._found.get(path)
        if found is None:
            found = self._found[path] = self._walk(path)
        return found

    def _walk(self, path: str) -> tuple[str, Kind | None]:
        # As in kustomize, `..` is removed by the text, before any link is followed.
        clean = posixpath.normpath(path)
        if "\0" in clean:
            raise TreeError(f"{path!r} is not a valid path")
        if clean.startswith("/"):
            clean = self._inside(os.path.realpath(clean), path)
        elif clean == ".." or clean.startswith("../"):
            raise TreeError(f"{path}: is outside the root")
        found = self._found[""]
        walked = ""
        for name in clean.split("/") if clean not in ("", ".") else ():
            walked = f"{walked}/{name}" if walked else name
            known = self._found.get(walked)
            if known is None:
                known = self._found[walked] = self._step(found, name, path)
            found = known
        return found

    def _step(self, parent: tuple[str, Kind | None], name: str, asked: str) -> tuple[str, Kind | None]:
        resolved = f"{parent[0]}/{name}" if parent[0] else name
        if parent[1] != "dir":
            return resolved, None
        try:
            mode = os.lstat(self._prefix + resolved).st_mode
            if stat.S_ISLNK(mode):
                resolved = self._inside(os.path.realpath(self._prefix + resolved), asked)
                mode = os.stat(self._prefix + resolved).st_mode
        except PermissionError as error:
            raise TreeError(f"{resolved}: {error.strerror}") from None
        except (OSError, UnicodeError):
            return resolved, None
        # Devices, sockets and pipes do not exist for a build: reading one could block for ever.
        return resolved, "file" if stat.S_ISREG(mode) else "dir" if stat.S_ISDIR(mode) else None

    def _inside(self, absolute: str, asked: str) -> str:
        if not (absolute + "/").startswith(self._prefix):
            raise TreeError(f"{asked}: is outside the root")
        return absolute[len(self._prefix) :]
