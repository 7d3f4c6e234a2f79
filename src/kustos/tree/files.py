"""The file tree. Paths are POSIX strings relative to the root, which is "" or "."."""

# Strings and os calls, since pathlib would cost more than the system calls do.
# ruff: noqa: PTH116, PTH123, PTH208

import hashlib
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from kustos.tree.index import ABSENT, FILE, FOLDER, Reads, listing_answer

MAX_FILE_BYTES = 64 << 20

Kind = Literal["file", "dir"]
Found = tuple[str, Kind | None]

_MARKS = {"file": FILE, "dir": FOLDER, None: ABSENT}


class TreeError(Exception):
    """A path leaves the root, is missing, or cannot be read."""


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TreeError(f"{path}: {size} bytes is over the limit of {MAX_FILE_BYTES >> 20} MiB for a file")


class FileTree:
    """The folder is taken not to change while the tree is in use.

    A subclass with other storage replaces `_entry`, `_content` and `_names`.
    """

    def __init__(self, root: Path) -> None:
        self.reads = Reads()
        self._prefix = os.path.realpath(root).rstrip("/") + "/"
        self._found: dict[str, Found] = {"": self._entry("", ".")}
        self._overlay: dict[str, bytes] = {}
        self._overlay_names: dict[str, set[str]] = {}

    @property
    def root(self) -> Path:
        """The folder on disk, for programs that need one."""
        return Path(self._prefix)

    def on_disk(self, path: str) -> str:
        """Returns the absolute path at which a person finds a file of this tree."""
        return self._prefix + path

    def resolve(self, path: str) -> str:
        """Returns the path normalised, with links followed; "" for the root. It need not exist."""
        return self._find(path)[0]

    def kind(self, path: str) -> Kind | None:
        resolved, kind = self._find(path)
        self.reads.probed[resolved] = _MARKS[kind]
        if resolved in self._overlay:
            return "file"
        return "dir" if resolved in self._overlay_names else kind

    def read(self, path: str) -> bytes:
        resolved, kind = self._find(path)
        if resolved in self._overlay:
            return self._overlay[resolved]
        self.reads.probed[resolved] = _MARKS[kind]
        if kind != "file":
            raise TreeError(f"{resolved or '.'}: {'is a directory' if kind else 'no such file or directory'}")
        try:
            data = self._content(resolved)
        except OSError as error:
            raise TreeError(f"{resolved}: {error.strerror}") from None
        self.reads.hashed[resolved] = FILE + hashlib.sha256(data).digest()
        return data

    def listdir(self, path: str) -> list[str]:
        resolved, kind = self._find(path)
        self.reads.probed[resolved] = _MARKS[kind]
        added = self._overlay_names.get(resolved)
        if kind != "dir":
            if added:
                return sorted(added)
            raise TreeError(f"{resolved or '.'}: {'not a directory' if kind else 'no such file or directory'}")
        try:
            names = self._names(resolved)
        except OSError as error:
            raise TreeError(f"{resolved or '.'}: {error.strerror}") from None
        self.reads.hashed[resolved] = listing_answer(names)
        return sorted(added.union(names) if added else names)

    def files(self, path: str, skip: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
        """Yields the files at or below a path. `skip` is asked about each file and folder below it."""
        if (kind := self.kind(path)) == "file":
            yield path
        for name in self.listdir(path) if kind == "dir" else ():
            if not skip(child := posixpath.join(path, name)):
                yield from self.files(child, skip)

    def overlay(self, path: str, data: bytes) -> None:
        """Adds or replaces a file, in this tree's memory alone."""
        child = self.resolve(path)
        self._overlay[child] = data
        while child:
            child, _, name = child.rpartition("/")
            self._overlay_names.setdefault(child, set()).add(name)

    def _find(self, path: str) -> Found:
        found = self._found.get(path)
        if found is None:
            found = self._found[path] = self._walk(path)
        return found

    def _walk(self, path: str) -> Found:
        # As in kustomize, `..` is removed by the text, before any link is followed.
        clean = posixpath.normpath(path)
        if "\0" in clean:
            raise TreeError(f"{path!r} is not a valid path")
        if clean.startswith("/"):
            clean = self._inside(clean, path)
        elif clean == ".." or clean.startswith("../"):
            raise TreeError(f"{path}: is outside the root")
        found = self._found[""]
        walked = ""
        for name in clean.split("/") if clean not in ("", ".") else ():
            walked = f"{walked}/{name}" if walked else name
            known = self._found.get(walked)
            if known is None:
                child = f"{found[0]}/{name}" if found[0] else name
                known = self._found[walked] = self._entry(child, path) if found[1] == "dir" else (child, None)
            found = known
        return found

    def _inside(self, absolute: str, asked: str) -> str:
        real = os.path.realpath(absolute)
        if not (real + "/").startswith(self._prefix):
            raise TreeError(f"{asked}: is outside the root")
        return real[len(self._prefix) :]

    def _entry(self, path: str, asked: str) -> Found:
        """Looks up a path whose parent is a resolved folder."""
        try:
            mode = os.lstat(self._prefix + path).st_mode
            if stat.S_ISLNK(mode):
                path = self._inside(self._prefix + path, asked)
                mode = os.stat(self._prefix + path).st_mode
        except PermissionError as error:
            raise TreeError(f"{path}: {error.strerror}") from None
        except (OSError, UnicodeError):
            return path, None
        # Devices, sockets and pipes do not exist for a build: reading one could block for ever.
        return path, "file" if stat.S_ISREG(mode) else "dir" if stat.S_ISDIR(mode) else None

    def _content(self, path: str) -> bytes:
        with open(self._prefix + path, "rb", buffering=0) as file:
            check_size(path, os.fstat(file.fileno()).st_size)
            return file.readall()

    def _names(self, path: str) -> list[str]:
        return os.listdir(self._prefix + path)
