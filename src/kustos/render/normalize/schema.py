"""Converters built from builtin_types.txt, which do what a trip through Kubernetes' Go types does.

Unknown fields go, empty values go where the type says so, and other absent fields get their zero value.
A type's line is only parsed when an object first has a value of it.
"""

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

from kustos.render.normalize import scalars

Place: TypeAlias = "tuple[Place, str | int] | None"
"""A field's parent and key, which is far cheaper to make than its path."""
Converter: TypeAlias = Callable[[Any, Place, list[str]], Any]
"""Takes a value (None gives the zero value), its place, and the list that collects unknown fields."""

_CAN_BE_EMPTY = ("[]", "{}", "string", "bool", "int32", "int64", "bytes")


class _Field(NamedTuple):
    type: str
    omit_null: bool
    omit_empty: bool


def kind_converter(api_version: str, kind: str) -> Converter | None:
    """Returns the converter of a built-in kind, or None for any other."""
    name = f"{api_version}/{kind}"
    return _converter(name) if name in _table() else None


@cache
def _table() -> dict[str, str]:
    text = resources.files(__package__).joinpath("builtin_types.txt").read_text(encoding="ascii")
    rows = (line.partition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: fields for name, _, fields in rows}


@cache
def _converter(type_: str) -> Converter:
    if type_.startswith("*"):
        target = _converter(type_[1:])
        return lambda value, place, dropped: None if value is None else target(value, place, dropped)
    if type_.startswith("[]"):
        return _list(_converter(type_[2:]))
    if type_.startswith("{}"):
        return _map(_converter(type_[2:]))
    if type_ in scalars.TYPES:
        return _scalar(scalars.TYPES[type_])
    return _struct(_table()[type_])


def _scalar(scalar: scalars.Scalar) -> Converter:
    expected, zero, read = scalar

    def convert(value: Any, place: Place, _: list[str]) -> Any:
        if value is None:
            return zero
        try:
            return read(value)
        except TypeError:
            raise _wrong_type(place, expected, value) from None
        except (ValueError, OverflowError):
            raise ValueError(f"{_path(place)}: the value is not {expected}") from None

    return convert


def _list(element: Converter) -> Converter:
    def convert(value: Any, place: Place, dropped: list[str]) -> Any:
        if value is None:
            return None
        if not isinstance(value, list):
            raise _wrong_type(place, "a list", value)
        return [element(item, (place, index), dropped) for index, item in enumerate(value)]

    return convert


def _map(element: Converter) -> Converter:
    def convert(value: Any, place: Place, dropped: list[str]) -> Any:
        if value is None:
            return None
        if not isinstance(value, dict):
            raise _wrong_type(place, "a map", value)
        return {key: element(item, (place, key), dropped) for key, item in value.items()}

    return convert


def _struct(row: str) -> Converter:
    fields = dict(map(_field, row.split()))
    always_sent = [(name, field.type) for name, field in fields.items() if not field.omit_null]

    def convert(value: Any, place: Place, dropped: list[str]) -> Any:
        if value is None:
            value = {}
        elif not isinstance(value, dict):
            raise _wrong_type(place, "a map", value)
        result = {}
        for name, item in value.items():
            field = fields.get(name)
            if field is None:
                dropped.append(_path((place, name)))
            elif item is not None:
                type_, _, omit_empty = field
                if type_ != "string" or type(item) is not str:  # Most fields are, and need no call.
                    item = _converter(type_)(item, (place, name), dropped)
                if item or not omit_empty:
                    result[name] = item
        for name, type_ in always_sent:
            if name not in result:
                result[name] = _converter(type_)(None, None, dropped)
        return result

    return convert


def _field(entry: str) -> tuple[str, _Field]:
    name, optional, type_ = entry.partition("?")
    if not optional:
        name, _, type_ = entry.partition("=")
    # Go never finds a struct empty, so `resources: {}` is sent for every container.
    omit_empty = bool(optional) and (type_[:2] in _CAN_BE_EMPTY or type_ in _CAN_BE_EMPTY)
    return name, _Field(type_, omit_null=omit_empty or (bool(optional) and type_[0] == "*"), omit_empty=omit_empty)


def _path(place: Place) -> str:
    path = ""
    while place is not None:
        place, key = place
        path = (f"[{key}]" if isinstance(key, int) else f".{key}") + path
    return path.removeprefix(".")


def _wrong_type(place: Place, expected: str, value: Any) -> ValueError:
    names = {str: "a string", bool: "a boolean", int: "an integer", float: "a number", list: "a list", dict: "a map"}
    hint = " (quote it)" if expected == "a string" and isinstance(value, int | float) else ""
    return ValueError(f"{_path(place)}: expected {expected}, got {names.get(type(value), 'something else')}{hint}")
