"""Writes to a node. A scalar that takes another's place keeps that one's quoting, which may change its type."""

from typing import Any

from kustos.kustomize.errors import BuildError
from kustos.yamlio.nodes import DoubleQuoted, Literal, Node, Null, Scalar, Shared, scalar, style_of, text_of
from kustos.yamlio.scalars import Tag, is_typed_in_yaml11, needs_quotes


def describe(node: Node) -> str:
    return "a mapping" if isinstance(node, dict) else "a list" if isinstance(node, list) else "a scalar"


def is_scalar(node: Node) -> bool:
    return not isinstance(node, (dict, list))


def is_absent(node: Node) -> bool:
    return node is None or type(node) is Null


def is_empty(node: Node) -> bool:
    return is_absent(node) or (not is_scalar(node) and not node)


def value_text(node: Node) -> str:
    """Returns the text of a scalar, where null counts as nothing."""
    return node if type(node) is str else "" if type(node) is Null else str(text_of(node))


def string(text: str) -> Node:
    """Returns a new string, quoted as kustomize would quote it."""
    return Literal(text) if "\n" in text else DoubleQuoted(text) if is_typed_in_yaml11(text) else text


def string_map(node: Node) -> dict[str, str]:
    """Labels or annotations as their source text. Of two equal keys, the last wins."""
    return {str(key): str(text_of(value)) for key, value in node.items()} if isinstance(node, dict) else {}


def overwrite(holder: Any, key: Any, text: str, tag: Tag, style: str | None = None) -> None:
    """Replaces the scalar `holder[key]`, in its own style unless one is given."""
    old = holder[key]
    if not is_scalar(old):
        raise BuildError(f"expected a scalar, but found {describe(old)}")
    if style is None:
        style = style_of(old)
    if type(old) is Shared:
        old.text, old.tag, old.style = text, tag, style
    else:
        holder[key] = scalar(text, tag, style)


def write_text(holder: Any, key: Any, text: str) -> None:
    """Sets a name or an image. Kustomize writes these with no type, so one that looks like a number becomes one."""
    tag = Tag.NONE if needs_quotes(text) else Tag.STR
    if isinstance(holder, dict) and key not in holder:
        holder[key] = string(text)
    else:
        overwrite(holder, key, text, tag)


def settle(node: Node) -> Node:
    """Quotes a string that Kubernetes would read as something else, as kustomize does whenever it sets a field."""
    if type(node) is str:
        return DoubleQuoted(node) if is_typed_in_yaml11(node) else node
    if (
        isinstance(node, Scalar)
        and not node.style
        and node.tag in (Tag.STR, Tag.NONE)
        and is_typed_in_yaml11(node.text)
    ):
        if type(node) is not Shared:
            return Scalar(node.text, node.tag, '"')
        node.style = '"'
    return node
