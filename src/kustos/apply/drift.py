"""Whether a live object differs from what an apply would make of it, and the `spec.ignore` exceptions."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec

from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.apply.ownership import is_hand_edit, is_other_applier, is_owned

_ABSENT: Any = object()
_encode = msgspec.json.Encoder(order="deterministic").encode


def comparable(obj: Json, ignored_paths: Sequence[str] = ()) -> Json:
    """Without status, and with no metadata but labels and annotations."""
    if ignored_paths:
        obj = copy.deepcopy(obj)
        for path in _last_first(ignored_paths):
            _put(obj, path, _ABSENT)
    metadata = obj.get("metadata") or {}
    kept = {part: metadata[part] for part in ("labels", "annotations") if metadata.get(part)}
    return {**{name: value for name, value in obj.items() if name != "status"}, "metadata": kept}


def has_drifted(live: Json, merged: Json, ignored_paths: Sequence[str]) -> bool:
    # As text, because Python takes 1 and true for equal.
    return _encode(comparable(live, ignored_paths)) != _encode(comparable(merged, ignored_paths))


def body_keeping_ignored(
    desired: DesiredObject, live: Json, merged: Json, taken_over_managers: Sequence[str] | None
) -> bytes:
    """A body that leaves the ignored fields as they are live."""
    body = desired.decode()
    for path in _last_first(desired.ignored_paths):
        value = _get(live, path)
        if value != _get(merged, path):
            # A field that another applier owns survives being left out. Any other has to be repeated.
            _put(body, path, _ABSENT if is_owned(live, path, is_other_applier) else value)
        elif taken_over_managers is not None and is_owned(
            live, path, lambda entry: is_hand_edit(entry, taken_over_managers)
        ):
            _put(body, path, value)
    return msgspec.json.encode(body)


def _last_first(pointers: Sequence[str]) -> list[tuple[str, ...]]:
    """So that removing one item of a list does not shift the next to be removed."""
    paths = {tuple(part.replace("~1", "/").replace("~0", "~") for part in each.split("/")[1:]) for each in pointers}
    return sorted(paths, key=lambda path: [(len(part), part) for part in path], reverse=True)


def _get(value: Any, path: Sequence[str]) -> Any:
    for part in path:
        if isinstance(value, dict):
            value = value.get(part, _ABSENT)
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            return _ABSENT
    return value


def _put(obj: Json, path: Sequence[str], value: Any) -> None:
    if not path:
        if value is _ABSENT:
            obj.clear()
        return
    parent, last = _get(obj, path[:-1]), path[-1]
    if parent is _ABSENT and value is not _ABSENT and not last.isdecimal():
        _put(obj, path[:-1], {last: value})
    elif isinstance(parent, dict):
        if value is _ABSENT:
            parent.pop(last, None)
        else:
            parent[last] = value
    elif isinstance(parent, list) and last.isdecimal() and int(last) <= len(parent):
        parent[int(last) : int(last) + 1] = [] if value is _ABSENT else [value]
