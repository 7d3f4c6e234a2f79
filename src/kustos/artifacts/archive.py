"""Turning a .tar.gz into a pack.

`tarfile` is not used: it takes a damaged or missing header for the end of the archive, and an archive that seems
to end early would have the rest of its objects pruned.
"""

import gzip
import io
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, BinaryIO

from kustos.api.errors import ArtifactError
from kustos.tree import Index, TreeError
from kustos.tree.pack import PackWriter

_BLOCK = 512
_CHUNK = 1 << 20
_END = bytes(_BLOCK)
_MAX_NAME = 4096
_MAX_DEPTH = 128
_FILES, _FOLDER, _LINKS = (b"0", b"\0", b"7"), b"5", (b"1", b"2")
_PAX, _LONG_NAME, _IRRELEVANT_HEADERS = b"x", b"L", (b"g", b"K")
_PAX_RECORD = re.compile(rb"([0-9]{1,9}) ([^=]*)=")


@dataclass(frozen=True, slots=True)
class Limits:
    archive_bytes: int = 1 << 30
    unpacked_bytes: int = 2 << 30
    entries: int = 250_000
    name_bytes: int = 32 << 20  # of all paths together, which stay in memory


def unpack(archive: IO[bytes], out: BinaryIO, limits: Limits) -> Index:
    """Writes an archive's files to a pack, and returns their index. Links are dropped. Raises ArtifactError."""
    pack = PackWriter(out)
    try:
        with gzip.GzipFile(fileobj=archive, mode="rb") as decompressed:
            _Tar(io.BufferedReader(decompressed, 1 << 18), limits).copy_to(pack)
        return pack.finish()
    except EOFError:
        raise ArtifactError("failed to extract archive: it is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ArtifactError(f"failed to extract archive: requires an intact gzip-compressed body: {error}") from None
    except (ValueError, TreeError) as error:
        raise ArtifactError(f"failed to extract archive: {error}") from None


class _Tar:
    def __init__(self, stream: IO[bytes], limits: Limits) -> None:
        self._stream = stream
        self._limits = limits
        self._consumed = 0
        self._name_bytes = 0
        self._folders = {""}

    def copy_to(self, pack: PackWriter) -> None:
        for count, (kind, name, size) in enumerate(self._entries(), 1):
            path = self._admit(name, count)
            if kind == _FOLDER or (kind in _FILES and name.endswith("/") and not size):
                pack.add_folder(path)
            elif kind in _FILES:
                pack.add_file(path, self._content(size))
            elif kind not in _LINKS:
                raise ValueError(f"{name!r} is of an unsupported type ({kind.decode('latin-1')!r})")
        # Gzip's own checksum comes last.
        while padding := self._stream.read(_CHUNK):
            self._spend(len(padding))
            if padding.strip(b"\0"):
                raise ValueError("there is data after the end of the archive")

    def _entries(self) -> Iterator[tuple[bytes, str, int]]:
        overrides: dict[bytes, bytes] = {}
        while (header := self._take(_BLOCK)) != _END:
            if _number(header[148:156]) != sum(header) - sum(header[148:156]) + 8 * ord(" "):
                raise ValueError(f"the tar header at byte {self._consumed - _BLOCK} is damaged")
            kind, size = header[156:157], _number(header[124:136])
            if kind in (_PAX, _LONG_NAME, *_IRRELEVANT_HEADERS):
                if size > _CHUNK:
                    raise ValueError("an extended tar header is over 1 MiB")
                data = b"".join(self._content(size))
                if kind == _PAX:
                    overrides.update(_pax_records(data))
                elif kind == _LONG_NAME:
                    overrides[b"path"] = _text(data)
                continue
            name = _text(header[:100])
            if header[257:263] == b"ustar\0" and header[345]:
                name = _text(header[345:500]) + b"/" + name
            if b"size" in overrides:
                size = _number(overrides[b"size"], 10)
            yield kind, (overrides.get(b"path") or name).decode(errors="surrogateescape"), size
            overrides = {}

    def _admit(self, name: str, count: int) -> str:
        parts = name.split("/")
        if len(name) > _MAX_NAME or len(parts) > _MAX_DEPTH:
            raise ValueError(f"{name[:80]!r}... is over {_MAX_NAME} characters or {_MAX_DEPTH} folders deep")
        if not parts[0] or ".." in parts or "\\" in name or "\0" in name:
            raise ValueError(f"tar contained the invalid name {name!r}")
        path = folder = posixpath.normpath(name)
        self._name_bytes += len(path)
        # Folders that a path only implies take memory too.
        while (folder := folder.rpartition("/")[0]) not in self._folders:
            self._folders.add(folder)
            self._name_bytes += len(folder)
        if max(count, len(self._folders)) > self._limits.entries:
            raise ValueError(f"it has over {self._limits.entries} entries")
        if self._name_bytes > self._limits.name_bytes:
            raise ValueError(f"its paths together are over {self._limits.name_bytes} bytes")
        return "" if path == "." else path

    def _content(self, size: int) -> Iterator[bytes]:
        padding = -size % _BLOCK
        self._spend(size + padding)
        while size > _CHUNK:
            yield self._read(_CHUNK)
            size -= _CHUNK
        yield self._read(size + padding)[:size]

    def _take(self, size: int) -> bytes:
        self._spend(size)
        return self._read(size)

    def _spend(self, size: int) -> None:
        self._consumed += size
        if self._consumed > self._limits.unpacked_bytes:
            raise ValueError(f"it unpacks to over the limit of {self._limits.unpacked_bytes} bytes")

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError
        return data


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _number(field: bytes, base: int = 8) -> int:
    digits = field.strip(b" \0") or b"0"
    if not digits.isdigit() or len(digits) > 20 or (base == 8 and (b"8" in digits or b"9" in digits)):
        raise ValueError("it is not a tar archive, or a header is damaged")
    return int(digits, base)


def _pax_records(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position < len(data):
        record = _PAX_RECORD.match(data, position)
        if record is None or not record.end() < (end := position + int(record[1])) <= len(data):
            raise ValueError("an extended tar header is damaged")
        if record[2].startswith(b"GNU.sparse."):
            raise ValueError("sparse files are not supported")
        if record[2] in (b"path", b"size"):
            yield record[2], data[record.end() : end - 1]
        position = end
