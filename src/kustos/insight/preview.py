"""A plan as changes that people may see."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from kustos.api.masking import MASK, Masker
from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER
from kustos.api.refs import ObjectRef
from kustos.apply.drift import comparable
from kustos.apply.plan import Plan
from kustos.apply.step import Action as Applied
from kustos.apply.validate import Inspection
from kustos.insight.changes import Action, Change
from kustos.insight.hiding import hide


def changes_of(
    plan: Plan, masker: Masker | None, *, kept: Mapping[ObjectRef, str], prune_note: str, handles_secrets: bool
) -> list[Change]:
    """`kept` has the reason for each object that the controller would not prune.

    No masker knows the secrets of an earlier revision. So a pruned object is only named, and where the
    Kustomization `handles_secrets`, no value that a change takes away is shown.
    """
    stale = [each.ref for each in plan.prunes if not each.terminating]
    return [
        *(Change(Action.DELETE, ref, "", note=prune_note) for ref in stale if ref not in kept),
        *(Change(Action.KEEP, ref, "", note=kept[ref]) for ref in stale if ref in kept),
        *(_change(each, masker, handles_secrets) for each in plan.changes),
    ]


def _change(inspection: Inspection, masker: Masker | None, handles_secrets: bool) -> Change:
    step, live, merged = inspection
    action, note = Action.CHANGE, ""
    if step.action is Applied.CREATED:
        action, note = Action.CREATE, "" if merged else "not validated, since its namespace or CRD is new too"
    elif step.action is Applied.RECREATED:
        # With no dry-run to compare with, the server's defaults would all look removed.
        action, note = Action.RECREATE, "an immutable field changes"
        live = live and _as_we_applied(live, step.desired.decode())
    elif live is None:
        note = "the tenant may not read it, so all of it is shown"
    elif step.takes_over:
        note = "fields set by hand are taken over, and those not in the source removed"
    ignored = step.desired.ignored_paths if action is Action.CHANGE else ()
    before, after = live and _content(live, ignored), _content(merged or step.desired.decode(), ignored)
    if masker is not None and before:
        masker |= Masker(_replaced_secrets(before, after, masker))
        if handles_secrets:
            shown_lines = {line for _, text in _leaves(hide(after, masker)) for line in text.split("\n")}
            before = _only_what_stays(before, {text for _, text in _leaves(after)}, shown_lines)
    return Change.of(step.ref, before, after, masker, action=action, note=note)


def _content(obj: Json, ignored_paths: tuple[str, ...]) -> Json:
    content = comparable(obj, ignored_paths)
    content["metadata"] |= {part: obj["metadata"][part] for part in ("name", "namespace") if part in obj["metadata"]}
    return content


def _replaced_secrets(before: Json, after: Json, masker: Masker) -> Iterator[str]:
    """Where a secret will stand, what stands now is likely the one before it. Lists count as one place."""
    old, new = set(_leaves(before)), set(_leaves(after))
    places = {place for place, text in new - old if masker.mask(text) != text}
    return (text for place, text in old - new if place in places)


def _only_what_stays(value: Any, texts: set[str], lines: set[str]) -> Any:
    """Hides each value that is not among `texts`, but for those of its lines that are among `lines`."""
    if isinstance(value, dict):
        return {key: _only_what_stays(item, texts, lines) for key, item in value.items()}
    if isinstance(value, list):
        return [_only_what_stays(item, texts, lines) for item in value]
    if value is None or isinstance(value, bool) or str(value) in texts:
        return value
    return "\n".join(line if line in lines or not line else MASK for line in str(value).split("\n"))


def _leaves(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, place)
    else:
        yield place, str(value)


def _as_we_applied(live: Json, desired: Json) -> Json:
    metadata = live["metadata"]
    for entry in metadata.get("managedFields") or ():
        if entry.get("manager") == FIELD_MANAGER and entry.get("operation") == "Apply" and not entry.get("subresource"):
            owned = _owned(live, entry.get("fieldsV1") or {}, desired)
            identity = {part: metadata[part] for part in ("name", "namespace") if part in metadata}
            typed = {part: live[part] for part in ("apiVersion", "kind")}
            return {**owned, **typed, "metadata": owned.get("metadata", {}) | identity}
    return live


def _owned(value: Any, fields: Json, desired: Any = None) -> Any:
    """The part of a value that a set of managed fields names."""
    if isinstance(value, dict) and fields:
        wanted = desired if isinstance(desired, dict) else {}
        return {key: _owned(value[key], fields[f"f:{key}"], wanted.get(key)) for key in value if f"f:{key}" in fields}
    keyed = [(msgspec.json.decode(name[2:]), inner) for name, inner in fields.items() if name.startswith("k:")]
    if isinstance(value, list) and keyed:
        return [_owned(item, inner) for item in value for key, inner in keyed if key.items() <= item.items()]
    # No inner fields means that all of it is ours, or that we sent it empty and the server filled it.
    return {} if desired == {} else value
