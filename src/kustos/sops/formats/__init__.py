"""The file formats of SOPS. Each writer prints, byte for byte, what `sops decrypt` does."""

import codecs
import re
from contextlib import suppress
from enum import Enum
from typing import Any

from kustos.sops.errors import SopsError
from kustos.sops.formats import dotenv, ini, json, yaml_reader, yaml_writer
from kustos.sops.metadata import unflatten
from kustos.sops.tree import Branch, Comment, to_bytes, to_plain, to_text


class Format(Enum):
    YAML = "YAML"
    JSON = "JSON"
    DOTENV = "dotenv"
    INI = "INI"
    BINARY = "binary"

    @classmethod
    def of_name(cls, name: str) -> "Format":
        """Returns the format that a file's name, or a key of a Secret, calls for."""
        return next((found for suffix, found in _SUFFIXES.items() if name.endswith(suffix)), cls.BINARY)

    @classmethod
    def of_encrypted(cls, data: bytes) -> "Format | None":
        """Returns the format whose mark of encryption `data` bears, if any."""
        data = _as_sops_wrote_it(data)
        return next((found for found, mark in _MARKS.items() if mark.search(data)), None)

    def marks(self, data: bytes) -> bool:
        """Whether `data` bears this format's mark of encryption."""
        return _MARKS[self].search(_as_sops_wrote_it(data)) is not None


_SUFFIXES = {
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".json": Format.JSON,
    ".dockerconfigjson": Format.JSON,
    ".env": Format.DOTENV,
    ".ini": Format.INI,
}
# A formatter may have changed the spaces and quotes that sops wrote.
_JSON_MARK = re.compile(rb'"mac"\s*:\s*"ENC\[')
_MARKS = {
    Format.JSON: _JSON_MARK,
    Format.BINARY: _JSON_MARK,
    Format.DOTENV: re.compile(rb"""sops_mac=["']?ENC\["""),
    Format.YAML: re.compile(rb"""mac:\s+["']?ENC\["""),
    Format.INI: re.compile(rb"\[sops\]"),
}
_READERS = {
    Format.YAML: yaml_reader.read,
    Format.JSON: json.read,
    Format.BINARY: json.read,
    Format.DOTENV: dotenv.read,
    Format.INI: ini.read,
}
_WRITERS = {
    Format.YAML: yaml_writer.write,
    Format.JSON: json.write,
    Format.BINARY: json.write_binary,
    Format.DOTENV: dotenv.write,
    Format.INI: ini.write,
}


def read(data: bytes, source: Format) -> tuple[list[Branch], Any]:
    """Splits an encrypted file into its documents and its raw metadata."""
    documents = _READERS[source](to_text(_as_sops_wrote_it(data)))
    if source is Format.DOTENV:
        flat = {key.removeprefix("sops_"): value for key, value in _take(documents[0], "sops_", prefix=True)}
        found = [unflatten(flat)] if flat else []
    else:
        taken = [_take(document, "sops") for document in documents]
        found = [value for _, value in taken[0]] if taken else []
    if len(found) != 1:
        raise SopsError("the sops metadata is there twice" if found else "sops metadata not found")
    if source is Format.INI:
        return documents, unflatten({key: value.replace("\\n", "\n") for key, value in found[0].items()})
    return documents, found[0]


def write(documents: list[Branch], target: Format) -> bytes:
    return to_bytes(_WRITERS[target](documents))


def _as_sops_wrote_it(data: bytes) -> bytes:
    """Undoes the encoding that an editor or PowerShell's `>` gave a file. Each reader deals with CRLF itself."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeError):  # a binary file can begin with these bytes too
            data = data.decode("utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _take(document: Branch, name: str, *, prefix: bool = False) -> list[tuple[str, Any]]:
    entries, document.entries, taken = document.entries, [], []
    for entry in entries:
        if not isinstance(entry, Comment) and (entry[0].startswith(name) if prefix else entry[0] == name):
            taken.append((entry[0], to_plain(entry[1])))
        else:
            document.entries.append(entry)
    return taken
