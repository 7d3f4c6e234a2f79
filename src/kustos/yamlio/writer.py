"""Plain JSON values as kustomize prints them: sorted keys, Go's quoting, lines folded after column 80."""

import re
from functools import cmp_to_key
from typing import Any

from kustos.yamlio.nodes import UNFIT_FOR_PLAIN
from kustos.yamlio.scalars import format_float, json_number, needs_quotes

_WIDTH = 80
_LONGEST_SIMPLE_KEY = 128

_UNPRINTABLE = r"\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff\U00010000-\U0010ffff"
_BREAKS = "\n\u2028\u2029"
_WORD = re.compile(r"[A-Za-z/][\w./=-]*", re.ASCII)
_BREAK = re.compile(f"[{_BREAKS}\r\x85]")
_LINE_START = re.compile(f"(?<=[{_BREAKS}])(?=[^{_BREAKS}])")
_NEEDS_ESCAPES = re.compile(f"[{_UNPRINTABLE}]| [{_BREAKS}]")
_BREAK_THEN_SPACE = re.compile(f"[{_BREAKS}] ")
_ESCAPED = re.compile(rf'[{_UNPRINTABLE}{_BREAKS}"\\]')
_SHORT_ESCAPES = dict(zip('\0\a\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029', '0abtnvfre"\\NLP', strict=True))
_LONE_SPACE = re.compile(r"(?<=[^ ]) (?=[^ ])")
_FIRST_SPACE = re.compile(r"(?<=[^ ]) (?=.)")
_DIGITS = re.compile(r"[0-9]*")


def dump(value: Any) -> str:
    out: list[str] = []
    if value and isinstance(value, dict):
        _mapping(value, 0, "", out)
    elif value and isinstance(value, (list, tuple)):
        _sequence(value, 0, "", out)
    else:
        out.append(_leaf(value, 0, 2))
    return "".join(out)


def _mapping(mapping: dict[str, Any], indent: int, lead: str, out: list[str]) -> None:
    """Prints a mapping. `lead` is what goes before the first key, on a line that the caller may have begun."""
    margin = " " * indent
    keys = sorted(mapping)
    letters = "".join(keys)
    if len(keys) > 1 and not letters.isalpha():
        keys.sort(key=cmp_to_key(_natural_order))
    for key in keys:
        value = mapping[key]
        if len(key.encode(errors="replace")) > _LONGEST_SIMPLE_KEY or _BREAK.search(key):
            out.append(f"{lead}? {_string(key, indent + 2, indent + 2)}{margin}: ")
            _item(value, indent + 2, out)
        else:
            name = _string(key, None, 0)[:-1]
            if value and isinstance(value, dict):
                out.append(f"{lead}{name}:\n")
                _mapping(value, indent + 2, margin + "  ", out)
            elif value and isinstance(value, (list, tuple)):
                out.append(f"{lead}{name}:\n")
                _sequence(value, indent, margin, out)
            else:
                out.append(f"{lead}{name}: {_leaf(value, indent + len(name) + 2, indent + 2)}")
        lead = margin


def _sequence(items: Any, indent: int, lead: str, out: list[str]) -> None:
    margin = " " * indent
    for item in items:
        out.append(f"{lead}- ")
        _item(item, indent + 2, out)
        lead = margin


def _item(value: Any, indent: int, out: list[str]) -> None:
    if value and isinstance(value, dict):
        _mapping(value, indent, "", out)
    elif value and isinstance(value, (list, tuple)):
        _sequence(value, indent, "", out)
    else:
        out.append(_leaf(value, indent, indent))


def _leaf(value: Any, column: int, indent: int) -> str:
    """Prints a scalar or an empty collection that starts at `column`, with its last line break."""
    if isinstance(value, str):
        return _string(value, column, indent)
    if value is None:
        return "null\n"
    if isinstance(value, bool):
        return "true\n" if value else "false\n"
    if isinstance(value, float):
        value = json_number(value)
    if isinstance(value, (int, float)):
        return f"{value if isinstance(value, int) else format_float(value)}\n"
    if isinstance(value, (dict, list, tuple)):
        return "{}\n" if isinstance(value, dict) else "[]\n"
    raise TypeError(f"{type(value).__name__} is not a JSON value")


def _string(text: str, column: int | None, indent: int) -> str:
    """Prints a string. A `column` of None keeps the string on one line, as a key must be."""
    if needs_quotes(text):
        return _double_quoted(text, column, indent)
    if _WORD.fullmatch(text):
        return text + "\n"
    if _NEEDS_ESCAPES.search(text):
        return _double_quoted(text, column, indent)
    if "\n" in text:
        return _double_quoted(text, column, indent) if text[-1] == " " else literal_block(text, indent)
    if _BREAK.search(text):
        if _BREAK_THEN_SPACE.search(text):
            return _double_quoted(text, column, indent)
        first, *rest = _LINE_START.split(text.replace("'", "''"))
        lines = [_fold(first, None if column is None else column + 1, indent, _LONE_SPACE)]
        lines += [_fold(line, indent, indent, _LONE_SPACE) for line in rest]
        return "'" + (" " * indent).join(lines) + "'\n"
    if UNFIT_FOR_PLAIN.search(text):
        body = _fold(text.replace("'", "''"), None if column is None else column + 1, indent, _LONE_SPACE)
        return f"'{body}'\n"
    return _fold(text, column, indent, _LONE_SPACE) + "\n"


def double_quoted(text: str) -> str:
    return _double_quoted(text, None, 0)[:-1]


def _double_quoted(text: str, column: int | None, indent: int) -> str:
    body = _fold(_ESCAPED.sub(_escape, text), None if column is None else column + 1, indent, _FIRST_SPACE)
    return f'"{body}"\n'


def _escape(found: re.Match[str]) -> str:
    if short := _SHORT_ESCAPES.get(found[0]):
        return "\\" + short
    code = ord(found[0])
    return f"\\x{code:02X}" if code <= 0xFF else f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"


def _fold(text: str, column: int | None, indent: int, space: re.Pattern[str]) -> str:
    """Breaks at the first fitting space past the width. A space that then starts a line is escaped."""
    if column is None or column + len(text) <= _WIDTH:
        return text
    lines, start = [], 0
    while found := space.search(text, start + max(0, _WIDTH + 1 - column)):
        lines.append(text[start : found.start()])
        start = found.end()
        column = indent + (text[start] == " ")
    lines.append(text[start:])
    margin = "\n" + " " * indent
    return lines[0] + "".join(f"{margin}\\{line}" if line[0] == " " else margin + line for line in lines[1:])


def literal_block(text: str, indent: int) -> str:
    header = "|2" if text[0] in " " + _BREAKS else "|"
    ending = ""
    if text[-1] not in _BREAKS:
        header, ending = header + "-", "\n"
    elif len(text) == 1 or text[-2] in _BREAKS:
        header += "+"
    return header + _LINE_START.sub(" " * indent, "\n" + text) + ending


def _natural_order(a: str, b: str) -> int:
    """Compares keys as Go orders them: letters come after all else, and runs of digits compare as numbers."""
    at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if at is None:
        return len(a) - len(b)
    # Zeros count as digits of a number only after a digit that is not zero.
    within_number = "0" in (a[at], b[at]) and a[:at].rstrip("0")[-1:].isdecimal()

    def rank(key: str) -> tuple[bool, int, int, str]:
        digits = "" if key[at].isalpha() else _DIGITS.findall(key, at, at + 18)[0]
        number = 0 if key[at].isalpha() else int(("1" if within_number else "0") + digits)
        return key[at].isalpha(), number, len(digits), key[at]

    return -1 if rank(a) < rank(b) else 1
