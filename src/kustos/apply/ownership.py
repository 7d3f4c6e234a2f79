"""Field ownership. Taking over the fields of a hand edit lets the next apply remove them."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER, GROUP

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


def takeover_patch(live: Json, override_managers: Sequence[str]) -> list[Json]:
    """Empty where there is nothing to take over."""
    patch: list[Json] = [
        {"op": "remove", "path": f"/metadata/{part}/{key.replace('/', '~1')}"}
        for part, keys in _LEFTOVERS.items()
        for key in keys
        if key in (live["metadata"].get(part) or ())
    ]
    edits = [entry for entry in _entries(live) if is_hand_edit(entry, override_managers)]
    if edits:
        merged = [*filter(_is_ours, _entries(live)), *edits]
        fields: Json = {}
        for entry in merged:
            fields = _union(fields, entry.get("fieldsV1") or {})
        ours = {**merged[0], "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
        others = [entry for entry in _entries(live) if entry not in merged]
        patch.append({"op": "replace", "path": _MANAGED_FIELDS, "value": [*others, ours]})
    return patch


def migration_patch(live: Json, api_version: str) -> list[Json]:
    """Entries of an older API version can make the server refuse a field that only the new one has."""
    if all(entry.get("apiVersion") == api_version for entry in _entries(live)):
        return []
    entries = [{**entry, "apiVersion": api_version} for entry in _entries(live)]
    return [{"op": "replace", "path": _MANAGED_FIELDS, "value": entries}]


def overruled_managers(live: Json, merged: Json, override_managers: Sequence[str]) -> tuple[str, ...]:
    """Those that lose fields by our apply."""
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
