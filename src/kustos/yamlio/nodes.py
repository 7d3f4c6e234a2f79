"""Documents that remember how their scalars were written.

Kustomize edits text and types it only on the way out, so quoting and spelling change results. A node is a
dict, a list, or the cheapest scalar that loses nothing: `str` for an unquoted string, `int` and `bool` where
the spelling is the usual one, a `Styled` string, or a `Scalar`. `None` is never a node: it means "absent".
"""

import binascii
import re
from typing import Any, ClassVar, TypeAlias

import msgspec

from kustos.yamlio.errors import YamlError
from kustos.yamlio.scalars import Tag, format_float, json_number, needs_quotes, resolve

Node: TypeAlias = Any

NODE_BYTES = 64


class Styled(str):
    """A string that was quoted or written as a block."""

    __slots__ = ()
    style: ClassVar[str]


class SingleQuoted(Styled):
    __slots__ = ()
    style = "'"


class DoubleQuoted(Styled):
    __slots__ = ()
    style = '"'


class Literal(Styled):
    __slots__ = ()
    style = "|"


class Folded(Styled):
    __slots__ = ()
    style = ">"


class Unquoted(Styled):
    """Text with a `${` that its author left unquoted, and that may so take the type of a variable's value."""

    __slots__ = ()
    style = ""


STRING_TYPES: dict[str, type[str]] = {"": str, "'": SingleQuoted, '"': DoubleQuoted, "|": Literal, ">": Folded}


class Scalar:
    """Any other scalar. Its tag and text may disagree, which is an error only if it reaches the output."""

    __slots__ = ("style", "tag", "text")

    def __init__(self, text: str, tag: Tag, style: str = "") -> None:
        self.text = text
        self.tag = tag
        self.style = style

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r}, {self.tag.name}, {self.style!r})"


class Null(Scalar):
    __slots__ = ()


class Shared(Scalar):
    """One value that stands in several places, so that a write to one of them changes all."""

    __slots__ = ()


NULL = Null("null", Tag.NULL)


class FlowMapping(dict[str, Node]):
    """Written between braces. That matters to a few scalars anywhere below it; see `to_plain`."""

    __slots__ = ()


class FlowList(list[Node]):
    __slots__ = ()


FLOW_TYPES = (FlowMapping, FlowList)


class BadKey:
    """A repeated or non-string key: harmless in a patch or a dropped object, refused in the output.

    A look-up by text finds a non-string key, and never a repeat, so the first of two equal keys wins.
    """

    __slots__ = ("error", "repeated", "text")

    def __init__(self, text: str, error: YamlError, *, repeated: bool) -> None:
        self.text = text
        self.error = error
        self.repeated = repeated

    def __hash__(self) -> int:
        return id(self) if self.repeated else hash(self.text)

    def __eq__(self, other: object) -> bool:
        return self is other or (not self.repeated and other == self.text)

    def __str__(self) -> str:
        return self.text


def is_repeat(key: object) -> bool:
    return type(key) is BadKey and key.repeated


def scalar(text: str, tag: Tag, style: str = "") -> Node:
    if tag is Tag.STR:
        return text if type(text) is Unquoted and not style else STRING_TYPES[style](text)
    if tag is Tag.NULL:
        return Null(text, tag, style)
    if not style and tag in (Tag.INT, Tag.BOOL):
        found, value = resolve(text)
        if found is tag and text_of(value) == text:
            return value
    return Scalar(text, tag, style)


def text_of(node: Node) -> str:
    """Returns a scalar's source text; nothing for a collection or an absent node."""
    if isinstance(node, str):
        return node
    if isinstance(node, Scalar):
        return node.text
    if isinstance(node, bool):
        return "true" if node else "false"
    return str(node) if isinstance(node, int) else ""


def tag_of(node: Node) -> Tag:
    if isinstance(node, Scalar):
        return node.tag
    if isinstance(node, int):
        return Tag.BOOL if isinstance(node, bool) else Tag.INT
    return Tag.STR


def style_of(node: Node) -> str:
    return node.style if isinstance(node, (Styled, Scalar)) else ""


def copy(node: Node) -> Node:
    if isinstance(node, dict):
        return type(node)({key: value if type(value) is str else copy(value) for key, value in node.items()})
    if isinstance(node, list):
        return type(node)([item if type(item) is str else copy(item) for item in node])
    return scalar(node.text, node.tag, node.style) if type(node) is Shared else node


def measure(node: Node) -> tuple[int, int]:
    """Returns about how many bytes a copy would take, in memory or in print; and how many levels lie below the node."""
    size, height, level = 0, -1, [node]
    while level:
        size, height = size + NODE_BYTES * len(level), height + 1
        below: list[Node] = []
        for each in level:
            if isinstance(each, dict):
                below += each.values()
                size += sum(map(len, map(str, each)))
            elif isinstance(each, list):
                below += each
            else:
                size += len(text_of(each))
        level = below
    return size, height


def to_plain(node: Node, *, keep_unquoted: bool = False) -> Any:
    """Returns plain JSON values that share nothing with the node.

    Kustomize prints each object and reads it back. Between braces its printer must quote an empty value, a time of
    day and a `>` block, which changes what they are. Such scalars are rare, so their place is found only at need.
    """
    kept = (Unquoted,) if keep_unquoted else None
    place_matters = False

    def convert(leaf: Node) -> Any:
        nonlocal place_matters
        if type(leaf) in _QUOTED_TYPES:
            return str(leaf)
        place_matters = place_matters or _is_quoted_in_flow(leaf)
        return _plain_scalar(leaf)

    plain = msgspec.to_builtins(node, enc_hook=convert, builtin_types=kept)
    if place_matters:
        return msgspec.to_builtins(_as_printed(node, False), enc_hook=_plain_scalar, builtin_types=kept)
    return plain


_QUOTED_TYPES = frozenset((SingleQuoted, DoubleQuoted, Literal))


def _is_quoted_in_flow(leaf: Node) -> bool:
    if isinstance(leaf, Scalar) and leaf.tag is not Tag.STR:
        return not leaf.text or ":" in leaf.text
    return style_of(leaf) == ">" and _refold(text_of(leaf)) != text_of(leaf)


def _as_printed(node: Node, in_flow: bool) -> Node:
    in_flow = in_flow or isinstance(node, FLOW_TYPES)
    if isinstance(node, dict):
        return {key: _as_printed(value, in_flow) for key, value in node.items()}
    if isinstance(node, list):
        return [_as_printed(item, in_flow) for item in node]
    return str(text_of(node)) if in_flow and _is_quoted_in_flow(node) else node


def _plain_scalar(node: Node) -> Any:
    if isinstance(node, Styled):
        return _refold(node) if node.style == ">" else str(node)
    if isinstance(node, BadKey):
        raise node.error
    if type(node.text) is Unquoted and node.tag is Tag.NONE and not node.style:
        return node.text
    text, tag = str(node.text), node.tag
    if tag is Tag.STR or (tag is Tag.NONE and node.style):
        return _refold(text) if node.style == ">" else text
    try:
        if tag is Tag.BINARY:
            return binascii.a2b_base64(re.sub("[\r\n]", "", text), strict_mode=True).decode(errors="replace")
        found, value = resolve(text)
        if found is tag and node.style:
            return text
        if tag not in (found, Tag.NONE) and (tag, found) != (Tag.FLOAT, Tag.INT):
            raise ValueError(f"a field of type {tag} holds a value of type {found}")
        return json_number(value) if found is Tag.FLOAT else value
    except ValueError as error:
        raise YamlError(str(error)) from None


UNFIT_FOR_BLOCK = re.compile(r" \n| \Z|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff\ufffe\uffff\U00010000-\U0010ffff]")


def _refold(text: str) -> str:
    """Changes a folded block's text as kustomize does.

    Kustomize prints and rereads each object, and its printer misplaces the blank lines of a `>` block.
    """
    if "\n" not in text or UNFIT_FOR_BLOCK.search(text):
        return str(text)
    if text.lstrip("\n")[:1] in " \t":
        return re.sub(r"(?m)^([^ \t\n].*)\n(\n*)(?=[^ \t\n])", lambda found: found[1] + (found[2] or " "), text)
    return re.sub(r"(?m)^([^ \t\n].*\n)(?=\n*[ \t]|\n+\Z)", "\\1\n", text)


def from_plain(value: Any, *, all_floats: bool = False) -> Node:
    """Returns the node that Go makes by printing a JSON value as YAML. With `all_floats`, numbers were
    float64 first.
    """
    kind = type(value)
    if kind is str:
        if "\n" in value:
            return DoubleQuoted(value) if UNFIT_FOR_BLOCK.search(value) else Literal(value)
        if needs_quotes(value):
            return DoubleQuoted(value)
        return SingleQuoted(value) if UNFIT_FOR_PLAIN.search(value) else value
    if kind is dict:
        return {key: from_plain(item, all_floats=all_floats) for key, item in value.items()} or FlowMapping()
    if kind is list:
        return [from_plain(item, all_floats=all_floats) for item in value] or FlowList()
    if kind is float or (kind is int and all_floats and abs(value) >= 1_000_000):
        text = format_float(float(value))
        return scalar(text, resolve(text)[0])
    return NULL if value is None else value


UNFIT_FOR_PLAIN = re.compile(r"""\A(?:[ #,\[\]{}&*!|>'"%@`]|[-?](?: |\Z)|---|\.\.\.)|: | \#|[: ]\Z""")
