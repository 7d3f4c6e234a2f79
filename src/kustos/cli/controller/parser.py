"""Flags as Go programs read them. click cannot: it has no flag that takes both `--flag` and `--flag=false`."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kustos.api.duration import parse_duration


class FlagError(Exception):
    pass


@dataclass(frozen=True)
class Value:
    """A kind of value: its word in the help, and how to read one. `parse` raises ValueError."""

    word: str
    parse: Callable[[str], Any]


@dataclass(frozen=True)
class Flag:
    name: str
    value: Value
    default: str
    help: str
    repeatable: bool = False


def parse_bool(text: str) -> bool:
    if text in ("1", "t", "T", "true", "TRUE", "True"):
        return True
    if text in ("0", "f", "F", "false", "FALSE", "False"):
        return False
    raise ValueError("expected true or false")


def _parse_int(text: str) -> int:
    try:
        return int(text, 8 if re.fullmatch(r"[-+]?0[0-9]+", text) else 0)
    except ValueError:
        raise ValueError("expected a whole number") from None


def _parse_duration(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError("it may not be negative")
    return seconds


BOOL = Value("", parse_bool)
INT = Value("int", _parse_int)
FLOAT = Value("float", float)
STRING = Value("string", str)
DURATION = Value("duration", _parse_duration)


def parse_flags(flags: Iterable[Flag], arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Returns every flag's value by its name, and the arguments that are not flags. Of two values the last wins."""
    known = {flag.name: flag for flag in flags}
    values: dict[str, Any] = {
        name: [] if flag.repeatable else flag.value.parse(flag.default) for name, flag in known.items()
    }
    others: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            others += remaining
        elif not argument.startswith("-") or argument == "-":
            others.append(argument)
        else:
            spelled, has_value, attached = argument.partition("=")
            if (flag := known.get(spelled.removeprefix("--"))) is None:
                close = difflib.get_close_matches(spelled.lstrip("-"), known, n=1, cutoff=0.75)
                raise FlagError(f"unknown flag: {spelled}" + (f" (did you mean --{close[0]}?)" if close else ""))
            text = attached if has_value else "true" if flag.value is BOOL else next(remaining, None)
            if text is None:
                raise FlagError(f"flag needs an argument: {spelled}")
            try:
                value = flag.value.parse(text)
            except ValueError as error:
                raise FlagError(f"invalid argument {text!r} for {spelled}: {error}") from None
            values[flag.name] = [*values[flag.name], value] if flag.repeatable else value
    return values, others
