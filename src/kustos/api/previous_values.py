"""Hide the secrets of an earlier revision, which a server can quote from the live object when it refuses a change.

Nothing is remembered. A value that we applied and no longer want may have been a secret, so it is treated as one.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER

_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}
_WORD = re.compile(r"""[^\s,;=:@/?&"']{6,}""")
_SHORTEST_NUMBER = 4  # a PIN, and not a count of replicas

Place = tuple[str, ...]
"""The keys that lead to a field. All items of a list have the same place."""


def with_previous_values(masker: Masker, live: Json | None, desired: Json | None) -> Masker:
    """Returns a masker that also hides what we applied to `live` and `desired` no longer has.

    Use it on the server's own text, before any other masking. `desired` is None for a deletion. Unless
    `masker` is partial, only the values of a Secret are added.
    """
    if live is None or not (masker.partial or live.get("kind") == "Secret"):
        return masker
    applied = _applied_places(live)
    wanted = {text for _, text in _values(desired or {})}
    previous = {
        text
        for place, text in _values(live)
        if text not in wanted
        and place not in _IDENTITY
        and (any(place[:length] in applied for length in range(len(place) + 1)) if applied else place[0] != "status")
    }
    # A webhook may quote only the password of a URL.
    words = {word for text in previous for word in _WORD.findall(text)}
    words -= {word for text in wanted for word in _WORD.findall(text)}
    return masker | Masker(previous | words)


def _applied_places(live: Json) -> set[Place]:
    """Returns the fields that we manage, which leaves out the server's defaults and what other controllers wrote."""
    entries = live.get("metadata", {}).get("managedFields") or ()
    ours = (entry.get("fieldsV1") or {} for entry in entries if entry.get("manager") == FIELD_MANAGER)
    return {place for fields in ours for place in _leaves(fields, ())}


def _leaves(fields: Json, place: Place) -> Iterator[Place]:
    for step, children in fields.items():
        inner = (*place, step[2:]) if step.startswith("f:") else place
        if children:
            yield from _leaves(children, inner)
        elif step != ".":
            yield inner


def _values(obj: Json) -> Iterator[tuple[Place, str]]:
    """Yields each value as text, with those in a Secret's `data` decoded. A masker knows their base64 as well."""
    for place, text in _scalars(obj, ()):
        if place[0] == "data" and obj.get("kind") == "Secret":
            with suppress(ValueError):
                text = base64.b64decode(text).decode(errors="surrogateescape")
        yield place, text


def _scalars(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _scalars(item, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from _scalars(item, place)
    elif isinstance(value, str) or (type(value) in (int, float) and len(str(value)) >= _SHORTEST_NUMBER):
        yield place, str(value)
