"""Plain values into the model, by Go's rules: names match in any case, and null is the empty value."""

from functools import cache
from types import UnionType
from typing import Any, TypeAlias, TypeVar, get_args, get_origin, get_type_hints

from msgspec import Struct

from kustos.kustomize.errors import BuildError
from kustos.yamlio.nodes import text_of
from kustos.yamlio.positions import line_of
from kustos.yamlio.reader import load_first_yaml11
from kustos.yamlio.scalars import format_float32

T = TypeVar("T")
Trail: TypeAlias = tuple[str | int, ...]

_NAMES = {
    dict: "a mapping",
    list: "a list",
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
}


class Mismatch(BuildError):
    def __init__(self, trail: Trail, problem: str) -> None:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in trail).removeprefix(".")
        super().__init__(f"{place}: {problem}" if place else problem)
        self.trail = trail


def decode(value: Any, into: type[T], *, known_fields: bool = False, coerce: bool = True) -> T:
    """Converts a plain value to a typed one.

    `known_fields` refuses other fields; `coerce` lets a number or a boolean stand for a string.
    """
    result: T = _Decoder(known_fields, coerce).value(value, into, ())
    return result


def decode_file(data: bytes, name: str, into: type[T], *, known_fields: bool = False) -> T:
    try:
        return decode(load_first_yaml11(data, name), into, known_fields=known_fields)
    except Mismatch as error:
        raise located(error, data, name) from None


def located(error: Mismatch, data: bytes, name: str) -> BuildError:
    return BuildError(f"{name}:{line_of(data, error.trail)}: {error}")


@cache
def _fields(struct: type) -> dict[str, tuple[str, Any]]:
    hints = get_type_hints(struct)
    return {name.replace("_", ""): (name, hint) for name, hint in hints.items() if not name.startswith("_")}


class _Decoder:
    def __init__(self, known_fields: bool, coerce: bool) -> None:
        self.known_fields = known_fields
        self.coerce = coerce

    def value(self, value: Any, hint: Any, trail: Trail) -> Any:
        found = type(value)
        if found is hint or hint is Any:
            return value
        if type(hint) is UnionType:
            return None if value is None else self.value(value, get_args(hint)[0], trail)
        wanted = get_origin(hint) or hint
        if value is None:
            return wanted()
        if found is list and wanted is list:
            return [self.value(item, hint.__args__[0], (*trail, index)) for index, item in enumerate(value)]
        if found is dict and wanted is dict:
            return {key: self.value(item, hint.__args__[1], (*trail, key)) for key, item in value.items()}
        if found is dict and issubclass(wanted, Struct):
            return self.struct(value, wanted, trail)
        advice = ""
        if wanted is str and found in (int, float, bool):
            if self.coerce:
                return format_float32(value) if found is float else text_of(value)
            advice = "; put it in quotes"
        raise Mismatch(trail, f"expected {_NAMES.get(wanted, 'a mapping')}, not {_NAMES[found]}{advice}")

    def struct(self, mapping: dict[str, Any], struct: type, trail: Trail) -> Any:
        fields, values = _fields(struct), {}
        for key in sorted(mapping):
            if field := fields.get(key.lower()):
                if mapping[key] is not None:
                    values[field[0]] = self.value(mapping[key], field[1], (*trail, key))
            elif self.known_fields:
                raise Mismatch((*trail, key), "unknown field" + _suggestion(key, fields))
        return struct(**values)


def _suggestion(key: str, fields: dict[str, tuple[str, Any]]) -> str:
    import difflib  # On use, so that a build starts sooner.

    for close in difflib.get_close_matches(key.lower(), fields, n=1, cutoff=0.75):
        first, *rest = fields[close][0].split("_")
        return f"; did you mean {first}{''.join(map(str.capitalize, rest))}?"
    return ""
