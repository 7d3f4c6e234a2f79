"""Field ownership. Taking over the fields of a hand edit lets the next apply remove them."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from kustos.api.extensions import PREFIX
from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER, GROUP
from kustos.api.objects import DesiredObject
from kustos.api.pointer import pointer

_LEFTOVERS = {
    "annotations": ("kubectl.kubernetes.io/last-applied-configuration", f"{GROUP}/checksum", "fluxcd.io/sync-checksum"),
    "labels": ("fluxcd.io/sync-gc-mark",),
}
_MANAGED_FIELDS = "/metadata/managedFields"


def _entries(obj: Json) -> list[Json]:
    return obj["metadata"].get("managedFields") or []


def _is_ours(entry: Json) -> bool:
    return entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Apply" and not entry.get("subresource")


def is_other_applier(entry: Json) -> bool:
    return entry.get("operation") == "Apply" and not entry.get("subresource") and not _is_ours(entry)


def is_hand_edit(entry: Json, override_managers: Sequence[str]) -> bool:
    if entry.get("subresource") or _is_ours(entry):
        return False
    manager: str = entry.get("manager", "")
    if entry.get("operation") == "Update" and manager.startswith(("before-first-apply", FIELD_MANAGER)):
        return True
    return manager.startswith(("kubectl", *override_managers))


def takeover_patch(live: Json, override_managers: Sequence[str], desired: DesiredObject) -> list[Json]:
    """Returns the JSON Patch that makes hand edits ours. Empty where there is nothing to take over.

    A `kustos/` annotation that only a person has set stays theirs: it may be a guard, which no apply should remove.
    """
    patch: list[Json] = [
        {"op": "remove", "path": pointer("metadata", part, key)}
        for part, keys in _LEFTOVERS.items()
        for key in keys
        if key in (live["metadata"].get(part) or ())
    ]
    spared = _set_by_hand(live, desired)
    ours, others, taken = list(filter(_is_ours, _entries(live))), [], []
    for entry in _entries(live):
        if is_hand_edit(entry, override_managers):
            kept, rest = _split_annotations(entry.get("fieldsV1") or {}, spared)
            others += [{**entry, "fieldsV1": kept}] if kept else []
            taken += [{**entry, "fieldsV1": rest}] if rest or not kept else []
        elif not _is_ours(entry):
            others.append(entry)
    if taken:
        fields: Json = {}
        for entry in (*ours, *taken):
            fields = _union(fields, entry.get("fieldsV1") or {})
        merged = {**(ours or taken)[0], "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
        patch.append({"op": "replace", "path": _MANAGED_FIELDS, "value": [*others, merged]})
    return patch


def _set_by_hand(live: Json, desired: DesiredObject) -> set[str]:
    names = [name for name in live["metadata"].get("annotations") or () if name.lower().startswith(PREFIX)]
    in_source = (desired.decode()["metadata"].get("annotations") or ()) if names else ()
    return {
        f"f:{name}"
        for name in names
        if name not in in_source and not is_owned(live, ("metadata", "annotations", name), _is_ours)
    }


def _split_annotations(fields: Json, names: set[str]) -> tuple[Json, Json]:
    """Splits a set of managed fields into these annotations and all the rest."""
    metadata = fields.get("f:metadata") or {}
    annotations = metadata.get("f:annotations") or {}
    kept: Json = {name: {} for name in annotations if name in names}
    if not kept:
        return {}, fields
    other_annotations: Json = {name: {} for name in annotations if name not in names and name != "."}
    metadata = {name: inner for name, inner in metadata.items() if name != "f:annotations"}
    metadata |= {"f:annotations": other_annotations} if other_annotations else {}
    rest = {name: inner for name, inner in fields.items() if name != "f:metadata"}
    return {"f:metadata": {"f:annotations": kept}}, rest | ({"f:metadata": metadata} if metadata else {})


def migration_patch(live: Json, api_version: str) -> list[Json]:
    """Entries of an older API version can make the server refuse a field that only the new one has."""
    if all(entry.get("apiVersion") == api_version for entry in _entries(live)):
        return []
    entries = [{**entry, "apiVersion": api_version} for entry in _entries(live)]
    return [{"op": "replace", "path": _MANAGED_FIELDS, "value": entries}]


def overruled_managers(live: Json, merged: Json, override_managers: Sequence[str]) -> tuple[str, ...]:
    """Returns the field managers that lose fields by our apply."""
    losers = (
        entry.get("manager", "")
        for entry in _entries(live)
        if not _is_ours(entry)
        and entry.get("subresource") != "status"
        and (entry not in _entries(merged) or is_hand_edit(entry, override_managers))
    )
    return tuple(dict.fromkeys(losers))


def is_owned(live: Json, path: Sequence[str], by: Callable[[Json], bool]) -> bool:
    return any(_covers(entry.get("fieldsV1") or {}, live, path) for entry in _entries(live) if by(entry))


def _covers(fields: Json, value: Any, path: Sequence[str]) -> bool:
    if not path:
        return True
    head, rest = path[0], path[1:]
    if isinstance(value, dict):
        return head in value and f"f:{head}" in fields and _covers(fields[f"f:{head}"], value[head], rest)
    if isinstance(value, list) and head.isdecimal() and int(head) < len(value):
        item = value[int(head)]
        # A list's items are recorded by their key fields, not by position.
        return isinstance(item, dict) and any(
            all(item.get(field) == wanted for field, wanted in msgspec.json.decode(name[2:]).items())
            and _covers(children, item, rest)
            for name, children in fields.items()
            if name.startswith("k:")
        )
    return False


def _union(first: Json, second: Json) -> Json:
    union = dict(first)
    for name, children in second.items():
        if name in union and union[name] != children:
            # An empty set stands for the field itself, which beside children is written ".".
            union[name] = _union(union[name] or {".": {}}, children or {".": {}})
        else:
            union[name] = children
    return union


def as_applied(live: Json, desired: Json) -> Json:
    """Returns the part of a live object that we applied: without defaults, status and what others have set."""
    metadata = live["metadata"]
    for entry in metadata.get("managedFields") or ():
        if _is_ours(entry):
            owned = _owned(live, entry.get("fieldsV1") or {}, desired)
            identity = {part: metadata[part] for part in ("name", "namespace") if part in metadata}
            typed = {part: live[part] for part in ("apiVersion", "kind")}
            return {**owned, **typed, "metadata": owned.get("metadata", {}) | identity}
    return live


def _owned(value: Any, fields: Json, desired: Any = None) -> Any:
    """Returns the part of a value that a set of managed fields names."""
    if isinstance(value, dict) and fields:
        wanted = desired if isinstance(desired, dict) else {}
        return {key: _owned(value[key], fields[f"f:{key}"], wanted.get(key)) for key in value if f"f:{key}" in fields}
    keyed = [(msgspec.json.decode(name[2:]), inner) for name, inner in fields.items() if name.startswith("k:")]
    if isinstance(value, list) and keyed:
        return [_owned(item, inner) for item in value for key, inner in keyed if key.items() <= item.items()]
    # No inner fields means that all of it is ours, or that we sent it empty and the server filled it.
    return {} if desired == {} else value
