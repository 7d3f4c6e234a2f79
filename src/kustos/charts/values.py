"""A release's values, put together from `valuesFrom` and `values`."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from kustos.api.meta import Json
from kustos.charts.errors import ReleaseFailed
from kustos.charts.model import ReleaseSpec, ValuesReference
from kustos.yamlio import YamlError, load_all_yaml11

# Takes a kind and a name. Returns the entries, with None for an encrypted one, or None if there is no such object.
ReadHolder = Callable[[str, str], Mapping[str, str | None] | None]

STAND_IN = "unknown-to-kustos"
_LARGEST_INDEX = 65536


@dataclass(slots=True)
class Values:
    values: Json = field(default_factory=dict, repr=False)
    secret: list[str] = field(default_factory=list, repr=False)
    unknown: list[str] = field(default_factory=list)
    """A sentence for each reference whose content only the cluster knows."""


def merged(base: Json, override: Json) -> Json:
    """Merges mappings at any depth, and replaces everything else."""
    result = dict(base)
    for key, value in override.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def read_values(text: str | bytes, name: str) -> Json:
    try:
        values: object = next(iter(load_all_yaml11(text, name)), {})
    except YamlError as error:
        raise ReleaseFailed(str(error)) from None
    if not isinstance(values, dict):
        raise ReleaseFailed(f"{name} is not a mapping of values")
    return values


def values_of(spec: ReleaseSpec, read: ReadHolder) -> Values:
    """Merges the references in order, and the inline values last.

    A `targetPath` beats an inline value only if it lands inside an inline mapping or list that nothing has been merged
    with yet, since helm-controller then edits the inline values themselves. So that edit is made in place here too.
    """
    found, inline = Values(), copy.deepcopy(spec.values)
    for reference in spec.values_from:
        text = _text(reference, read, found)
        if text is None:
            continue
        taken: Any = text
        if reference.target_path:
            taken = text if reference.literal else _set_value(text, reference)
            found.values = _set(merged(found.values, inline), _steps(reference.target_path), taken)
        else:
            try:
                taken = read_values(text, f"{reference.values_key} of {reference.kind}/{reference.name}")
            except ReleaseFailed:
                if reference.kind == "Secret":  # The parser may quote it.
                    raise ReleaseFailed(f"{reference.values_key} of Secret/{reference.name} is not YAML") from None
                raise
            found.values = merged(found.values, taken)
        if reference.kind == "Secret" and text != STAND_IN:
            found.secret += _leaves(taken)
    found.values = merged(found.values, inline)
    return found


def _text(reference: ValuesReference, read: ReadHolder, found: Values) -> str | None:
    name, entries = f"{reference.kind}/{reference.name}", read(reference.kind, reference.name)
    if entries is not None and reference.values_key not in entries:
        if reference.optional:
            return None
        raise ReleaseFailed(f"valuesFrom: {name} has no key {reference.values_key}")
    if entries is not None and (text := entries[reference.values_key]) is not None:
        return text
    if entries is None and reference.optional:
        return None
    why = "is not in the repository" if entries is None else "is encrypted"
    what = f"a stand-in for {reference.target_path}" if reference.target_path else "none of its values"
    found.unknown.append(f"{name} {why}, so the chart gets {what}")
    return STAND_IN if reference.target_path else None


def _split(text: str, separator: str) -> list[str]:
    """Splits where no backslash escapes the separator, and drops the backslashes."""
    parts = [""]
    for escaped, char in re.findall(r"(\\?)(.)", text, re.DOTALL):
        if char == separator and not escaped:
            parts.append("")
        else:
            parts[-1] += char
    return parts


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    for part in _split(path, "."):
        match = re.fullmatch(r"([^\[]+)((?:\[[0-9]{1,5}\])*)", part)
        indexes = [int(each) for each in re.findall("[0-9]+", match[2])] if match else []
        if not match or any(each > _LARGEST_INDEX for each in indexes):
            raise ReleaseFailed(f"valuesFrom: {path!r} is not a targetPath")
        steps += [match[1], *indexes]
    return steps


def _set_value(text: str, reference: ValuesReference) -> Any:
    """Reads a value as `helm --set` does. Helm is not given it, since other users can read a command line."""
    quoted = text[:1] in ("'", '"') and text[0] == text[-1]
    text = text.strip("'\"") if quoted else text
    is_list = text.startswith("{") and text.rstrip("\n").endswith("}")
    items = _split(text.rstrip("\n")[1:-1] if is_list else text, ",")
    if not is_list and any(each and "=" not in each for each in items[1:]):
        raise ReleaseFailed(f"valuesFrom: the value for {reference.target_path} has a comma; set literal: true")
    typed = items if quoted else [_typed(each) for each in items]
    return typed if is_list else typed[0]


def _typed(text: str) -> Any:
    if re.fullmatch("0|[1-9][0-9]{0,17}|[+-][0-9]{1,18}", text):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _set(container: Any, steps: list[str | int], value: Any) -> Any:
    """Sets a value in place, and returns the container. A list that must grow is replaced."""
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        mapping = container if isinstance(container, dict) else {}
        mapping[step] = _set(mapping.get(step), rest, value)
        return mapping
    items = container if isinstance(container, list) else []
    if step >= len(items):
        items = items + [None] * (step + 1 - len(items))
    items[step] = _set(items[step], rest, value)
    return items


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
