"""Finds what a chart makes up anew on each render, such as passwords and certificates, by comparing two renders."""

import base64
import difflib
import itertools
import re
from typing import Any

from kustos.api.meta import Json

GENERATED = "(generated)"
_SEPARATORS = re.compile(r"""([\s"',;&@]+|=(?=[^=\s"']))""")
_PEM_BODY = re.compile(r"(?<=-----\n)[A-Za-z0-9+/=\s]+?(?=\n\s*-----END)")


def steady(first: Json, second: Json) -> Json:
    """Returns an object with a fixed word wherever its two renders differ."""
    result: Json = _steady(first, second)
    names = [each["metadata"]["name"].split("-") for each in (first, second)]
    if names[0] != names[1]:
        shared = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*names, strict=False))
        result["metadata"]["name"] = "-".join([*(part for part, _ in shared), GENERATED])
    if first["kind"] == "Secret" and isinstance(first.get("data"), dict) and isinstance(second.get("data"), dict):
        # A file with one generated line can still change in another.
        result["data"] = {key: _encoded(value, second["data"].get(key)) for key, value in first["data"].items()}
    return result


def _encoded(first: Any, second: Any) -> Any:
    if first == second:
        return first
    try:
        text = _text(base64.b64decode(first).decode(), base64.b64decode(second).decode())
    except (TypeError, ValueError):
        text = GENERATED
    return base64.b64encode(text.encode()).decode()


def _steady(first: Any, second: Any) -> Any:
    if first == second:
        return first
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _steady(value, second[key]) for key, value in first.items() if key in second}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [_steady(*pair) for pair in zip(first, second, strict=True)]
    return _text(first, second) if isinstance(first, str) and isinstance(second, str) else GENERATED


def _text(first: str, second: str) -> str:
    # Two certificates share some lines by chance, so each counts as one word.
    bodies = set(_PEM_BODY.findall(first)) & set(_PEM_BODY.findall(second))
    old, new = (
        _PEM_BODY.sub(lambda found: found[0] if found[0] in bodies else GENERATED, each).split("\n")
        for each in (first, second)
    )
    lines: list[str] = []
    for tag, start, end, other_start, other_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal" or end - start == other_end - other_start:
            lines += map(_line, old[start:end], new[other_start:other_end])
        else:
            lines.append(GENERATED)
    return "\n".join(lines)


def _line(first: str, second: str) -> str:
    old, new = _SEPARATORS.split(first), _SEPARATORS.split(second)
    if old[1::2] != new[1::2]:
        return GENERATED
    return "".join(one if one == other else GENERATED for one, other in zip(old, new, strict=True))
