"""Whether a live object differs from what an apply would make of it, and the `spec.ignore` exceptions."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec

from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.api.pointer import parts_of
from kustos.apply.ownership import is_hand_edit, is_other_applier, is_owned

Path = tuple[str, ...]

_ABSENT: Any = object()
_encode = msgspec.json.Encoder(order="deterministic").encode
# The fields by which Kubernetes tells the items of its lists apart, the most telling first.
_ITEM_KEYS = ("name", "mountPath", "devicePath", "containerPort", "port", "type", "ip", "topologyKey")


def comparable(obj: Json, ignored_paths: Sequence[str] = ()) -> Json:
    """Returns the object without status and ignored fields, and with no metadata but labels and annotations."""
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
    """Returns a body to apply that leaves the ignored fields as they are live.

    A list position in an ignored path counts in `merged`, the object as it would be. The same item may stand elsewhere
    in the live object and in the body, and an item that is new has no live value to keep.
    """
    body = desired.decode()
    for path in _last_first(desired.ignored_paths):
        in_live, in_body = _same_place(path, merged, live), _same_place(path, merged, body)
        if in_live is None or in_body is None:
            continue
        value = _get(live, in_live)
        if value != _get(merged, path):
            # A field that another applier owns survives being left out. Any other has to be repeated.
            _put(body, in_body, _ABSENT if is_owned(live, in_live, is_other_applier) else value)
        elif taken_over_managers is not None and is_owned(
            live, in_live, lambda entry: is_hand_edit(entry, taken_over_managers)
        ):
            _put(body, in_body, value)
    return msgspec.json.encode(body)


def _same_place(path: Path, obj: Any, other: Any) -> Path | None:
    """Translates a path in one version of an object into the other. None if the other lacks a list item on the way."""
    translated = []
    for part in path:
        place: str | None = part
        if isinstance(obj, list) and isinstance(other, list) and part.isdecimal() and int(part) < len(obj):
            place = _same_item(int(part), obj, other)
        if place is None:
            return None
        translated.append(place)
        obj, other = _get(obj, (part,)), _get(other, (place,))
    return tuple(translated)


def _same_item(position: int, items: list[Any], others: list[Any]) -> str | None:
    for key in _ITEM_KEYS:
        names, other_names = ([_get(each, (key,)) for each in side] for side in (items, others))
        if all(_ABSENT not in side and len(set(map(repr, side))) == len(side) for side in (names, other_names)):
            if names[position] in other_names:
                return str(other_names.index(names[position]))
            renamed = len(names) == len(other_names) and other_names[position] not in names
            return str(position) if renamed else None
    return str(position)


def _last_first(pointers: Sequence[str]) -> list[Path]:
    """Orders paths so that removing one item of a list does not shift the next to be removed."""
    return sorted(set(map(parts_of, pointers)), key=lambda path: [(len(part), part) for part in path], reverse=True)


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
