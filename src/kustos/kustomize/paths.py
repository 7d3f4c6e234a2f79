"""Field paths such as `spec.containers.[name=app].image`, as replacements and vars write them."""

import re
from collections.abc import Callable
from typing import Any

from kustos.kustomize.edit import describe, is_scalar
from kustos.kustomize.errors import BuildError
from kustos.kustomize.fields import Place, split_path
from kustos.kustomize.selectors import searcher
from kustos.yamlio.layout import inline_text, parse_embedded
from kustos.yamlio.nodes import Node, Null, Scalar, text_of
from kustos.yamlio.scalars import Tag

_INDEX = re.compile(r"\+?[0-9]{1,18}")
_EMPTY_STEP = "the path has an empty step; write a dot that is part of a key as '\\.'"


class Discarded(list[Node]):
    """Holds a field that kustomize counts as found, although what it writes there never reaches the object."""


def split_field_path(path: str) -> list[str]:
    """Brackets protect the dots in a key, `[example.com/key]`, or in a condition, `[name=a.b]`."""
    steps: list[str] = []
    pieces = iter(split_path(path, "."))
    for step in pieces:
        if step.startswith("[") and not step.endswith("]"):
            for piece in pieces:
                step += f".{piece}"
                if piece.endswith("]"):
                    break
            if "=" not in step:
                step = step.strip("[]")
        steps.append(step)
    return steps


def untyped(text: str = "") -> Node:
    return Scalar(text, Tag.NONE)


def look_up(root: Node, steps: list[str], *, create: bool = False) -> Place | None:
    """Returns the one field at a path. Conditions compare exactly, and `-` is the last item."""
    steps = [step.strip() for step in steps if step.strip()]
    place: Place = [root], 0
    for number, step in enumerate(steps, 1):
        node = place[0][place[1]]
        if step == "*" or re.fullmatch("-[0-9]+", step):
            raise BuildError(f"{step} cannot be used in this path")
        if type(node) is Null:
            return None
        key: Any = step
        if step == "-" or _INDEX.fullmatch(step):
            key = len(_expect(node, list, step)) - 1 if step == "-" else int(step)
            if not 0 <= key < len(_expect(node, list, step)):
                return None
        elif _is_condition(step):
            field, value = _condition(step)
            found = (index for index, item in enumerate(_expect(node, list, step)) if _equals(item, field, value))
            if (key := next(found, None)) is None:
                if not create:
                    return None
                key = len(node)
                node.append({field: untyped(value)} if field else untyped(value))
        elif step not in _expect(node, dict, step):
            if not create:
                return None
            node[step] = _blank(steps[number:], untyped)
        place = node, key
    return place


def match_all(holder: Any, key: Any, steps: list[str], blank: Callable[[], Node] | None) -> list[Place]:
    """Returns every field at a path below `holder[key]`, made where missing if there is a `blank` to end in.

    `*` is every item, and a condition is a regular expression that may match anywhere in the value.
    """
    if not steps:
        return [(holder, key)]
    node, step, rest = holder[key], steps[0], steps[1:]
    if not step:
        return _match_empty_step(holder, key, rest, blank)
    is_index = bool(_INDEX.fullmatch(step))
    wanted: Any = list if is_index or step == "*" or _is_condition(step) else dict
    node = wanted() if type(node) is Null else _expect(node, wanted, step)
    if wanted is dict:
        if step not in node:
            if not blank:
                return []
            node[step] = _blank(rest, blank)
        if rest and is_scalar(node[step]):
            # Kustomize finds fields in a string here too, but its writes to them are lost.
            if not rest[0] and (not text_of(node[step]) or (type(node[step]) is Null and not blank)):
                raise BuildError(_EMPTY_STEP)
            return _in_vain(parse_embedded(text_of(node[step])), rest, blank)
        return match_all(node, step, rest, blank)
    if is_index:
        if blank and int(step) == len(node):
            node.append(_blank(rest, blank))
        if int(step) >= len(node):
            raise BuildError(f"index {step} is past the end of a list of {len(node)}")
        return match_all(node, int(step), rest, blank)
    if step == "*":
        return [place for index in range(len(node)) for place in match_all(node, index, rest, blank)]
    found = _match_condition(node, step, rest, blank)
    if blank and not found:
        field, pattern = _condition(step)
        node.append({field: untyped(pattern)} if field else untyped(pattern))
        found = _match_condition(node, step, rest, blank)
    return found


def _in_vain(detached: Node, steps: list[str], blank: Callable[[], Node] | None) -> list[Place]:
    return [(Discarded([holder[key]]), 0) for holder, key in match_all([detached], 0, steps, blank)]


def _match_empty_step(holder: Any, key: Any, rest: list[str], blank: Callable[[], Node] | None) -> list[Place]:
    """Returns the places below an empty step.

    An empty step names no key. It matches an empty scalar, and with `create` it erases any other scalar.
    """
    node = holder[key]
    if not is_scalar(node) or (rest and not (rest[0] and text_of(node))):
        raise BuildError(_EMPTY_STEP)
    if type(node) is not Null and not text_of(node):
        return [(holder, key)]
    if not blank:
        return []
    holder[key] = _blank(rest, blank)
    return _in_vain(_blank(rest, blank), rest, blank)


def _match_condition(items: list[Node], step: str, rest: list[str], blank: Callable[[], Node] | None) -> list[Place]:
    field, pattern = _condition(step)
    found: list[Place] = []
    for index, item in enumerate(items):
        if not field:
            if searcher(pattern)(inline_text(item)):
                found.append((items, index))
        elif isinstance(item, dict) and field in item and searcher(pattern)(inline_text(item[field])):
            found += match_all(items, index, rest, blank)
    return found


def _is_condition(step: str) -> bool:
    return step.startswith("[") and step.endswith("]")


def _condition(step: str) -> tuple[str, str]:
    field, equals, value = step[1:-1].partition("=")
    if not equals:
        raise BuildError(f"{step} must have the form [field=value]")
    return field, value


def _equals(item: Node, field: str, value: str) -> bool:
    if not field:
        return text_of(item) == value
    return isinstance(item, dict) and field in item and text_of(item[field]) == value


def _blank(rest: list[str], last: Callable[[], Node]) -> Node:
    if not rest or not rest[0]:
        return last()
    return [] if _is_condition(rest[0]) or _INDEX.fullmatch(rest[0]) else {}


def _expect(node: Node, wanted: type, step: str) -> Node:
    if not isinstance(node, wanted):
        raise BuildError(f"{step} needs {describe(wanted())}, but found {describe(node)}")
    return node
