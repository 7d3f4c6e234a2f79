"""A SOPS document in memory. Order and comments are kept, since a decrypted file's bytes decide a generated name."""

from dataclasses import dataclass
from typing import Any, TypeAlias

MAX_DEPTH = 200


@dataclass(frozen=True, slots=True)
class Comment:
    text: str
    inline: bool = False
    """It belongs at the end of the line of the value that follows it."""


@dataclass(frozen=True, slots=True)
class Timestamp:
    text: str
    """RFC 3339."""


@dataclass(slots=True)
class Branch:
    """A mapping, whose keys may repeat."""

    entries: list["tuple[str, Node] | Comment"]

    def pairs(self) -> list["tuple[str, Node]"]:
        return [entry for entry in self.entries if not isinstance(entry, Comment)]


Scalar: TypeAlias = str | int | float | bool | Timestamp | None
"""Bytes that are not UTF-8 travel in a `str`, as surrogate escapes."""

Node: TypeAlias = "Scalar | Comment | Branch | list[Node]"


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def from_plain(value: Any) -> Node:
    if isinstance(value, dict):
        return Branch([(key, from_plain(child)) for key, child in value.items()])
    if isinstance(value, list):
        return [from_plain(child) for child in value]
    return value  # type: ignore[no-any-return]


def to_plain(node: Node) -> Any:
    """Returns the node as JSON values, without its comments."""
    if isinstance(node, Branch):
        return {key: to_plain(child) for key, child in node.pairs()}
    if isinstance(node, list):
        return [to_plain(child) for child in node if not isinstance(child, Comment)]
    if isinstance(node, Timestamp):
        return node.text
    if isinstance(node, float) and node.is_integer() and abs(node) < 2**63:
        return int(node)
    if isinstance(node, str) and not node.isascii():
        return node.translate(_REPLACE_ESCAPED_BYTES)
    return node


_REPLACE_ESCAPED_BYTES = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
