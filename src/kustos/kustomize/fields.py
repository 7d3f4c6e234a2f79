"""Finding the fields that a field spec names. A path runs through every item of each list that it meets."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeAlias

from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import FieldSpec
from kustos.kustomize.resource import Resource
from kustos.yamlio.nodes import Node, Null
from kustos.yamlio.reader import MAX_DEPTH

Place: TypeAlias = tuple[Any, Any]
"""A mapping or a list, and a key or an index that it has."""

_NOT_A_FIELD = re.compile(r"|[-+]?[0-9]+|[-*]|\[.*\]")


def split_path(path: str, separator: str) -> list[str]:
    """Splits a field path. A backslash escapes the separator, and one at the start is dropped."""
    parts = re.split(rf"(?<!\\){re.escape(separator)}", path.removeprefix(separator))
    if len(parts) > MAX_DEPTH:
        raise BuildError(f"a field path is longer than the limit of {MAX_DEPTH} levels")
    return [part.replace("\\" + separator, separator) for part in parts]


@lru_cache(maxsize=4096)
def _steps(path: str) -> tuple[tuple[str, bool, bool], ...]:
    """Returns for each part of a path the field, whether it is marked as a list, and whether it can be a
    field at all.
    """
    names = ((part.removesuffix("[]").strip(), part.endswith("[]")) for part in split_path(path, "/"))
    return tuple((name, is_list, not _NOT_A_FIELD.fullmatch(name)) for name, is_list in names)


def find(resource: Resource, spec: FieldSpec, blank: Callable[[], Node] | None = None) -> list[Place]:
    """Returns the places that a field spec names.

    With `blank`, a spec that says `create` makes what is missing, and ends in a blank value.
    """
    create = blank if spec.create else None
    steps = _steps(spec.path)
    level: list[Any] = [resource.doc]
    for remaining, (name, is_list, is_field) in zip(range(len(steps) - 1, -1, -1), steps, strict=True):
        found: list[Any] = []
        for node in level:
            if isinstance(node, dict):
                if not is_field:
                    raise resource.error(f"the field spec {spec.path} has a part that is not a field name: {name!r}")
                child = node.get(name)
                if child is None or type(child) is Null:
                    if create and not is_list:
                        child = node[name] = {} if remaining else create()
                    elif child is None:
                        continue
                    elif is_list:
                        child = node[name] = []
                found.append(child if remaining else (node, name))
            elif isinstance(node, list):
                level += node
            elif type(node) is not Null:
                raise resource.error(f"{spec.path}: expected a mapping or a list above {name}, but found a scalar")
        if not found:
            return []
        level = found
    return found


def edit_each(
    resource: Resource, spec: FieldSpec, edit: Callable[[Any, Any], None], blank: Callable[[], Node] | None = None
) -> None:
    places = find(resource, spec, blank)
    try:
        for holder, key in places:
            edit(holder, key)
    except BuildError as error:
        raise resource.error(f"{spec.path}: {error}") from None


class SpecsByKind(dict[tuple[str, str, str], list[FieldSpec]]):
    """The specs that apply to each (group, version, kind), worked out once."""

    def __init__(self, specs: Iterable[FieldSpec]) -> None:
        self._specs = list(specs)

    def __missing__(self, gvk: tuple[str, str, str]) -> list[FieldSpec]:
        found = self[gvk] = [spec for spec in self._specs if spec.selects(*gvk)]
        return found
