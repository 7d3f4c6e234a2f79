"""Paths of fields, as the API server spells them in its refusals."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kustos.api.meta import Json
from kustos.kube.errors import ApiError

Trail = tuple[str | int, ...]

UNDECLARED = "field not declared in schema"

# Server-side apply checks types before it validates, and then gives lines of text instead of causes.
_TYPE_ERROR = re.compile(r"(?:\): |^ +)(\.\S.*?): (.+)$", re.MULTILINE)
_GO_VALUE = re.compile(r"&(?:value\.)?\w*\{(?:Value:)?(.*)\}$")
# An immutable field's refusal quotes all of it, such as a Job's template.
_LONG_VALUE = re.compile(r"(?<=^Invalid value: )[\w.]*[{\[].{80,}[}\]]: ", re.DOTALL)
_SELECTOR = re.compile(r'(\w+)=(?:"([^"]*)"|([^,]*))')


class Objection(NamedTuple):
    """One thing that is wrong with an object. The trail is empty where no field is named."""

    text: str
    trail: Trail = ()

    @property
    def is_about_shape(self) -> bool:
        """Whether a field is unknown or missing, which no value could change."""
        return self.text.endswith(UNDECLARED) or ": Required value" in self.text


def objections(refusal: ApiError, obj: Json) -> list[Objection]:
    """Splits a refusal by field."""
    if refusal.causes and all(each.message for each in refusal.causes):
        pairs = [("" if each.field == "<nil>" else each.field, each.message) for each in refusal.causes]
    else:
        pairs = [(path[1:], _GO_VALUE.sub(r"\1", text)) for path, text in _TYPE_ERROR.findall(str(refusal))]
    # The server adds this one whenever a schema's error has kept it from running the CEL rules.
    pairs = [(path, _LONG_VALUE.sub("", text)) for path, text in pairs if "rules were not checked" not in text]
    found = [Objection(f"{path}: {text}" if path else text, trail_of(path, obj)) for path, text in pairs]
    return list(dict.fromkeys(found)) or [Objection(str(refusal))]


def trail_of(path: str, node: Any) -> Trail:
    """Follows a path such as `spec.ports[0]`, `data[a.b]` or `spec.containers[name="app"]` to its first gap."""
    trail: list[str | int] = []
    while path := path.removeprefix("."):
        step: str | int | None
        if path.startswith("["):
            inside, _, path = path[1:].partition("]")
            step = _item(inside, node) if isinstance(node, list) else inside
        else:
            # A key may itself hold dots.
            keys = [key for key in node if re.match(rf"{re.escape(key)}($|[.\[])", path)] if type(node) is dict else []
            step = max(keys, key=len, default=None)
            step = step or re.split(r"[.\[]", path)[0]
            path = path.removeprefix(step)
        if step is None:
            break
        trail.append(step)
        if isinstance(step, str) and not (isinstance(node, dict) and step in node):
            break
        node = node[step]
    return tuple(trail)


def _item(selector: str, items: list[Any]) -> int | None:
    if selector.isdecimal():
        return int(selector) if int(selector) < len(items) else None
    wanted = [(key, quoted or bare) for key, quoted, bare in _SELECTOR.findall(selector)]
    for index, item in enumerate(items):
        # A key that the item lacks has got its default.
        if wanted and isinstance(item, dict) and all(str(item.get(key, value)) == value for key, value in wanted):
            return index
    return None


def value_at(node: Any, trail: Trail) -> Any:
    """Returns None where there is none."""
    try:
        for step in trail:
            node = node[step]
    except (LookupError, TypeError):
        return None
    return node


def strings(node: Any, trail: Trail = ()) -> Iterator[tuple[Trail, str]]:
    """Yields every string in an object, with its place."""
    if isinstance(node, str):
        yield trail, node
    elif isinstance(node, dict | list):
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from strings(child, (*trail, step))
