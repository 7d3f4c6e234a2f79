"""The `kustos/` annotations. A bad one stops its Kustomization: a typo must never mean the less safe default."""

import difflib
import enum
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from kustos.api.change_log import KEPT_ID, Via, change_log
from kustos.api.errors import InvalidAnnotation
from kustos.api.kustomization import Kustomization
from kustos.api.meta import split_api_version
from kustos.api.refs import ObjectRef
from kustos.api.windows import Windows

PREFIX = "kustos/"
APPROVE_PRUNE = f"{PREFIX}approve-prune"
LIMIT_TO_NAMESPACE = f"{PREFIX}limit-to-namespace"
IGNORE_WINDOW = f"{PREFIX}ignore-window"
PROTECT = f"{PREFIX}protect"
PIN = f"{PREFIX}pin"
PINNED_BY = f"{PREFIX}pinned-by"

# What `kustos install` sets, and what `kustos/rollback` implies.
USUAL_KEPT_REVISIONS = 5
MOST_KEPT_REVISIONS = 20

# Pairs of group and kind; a group of None matches any.
Kinds = tuple[tuple[str | None, str], ...]


def is_one_of(ref: ObjectRef, kinds: Kinds) -> bool:
    return any(kind == ref.kind and group in (None, ref.group) for group, kind in kinds)


class DriftMode(enum.Enum):
    CORRECT = "correct"
    WATCH = "watch"
    REPORT = "report"


@dataclass(frozen=True)
class PruneLimit:
    amount: int
    percent: bool

    @classmethod
    def parse(cls, text: str) -> "PruneLimit":
        match = re.fullmatch(r"([0-9]{1,9})(%?)", text.strip())
        if not match or (match[2] and int(match[1]) > 100):
            raise ValueError('expected a count such as "10", or a share of the inventory such as "25%"')
        return cls(int(match[1]), bool(match[2]))

    def allows(self, deletions: int, inventory_size: int) -> bool:
        return deletions * 100 <= self.amount * inventory_size if self.percent else deletions <= self.amount

    def __str__(self) -> str:
        return f"{self.amount}{'%' if self.percent else ''}"


@dataclass(frozen=True)
class Requirement:
    """An entry of `kustos/depends-on`."""

    ref: ObjectRef
    version: str
    ready_expr: str = ""


@dataclass(frozen=True)
class Extensions:
    drift: DriftMode = DriftMode.CORRECT
    plan: bool = False
    prune_limit: PruneLimit | None = None
    approve_prune: str = ""
    depends_on: tuple[Requirement, ...] = ()
    wait_for: Kinds = ()
    protect: Kinds = ()
    windows: Windows | None = None
    # The one revision that need not wait for a window.
    ignore_window: str = ""
    # True for `typed`.
    substitute: bool = False
    limit_to_namespace: bool = False
    keep_revisions: int | None = None
    # True for `on-failure`.
    rollback: bool = False
    # The id of a kept revision.
    pin: str = ""
    pinned_by: str = ""

    def revisions_to_keep(self, default: int) -> int:
        if self.keep_revisions is not None:
            return self.keep_revisions
        return default or (USUAL_KEPT_REVISIONS if self.rollback else 0)

    def waits_for(self, ref: ObjectRef) -> bool:
        return is_one_of(ref, self.wait_for)


NO_EXTENSIONS = Extensions()


def extension_annotations(ks: Kustomization) -> dict[str, str]:
    return {key: value for key, value in (ks.metadata.annotations or {}).items() if key.lower().startswith(PREFIX)}


def extension_settings(ks: Kustomization) -> dict[str, str]:
    """Returns the `kustos/` annotations, except those that serve once, which the controller itself removes."""
    return {key: value for key, value in extension_annotations(ks).items() if key not in (APPROVE_PRUNE, IGNORE_WINDOW)}


def confined_to(ks: Kustomization) -> str:
    """Returns the one namespace that `kustos/limit-to-namespace` allows. Empty without the annotation."""
    limited = ks.metadata.annotation(LIMIT_TO_NAMESPACE) == "true"
    return (ks.spec.target_namespace or ks.metadata.namespace) if limited else ""


def pin_of(ks: Kustomization) -> str:
    """Returns the id of the kept revision that a Kustomization is pinned to. Empty if it follows its source."""
    pin = ks.metadata.annotation(PIN)
    return pin if pin and KEPT_ID.fullmatch(pin) else ""


def is_pinned(ks: Kustomization) -> bool:
    """Whether the controller has taken a pin up. Upstream ignores one, and then follows the source."""
    newest = change_log(ks).newest if pin_of(ks) else None
    return newest is not None and newest.kept == pin_of(ks) and newest.via is Via.PIN


def extensions_of(ks: Kustomization) -> Extensions:
    annotations = extension_annotations(ks)
    if not annotations:
        return NO_EXTENSIONS
    fields: dict[str, Any] = {}
    for key, value in annotations.items():
        parse = _PARSERS.get(key)
        if parse is None:
            close = difflib.get_close_matches(key.lower(), _PARSERS, n=1, cutoff=0.75)
            hint = f"did you mean {close[0]}?" if close else f"the known ones are {', '.join(_PARSERS)}"
            raise InvalidAnnotation(f"unknown annotation {key}; {hint}")
        try:
            fields[key.removeprefix(PREFIX).replace("-", "_")] = parse(value)
        except ValueError as error:
            raise InvalidAnnotation(f"annotation {key} has the invalid value {value!r}: {error}") from error
    extensions = Extensions(**fields)
    if extensions.plan and not ks.spec.suspend:
        raise InvalidAnnotation(f"annotation {PREFIX}plan needs spec.suspend: true; remove the annotation to apply")
    if extensions.rollback and extensions.keep_revisions == 0:
        raise InvalidAnnotation(f"annotation {PREFIX}rollback needs kept revisions, but {PREFIX}keep-revisions is 0")
    return extensions


def parse_kept_count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text.strip()) or int(text) > MOST_KEPT_REVISIONS:
        raise ValueError(f"expected a number from 0 to {MOST_KEPT_REVISIONS}")
    return int(text)


def _kept_id(text: str) -> str:
    if not KEPT_ID.fullmatch(text):
        raise ValueError("expected the id of a kept revision, as `kustos rollback` sets it")
    return text


def _one_of(choices: Mapping[str, Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text not in choices:
            raise ValueError(f"expected {' or '.join(map(repr, choices))}")
        return choices[text]

    return parse


def parse_kinds(text: str) -> Kinds:
    kinds: list[tuple[str | None, str]] = []
    for word in re.split(r"[,\s]+", text.strip(", \t\r\n")):
        match = re.fullmatch(r"([A-Z][A-Za-z0-9]*)(?:\.([a-z0-9.-]+))?", word)
        if not match:
            raise ValueError(
                "expected kinds separated by commas, such as 'Deployment, HelmRelease.helm.toolkit.fluxcd.io'"
            )
        kinds.append((match[2], match[1]))
    return tuple(kinds)


class _Entry(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    api_version: str
    kind: str
    name: str
    namespace: str = ""
    ready_expr: str = ""


def _requirements(text: str) -> tuple[Requirement, ...]:
    try:
        entries = msgspec.yaml.decode(text, type=list[_Entry])
    except (msgspec.DecodeError, RecursionError, TypeError) as error:
        shape = "a YAML list of apiVersion, kind and name, each with an optional namespace and readyExpr"
        raise ValueError(f"expected {shape} ({' '.join(str(error).split())})") from error
    requirements = []
    for entry in entries:
        group, version = split_api_version(entry.api_version)
        if not (version and entry.kind and entry.name):
            raise ValueError("apiVersion, kind and name may not be empty")
        requirements.append(
            Requirement(ObjectRef(entry.namespace, entry.name, group, entry.kind), version, entry.ready_expr)
        )
    return tuple(requirements)


_boolean = _one_of({"true": True, "false": False})

_PARSERS: dict[str, Callable[[str], Any]] = {
    f"{PREFIX}drift": _one_of({mode.value: mode for mode in DriftMode}),
    f"{PREFIX}plan": _boolean,
    f"{PREFIX}prune-limit": PruneLimit.parse,
    APPROVE_PRUNE: str,
    f"{PREFIX}depends-on": _requirements,
    f"{PREFIX}wait-for": parse_kinds,
    PROTECT: parse_kinds,
    IGNORE_WINDOW: str,
    f"{PREFIX}windows": Windows.parse,
    f"{PREFIX}substitute": _one_of({"typed": True}),
    LIMIT_TO_NAMESPACE: _boolean,
    f"{PREFIX}keep-revisions": parse_kept_count,
    f"{PREFIX}rollback": _one_of({"on-failure": True, "never": False}),
    PIN: _kept_id,
    PINNED_BY: lambda text: " ".join(text.split())[:253],
}
