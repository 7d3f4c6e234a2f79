"""The string functions. Where Flux departs from bash, so do these: a swap must not change an object."""

import re
from collections.abc import Callable

from kustos.envsubst.globs import matching_prefixes
from kustos.envsubst.syntax import DEFAULT_OPERATORS, LENGTH, SubstitutionError

MAX_RESULT = 64 << 20

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


def check_length(length: int) -> None:
    if length > MAX_RESULT:
        raise SubstitutionError(f"the result is over the limit of {MAX_RESULT >> 20} MiB")


def _upper(value: str) -> str:
    # One character for one, so that `ß` does not become `SS`.
    return "".join(upper if len(upper := character.upper()) == 1 else character for character in value)


def _lower(value: str) -> str:
    return "".join(character.lower()[0] for character in value)


def _utf8(value: str) -> bytes:
    return value.encode(errors="replace")


def _substring(value: str, *numbers: str) -> str:
    """Offsets count bytes, and one that is no integer leaves the value whole."""
    if not all(_INTEGER.fullmatch(number) for number in numbers):
        return value
    part = _utf8(value)[int(numbers[0]) :]
    if len(numbers) > 1:
        part = part[: int(numbers[1])]
    try:
        return part.decode()
    except UnicodeDecodeError:
        raise SubstitutionError("a substring begins or ends inside a multi-byte character") from None


def _replace_all(value: str, sought: str, replacement: str = "") -> str:
    check_length(value.count(sought) * len(replacement))
    return value.replace(sought, replacement)


def _replace_prefix(value: str, sought: str, replacement: str | None = None) -> str:
    if replacement is None or not value.startswith(sought):
        return value
    return replacement + value.removeprefix(sought)


def _replace_suffix(value: str, sought: str, replacement: str | None = None) -> str:
    if replacement is None or not value.endswith(sought):
        return value
    return value.removesuffix(sought) + replacement


def _trim_shortest(value: str, pattern: str) -> str:
    return value[next(matching_prefixes(pattern, value), 0) :]


def _trim_longest(value: str, pattern: str) -> str:
    return value[max(matching_prefixes(pattern, value), default=0) :]


FUNCTIONS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("", ",^", "^,"), lambda value: value),
    **dict.fromkeys(DEFAULT_OPERATORS, lambda value, *default: value or "".join(default)),
    LENGTH: lambda value: str(len(_utf8(value))),
    "^": lambda value: _upper(value[:1]) + value[1:],
    "^^": _upper,
    ",": lambda value: _lower(value[:1]) + value[1:],
    ",,": _lower,
    ":": _substring,
    "/": lambda value, sought, replacement="": value.replace(sought, replacement, 1),
    "//": _replace_all,
    "/#": _replace_prefix,
    "/%": _replace_suffix,
    "#": _trim_shortest,
    "##": _trim_longest,
    # Flux reads a suffix pattern backwards, brackets and all.
    "%": lambda value, pattern: _trim_shortest(value[::-1], pattern[::-1])[::-1],
    "%%": lambda value, pattern: _trim_longest(value[::-1], pattern[::-1])[::-1],
}
