"""The `sops` block of an encrypted file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from kustos.sops.errors import SopsError
from kustos.sops.keys import Service, WrappedKey

# Each service's fields, by the WrappedKey field they fill. Keys are tried in this order: the offline ones first.
_FIELDS: dict[Service, dict[str, str]] = {
    "age": {"recipient": "recipient"},
    "pgp": {"recipient": "fp"},
    "kms": {"recipient": "arn", "role": "role"},
    "gcp_kms": {"recipient": "resource_id"},
    "hckms": {"recipient": "key_id"},
    "azure_kv": {"recipient": "vault_url", "name": "name", "version": "version"},
    "hc_vault": {"recipient": "vault_address", "name": "key_name", "engine_path": "engine_path"},
}
_RULES = [f"{un}encrypted_{by}" for un in ("", "un") for by in ("suffix", "regex", "comment_regex")]
_FLAT_STEP = re.compile("(__map_|__list_)")


@dataclass(frozen=True)
class Rule:
    """Which values are encrypted: those under a key that `matches`, or all the others if `inverted`."""

    matches: Callable[[str], bool]
    inverted: bool
    by_comment: bool = False
    """Comments decide, and since a build drops them, only a value's own look can tell."""


@dataclass(frozen=True)
class Metadata:
    groups: tuple[tuple[WrappedKey, ...], ...]
    threshold: int
    """How many of the groups it takes to recover the data key."""
    rule: Rule

    @classmethod
    def parse(cls, raw: Any) -> "Metadata":
        block = _typed(raw, dict[str, Any], "sops")
        listed = _typed(block.get("key_groups") or [], list[dict[str, Any]], "sops.key_groups")
        groups = (direct,) if (direct := _keys(block)) else tuple(_keys(group) for group in listed)
        if not any(groups):
            raise SopsError("the sops metadata names no key")
        threshold = _typed(block.get("shamir_threshold") or len(groups), int, "sops.shamir_threshold")
        return cls(groups, max(2, threshold) if len(groups) > 1 else 1, _rule(block))


def unflatten(flat: Mapping[str, Any]) -> Any:
    """Rebuilds the block from keys such as `age__list_0__map_enc`, which dotenv and INI use."""
    root: dict[Any, Any] = {}
    for key, value in flat.items():
        first, *rest = _FLAT_STEP.split(key)
        steps: list[str | int] = [first]
        for kind, step in zip(rest[::2], rest[1::2], strict=True):
            steps.append(int(step) if kind == "__list_" and re.fullmatch("[0-9]{1,6}", step) else step)
        node = root
        for parent in steps[:-1]:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise SopsError(f"invalid sops metadata: '{key}' lies under a plain value")
        node[steps[-1]] = value
    return _with_lists(root)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(isinstance(step, int) for step in node):
        return [_with_lists(node[index]) for index in sorted(node)]
    return {str(step): _with_lists(child) for step, child in node.items()}


def _typed(value: Any, shape: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise SopsError(f"invalid sops metadata in {where}: {error}") from None


def _text(entry: dict[str, Any], field: str) -> str:
    value = entry.get(field)
    if isinstance(value, dict | list):
        raise SopsError(f"invalid sops metadata: '{field}' is not text")
    return "" if value is None else str(value)


def _keys(group: dict[str, Any]) -> tuple[WrappedKey, ...]:
    keys = []
    for service, fields in _FIELDS.items():
        for entry in _typed(group.get(service) or [], list[dict[str, Any]], f"sops.{service}"):
            context = _typed(entry.get("context") or {}, dict[str, Any], f"sops.{service}.context")
            keys.append(
                WrappedKey(
                    service=service,
                    ciphertext=_text(entry, "enc"),
                    context=tuple((name, _text(context, name)) for name in sorted(context)),
                    **{ours: _text(entry, theirs) for ours, theirs in fields.items()},
                )
            )
    return tuple(keys)


def _rule(block: dict[str, Any]) -> Rule:
    chosen = [(name, pattern) for name in _RULES if (pattern := _text(block, name))]
    if len(chosen) > 1:
        raise SopsError(f"the sops metadata may have only one of {' and '.join(name for name, _ in chosen)}")
    name, pattern = chosen[0] if chosen else ("unencrypted_suffix", "_unencrypted")
    if name.endswith("comment_regex"):
        return Rule(lambda _: False, inverted=False, by_comment=True)
    inverted = name.startswith("un")
    if name.endswith("suffix"):
        return Rule(lambda key: key.endswith(pattern), inverted)
    return Rule(_searcher(name, pattern), inverted)


def _searcher(name: str, pattern: str) -> Callable[[str], bool]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        search = re2.compile(pattern.encode(errors="replace"), options).search
    except re2.error:
        # sops takes it to match nothing, and so encrypts nothing: better to say so than to apply what it left.
        raise SopsError(f"invalid sops metadata: {name} is not a regular expression") from None
    return lambda key: search(key.encode(errors="replace")) is not None
