"""The file formats of SOPS. Each writer prints, byte for byte, what `sops decrypt` does."""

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
        """The format that a file's name, or a key of a Secret, calls for."""
        return next((found for suffix, found in _SUFFIXES.items() if name.endswith(suffix)), cls.BINARY)

    @classmethod
    def of_encrypted(cls, data: bytes) -> "Format | None":
        """The format whose mark of encryption `data` bears, if any."""
        return next((found for found in _MARKS if found.marks(data)), None)

    def marks(self, data: bytes) -> bool:
        return _MARKS[self] in data


_SUFFIXES = {
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".json": Format.JSON,
    ".dockerconfigjson": Format.JSON,
    ".env": Format.DOTENV,
    ".ini": Format.INI,
}
_MARKS = {
    Format.JSON: b'"mac": "ENC[',
    Format.BINARY: b'"mac": "ENC[',
    Format.DOTENV: b"sops_mac=ENC[",
    Format.YAML: b"mac: ENC[",
    Format.INI: b"[sops]",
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
    """Split an encrypted file into its documents and its raw metadata."""
    documents = _READERS[source](to_text(data))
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


def _take(document: Branch, name: str, *, prefix: bool = False) -> list[tuple[str, Any]]:
    entries, document.entries, taken = document.entries, [], []
    for entry in entries:
        if not isinstance(entry, Comment) and (entry[0].startswith(name) if prefix else entry[0] == name):
            taken.append((entry[0], to_plain(entry[1])))
        else:
            document.entries.append(entry)
    return taken
