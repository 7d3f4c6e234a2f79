"""YAML as sops prints it: in the order read, with comments, indented by four, and no line folded."""

import base64
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

from kustos.sops.tree import Branch, Comment, Node, Timestamp, to_bytes
from kustos.yamlio.nodes import UNFIT_FOR_PLAIN
from kustos.yamlio.scalars import format_float, needs_quotes

_INDENT = 4
_LONGEST_SIMPLE_KEY = 128
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe-\U0010ffff]")
_ESCAPED = re.compile(rf'{_UNPRINTABLE.pattern}|[\t\n"\\]')
_ESCAPES = {"\0": "0", "\x1b": "e", "\x85": "N", "\u2028": "L", "\u2029": "P"} | dict(
    zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True)
)
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

T = TypeVar("T")


def write(documents: list[Branch]) -> str:
    return "---\n".join("".join(_document(document)) for document in documents)


def _document(document: Branch) -> Iterator[str]:
    if document.pairs():
        yield from _mapping(document, 0)
    else:
        yield from _comments(document.entries, 0)
        yield "{}\n"


def _commented(entries: Iterable[T | Comment]) -> tuple[list[tuple[list[Comment], str, T]], list[Comment]]:
    """Returns each entry with the comments above it and beside it, and then the comments after the last."""
    found = []
    above: list[Comment] = []
    beside = ""
    for entry in entries:
        if not isinstance(entry, Comment):
            found.append((above, beside, entry))
            above, beside = [], ""
        elif entry.inline:
            beside = f" #{entry.text}"
        else:
            above.append(entry)
    return found, above


def _comments(entries: Iterable[object], indent: int) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, Comment):
            first, *others = entry.text.split("\n")  # an INI comment may have several lines
            for line in (first, *(other.removeprefix("#") for other in others)):
                yield f"{' ' * indent}#{line}\n"


def _mapping(branch: Branch, indent: int) -> Iterator[str]:
    """Prints a mapping. Each piece yielded starts a line, margin included."""
    margin, inner = " " * indent, (indent // _INDENT + 1) * _INDENT
    pairs, below = _commented(branch.entries)
    for above, beside, (key, value) in pairs:
        yield from _comments(above, indent)
        if "\n" in key or len(to_bytes(key)) > _LONGEST_SIMPLE_KEY:
            yield f"{margin}? {_string(key, indent, inner, '')}"
            if _is_block(value):
                first, *others = _block(value, inner)
                yield from (f"{margin}:{first[indent + 1 :]}", *others)
            else:
                yield f"{margin}: {_leaf(value, indent, inner, beside)}"
            continue
        name = _string(key, indent, inner, "")[:-1]
        if _is_block(value):
            yield f"{margin}{name}:\n"
            yield from _block(value, inner)
        else:
            yield f"{margin}{name}: {_leaf(value, indent, inner, beside)}"
    yield from _comments(below, indent)


def _sequence(items: list[Node], indent: int) -> Iterator[str]:
    values, below = _commented(items)
    for position, (above, beside, value) in enumerate(values):
        if isinstance(value, list) and _is_block(value):
            # sops moves the comments that open an inner list up by one level, where they replace the outer list's own.
            opening = [*takewhile(lambda item: isinstance(item, Comment), value)]
            yield from _comments([*above, *opening] if position else opening or above, indent)
            first, *others = _sequence(value[len(opening) :], indent + 2)
            yield from (f"{' ' * indent}- {first[indent + 2 :]}", *others)
            continue
        yield from _comments(above, indent)
        yield from _item(value, indent, beside)
    yield from _comments(below, indent)


def _item(value: Node, indent: int, beside: str) -> Iterator[str]:
    """Prints an item of a list.

    An item starts on the line of its dash, so the comments that open it go above that line.
    """
    margin = " " * indent
    if not _is_block(value):
        yield f"{margin}- {_leaf(value, indent, indent + 2, beside)}"
        return
    pieces = _block(value, indent + 2)
    for piece in pieces:
        if not piece.lstrip(" ").startswith("#"):
            yield f"{margin}- {piece[indent + 2 :]}"
            break
        yield margin + piece.lstrip(" ")
    yield from pieces


def _is_block(node: Node) -> bool:
    entries = node.entries if isinstance(node, Branch) else node if isinstance(node, list) else ()
    return any(not isinstance(entry, Comment) for entry in entries)


def _block(node: Node, indent: int) -> Iterator[str]:
    if isinstance(node, Branch):
        yield from _mapping(node, indent)
    elif isinstance(node, list):
        yield from _sequence(node, indent)


def _leaf(node: Node, outer: int, indent: int, beside: str) -> str:
    if isinstance(node, str):
        return _string(node, outer, indent, beside)
    if isinstance(node, Branch | list):
        text = "{}" if isinstance(node, Branch) else "[]"
    elif isinstance(node, Timestamp | Comment):
        text = node.text
    elif isinstance(node, float) and not math.isfinite(node):
        text = ".nan" if math.isnan(node) else ".inf" if node > 0 else "-.inf"
    elif isinstance(node, float):
        text = format_float(node)
    else:
        text = "null" if node is None else str(node).lower()
    return f"{text}{beside}\n"


def _string(text: str, outer: int, indent: int, beside: str) -> str:
    if _NOT_UTF8.search(text):
        lines = textwrap.wrap(base64.b64encode(to_bytes(text)).decode(), 70)
        return "!!binary " + _string("\n".join(lines) + "\n" * (len(lines) > 1), outer, indent, beside)
    if text == "<<":
        return f"!!merge <<{beside}\n"
    unprintable = _UNPRINTABLE.search(text)
    if "\n" in text and not (unprintable or " \n" in text or text.endswith(" ")):
        return _literal(text, indent - outer, indent, beside)
    if unprintable or "\n" in text or "\t" in text or needs_quotes(text):
        text = f'"{_ESCAPED.sub(_escape, text)}"'
    elif UNFIT_FOR_PLAIN.search(text):
        text = "'" + text.replace("'", "''") + "'"
    return f"{text}{beside}\n"


def _literal(text: str, step: int, indent: int, beside: str) -> str:
    # sops writes 4 whatever the true indentation is, which in a list makes YAML that cannot be read.
    hint = str(step) if text[0] in " \n\t" else ""
    chomp = "-" if not text.endswith("\n") else "+" if text == "\n" or text.endswith("\n\n") else ""
    lines = text.removesuffix("\n").split("\n")
    return f"|{hint}{chomp}{beside}\n" + "".join(f"{' ' * indent}{line}\n" if line else "\n" for line in lines)


def _escape(match: re.Match[str]) -> str:
    code = ord(match.group())
    letter, width = ("x", 2) if code <= 0xFF else ("u", 4) if code <= 0xFFFF else ("U", 8)
    return "\\" + (_ESCAPES.get(match.group()) or f"{letter}{code:0{width}X}")
