"""A whole tree in one file: the contents end to end, then a table of where each is.

Creating and deleting ten thousand small files takes far longer than decompressing them, and a name that is
only ever a key in a table cannot lead anywhere.
"""

import hashlib
import marshal
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Self

from kustos.tree.files import FileTree, Found, TreeError, check_size
from kustos.tree.index import Index, listings

_Table = tuple[dict[str, tuple[int, int]], dict[str, list[str]]]  # offset and size by file; names by folder
_CHECKSUM_BYTES, _LENGTH_BYTES = 32, 8
_KEPT_TABLES = 4

# The tables last read, the latest last, since a monorepo's is wanted by each of its Kustomizations in turn.
_tables: dict[tuple[Path, bytes], _Table] = {}


class PackWriter:
    """Paths must be normalised. A later file replaces an earlier one of the same path."""

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._offset = 0
        self._places: dict[str, tuple[int, int]] = {}
        self._hashes: dict[str, bytes] = {}
        self._folders: set[str] = set()

    def add_folder(self, path: str) -> None:
        self._folders.add(path)

    def add_file(self, path: str, chunks: Iterable[bytes]) -> None:
        start, digest = self._offset, hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            self._offset += self._out.write(chunk)
        self._places[path] = start, self._offset - start
        self._hashes[path] = digest.digest()

    def finish(self) -> Index:
        names = listings(self._places, self._folders)
        if both := names.keys() & self._places.keys():
            raise TreeError(f"{min(both) or '.'} is both a file and a directory")
        table = marshal.dumps((self._places, {folder: list(children) for folder, children in names.items()}))
        self._out.write(table + hashlib.sha256(table).digest() + len(table).to_bytes(_LENGTH_BYTES))
        return Index(self._hashes, self._folders)


class PackedTree(FileTree):
    """A context manager, since it holds the pack open."""

    def __init__(self, pack: Path) -> None:
        self._unpacked: Path | None = None
        try:
            self._file = pack.open("rb", buffering=0)
        except OSError as error:
            raise TreeError(f"the stored artifact cannot be opened: {error.strerror}") from None
        try:
            self._places, self._listings = self._read_table(pack)
        except BaseException:
            self._file.close()
            raise
        super().__init__(pack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if self._unpacked:
            shutil.rmtree(self._unpacked, ignore_errors=True)

    @property
    def root(self) -> Path:
        """A private copy on disk, made on first use, for programs such as helm. It lacks the overlay."""
        if self._unpacked is None:
            self._unpacked = Path(tempfile.mkdtemp(prefix="kustos-tree-")).resolve()
            try:
                for folder in self._listings:
                    (self._unpacked / folder).mkdir(parents=True, exist_ok=True)
                for path, (offset, size) in self._places.items():
                    (self._unpacked / path).write_bytes(os.pread(self._file.fileno(), size, offset))
            except OSError as error:
                raise TreeError(f"the artifact cannot be written out: {error.strerror}") from None
        return self._unpacked

    def _read_table(self, pack: Path) -> _Table:
        descriptor = self._file.fileno()
        end = os.fstat(descriptor).st_size - _CHECKSUM_BYTES - _LENGTH_BYTES
        trailer = os.pread(descriptor, _CHECKSUM_BYTES + _LENGTH_BYTES, max(end, 0))
        checksum, length = trailer[:_CHECKSUM_BYTES], int.from_bytes(trailer[_CHECKSUM_BYTES:])
        table = _tables.pop((pack, checksum), None)
        if table is None:
            _make_room()
            stored = os.pread(descriptor, length, end - length) if length <= end else b""
            if hashlib.sha256(stored).digest() != checksum:
                raise TreeError("the stored artifact is damaged")
            table = marshal.loads(stored)
        _tables[pack, checksum] = table
        return table

    def _inside(self, absolute: str, asked: str) -> str:
        raise TreeError(f"{asked}: is outside the root")

    def _entry(self, path: str, asked: str) -> Found:
        return path, "file" if path in self._places else "dir" if path in self._listings else None

    def _content(self, path: str) -> bytes:
        offset, size = self._places[path]
        check_size(path, size)
        return os.pread(self._file.fileno(), size, offset)

    def _names(self, path: str) -> list[str]:
        return self._listings[path]


def _make_room() -> None:
    """Forgets the tables of packs that are gone.

    A pack is deleted once its revision is outdated, and then nobody will ask for its table again.
    """
    for pack, checksum in list(_tables):
        if len(_tables) >= _KEPT_TABLES or not pack.exists():
            del _tables[pack, checksum]
