"""Hiding the secrets in objects that are shown to people."""

from collections.abc import Iterator
from typing import Any

from kustos.api.masking import MASK, Masker
from kustos.api.meta import Json

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def hide(obj: Json, masker: Masker) -> Json:
    """Returns a copy with the values of a Secret hidden, and the masker's wherever they stand but in the object's
    identity.
    """
    hidden = dict(obj)
    if masker:
        hidden = _replace(obj, _masked(set(_texts(obj)), masker))
        hidden |= {key: obj[key] for key in ("apiVersion", "kind") if key in obj}
        if "metadata" in hidden:
            hidden["metadata"] |= {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
    if obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1":
        for field in ("data", "stringData"):
            if values := obj.get(field):
                hidden[field] = dict.fromkeys(values, MASK) if isinstance(values, dict) else MASK
        metadata = hidden.get("metadata") or {}
        if _LAST_APPLIED in (metadata.get("annotations") or ()):
            hidden["metadata"] = metadata | {"annotations": metadata["annotations"] | {_LAST_APPLIED: MASK}}
    return hidden


def hide_pair(before: Json | None, after: Json | None, masker: Masker) -> tuple[Json | None, Json | None]:
    """Hides two states of an object as `hide` does, but so that a hidden value that changed is still seen to."""
    if before is None or after is None:
        return before and hide(before, masker), after and hide(after, masker)
    return _tell_apart(before, after, hide(before, masker), hide(after, masker))


def _tell_apart(before: Any, after: Any, old: Any, new: Any) -> tuple[Any, Any]:
    if before == after:
        return old, new
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = dict(old), dict(new)
        for key in old.keys() & new.keys() & before.keys() & after.keys():
            old[key], new[key] = _tell_apart(before[key], after[key], old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [_tell_apart(*items) for items in zip(before, after, old, new, strict=True)]
        old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    elif isinstance(old, str) and old == new:
        return f"{old} (before)", f"{new} (after)"
    return old, new


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
        yield str(value)


def _masked(texts: set[str], masker: Masker) -> dict[str, str]:
    """Returns the masked form of each text that the masker changes.

    They go through it as one text, since each call has a high fixed cost.
    """
    originals = sorted(texts)
    results = masker.mask("\0".join(originals)).split("\0")
    if len(results) != len(originals):
        results = [masker.mask(text) for text in originals]
    return {text: result for text, result in zip(originals, results, strict=True) if text != result}


def _replace(value: Any, masked: dict[str, str]) -> Any:
    if isinstance(value, dict):
        result: Json = {}
        for key, item in value.items():
            name: str = masked.get(key) or key
            while name != key and (name in result or name in value):
                name += "*"
            result[name] = _replace(item, masked)
        return result
    if isinstance(value, list):
        return [_replace(item, masked) for item in value]
    return value if value is None or isinstance(value, bool) else masked.get(str(value), value)
