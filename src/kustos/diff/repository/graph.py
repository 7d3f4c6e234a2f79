"""Mistakes that show only when a repository's Kustomizations and their objects are seen together."""

import contextlib
import difflib
import enum
import graphlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kustos.api.crd import kustomization_schema
from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import LIMIT_TO_NAMESPACE, confined_to, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.api.scopes import Scopes
from kustos.apply.confine import confine_object
from kustos.charts.install import Role
from kustos.diff.repository.catalog import BOOTSTRAP
from kustos.diff.repository.unit import Place, Unit

Field = tuple[str | int, ...]


class Rule(enum.StrEnum):
    MISSING_DEPENDENCY = "missing-dependency"
    CYCLE = "dependency-cycle"
    UNKNOWN_FIELD = "unknown-field"
    OLD_VERSION = "old-api-version"
    NO_NAMESPACE = "no-namespace"
    OUTSIDE_NAMESPACE = "outside-namespace"
    TWO_OWNERS = "two-owners"
    MISSING_SUBSTITUTE_FROM = "missing-substitute-from"
    BAD_ANNOTATION = "bad-annotation"


@dataclass(frozen=True, slots=True)
class Finding:
    rule: Rule
    unit: Unit
    """The one that renders the object. For a finding about a Kustomization, that is its parent."""
    ref: ObjectRef
    message: str
    """It does not name the object, and holds no secret."""
    field: Field = ()
    certain: bool = True
    """False where the cluster, or a part of the repository that was not rendered, may put it right."""


def graph_findings(units: Sequence[Unit]) -> list[Finding]:
    """Returns what is wrong with the result of a walk. It reads nothing else, and changes nothing."""
    objects: defaultdict[str, list[DesiredObject]] = defaultdict(list)
    for unit in units:
        objects[unit.target_cluster] += unit.objects
        for release in unit.releases:
            objects[release.cluster] += release.objects
    scopes = {cluster: Scopes(each) for cluster, each in objects.items()}
    complete = not any(unit.failure or unit.skipped or unit.unexpanded for unit in units)
    named = [unit for unit in units if unit.kustomization.metadata.name]
    return [
        *_dependencies(named, objects, complete),
        *_cycles(named),
        *_fields(units),
        *_annotations(named),
        *(each for unit in named for each in _substitutions(unit, objects[unit.cluster], complete)),
        *(each for unit in units for each in _namespaces(unit, scopes[unit.target_cluster])),
        *_owners(units, scopes),
    ]


def _about(unit: Unit, rule: Rule, message: str, field: Field, *, certain: bool = True) -> Finding:
    holder = unit.parent or unit
    return Finding(rule, holder, unit.kustomization.ref, holder.masker.mask(message), field, certain)


def _hint(wrong: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {each}?" for each in difflib.get_close_matches(wrong, list(known), 1, 0.85))


def _dependencies(
    units: Sequence[Unit], objects: Mapping[str, list[DesiredObject]], complete: bool
) -> Iterator[Finding]:
    known = {Place("", BOOTSTRAP)} | {
        Place(cluster, each.ref.key)
        for cluster, group in objects.items()
        for each in group
        if each.ref.group_kind == KUSTOMIZATION_KIND
    }
    for unit in units:
        for index, key in enumerate(unit.kustomization.dependency_keys):
            if Place(unit.cluster, key) not in known:
                others = {each.key for each in known if each.cluster == unit.cluster} - {unit.kustomization.key}
                namesakes = sorted(str(each) for each in others if each.name == key.name)
                hint = f"; did you mean {namesakes[0]}?" if namesakes else _hint(str(key), map(str, others))
                message = f"it depends on {key}, which is not in the repository{hint}"
                yield _about(unit, Rule.MISSING_DEPENDENCY, message, ("spec", "dependsOn", index), certain=complete)


def _cycles(units: Sequence[Unit]) -> Iterator[Finding]:
    """Yields the Kustomizations that wait for each other.

    A Kustomization waits for its dependencies, and one with `wait` for the children that it applies.
    """
    by_place = {unit.place: unit for unit in units}
    waits: dict[Unit, list[Unit]] = {
        unit: [
            by_place[place]
            for key in unit.kustomization.dependency_keys
            if (place := Place(unit.cluster, key)) in by_place
        ]
        for unit in units
    }
    dependencies = {unit: list(others) for unit, others in waits.items()}
    for unit in units:
        if unit.parent in waits and _awaits(unit.parent.kustomization, unit.kustomization):
            waits[unit.parent].append(unit)
    suspects, reported = _never_ready(waits), set[Unit]()
    for unit in units:
        if unit in suspects and unit not in reported and (cycle := _way_back(unit, dependencies[unit], waits)):
            reported.update(cycle)
            message = f"it waits for itself: {' -> '.join(str(each.kustomization.key) for each in (unit, *cycle))}"
            index = unit.kustomization.dependency_keys.index(cycle[0].kustomization.key)
            yield _about(unit, Rule.CYCLE, message, ("spec", "dependsOn", index))


def _awaits(parent: Kustomization, child: Kustomization) -> bool:
    checks = {(each.kind, each.namespace, each.name) for each in parent.spec.health_checks}
    return parent.spec.wait or (child.ref.kind, *child.key) in checks


def _never_ready(waits: Mapping[Unit, list[Unit]]) -> set[Unit]:
    """Returns those in a cycle or behind one, so that a sound repository costs no search."""
    sorter = graphlib.TopologicalSorter(waits)
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    stuck = set(waits)
    while ready := sorter.get_ready():
        stuck.difference_update(ready)
        sorter.done(*ready)
    return stuck


def _way_back(goal: Unit, starts: list[Unit], waits: Mapping[Unit, list[Unit]]) -> list[Unit]:
    paths, seen = deque([each] for each in starts), set(starts)
    while paths:
        path = paths.popleft()
        if path[-1] is goal:
            return path
        paths += ([*path, each] for each in waits[path[-1]] if each not in seen)
        seen.update(waits[path[-1]])
    return []


def _fields(units: Sequence[Unit]) -> Iterator[Finding]:
    schema = kustomization_schema()
    for unit in units:
        for each in unit.objects:
            if each.ref.group_kind != KUSTOMIZATION_KIND or each.marks & Mark.IGNORE:
                continue
            if each.version != "v1":
                yield Finding(
                    Rule.OLD_VERSION, unit, each.ref, f"only v1 is served, not {each.version}", ("apiVersion",)
                )
                continue
            obj = {key: value for key, value in each.decode().items() if key != "sops"}
            for field, hint in _unknown_fields(obj, schema, ()):
                name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field)[1:]
                yield Finding(
                    Rule.UNKNOWN_FIELD, unit, each.ref, unit.masker.mask(f"unknown field {name}{hint}"), field
                )


def _unknown_fields(value: Any, schema: Json, field: Field) -> Iterator[tuple[Field, str]]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _unknown_fields(item, schema["items"], (*field, index))
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for name, item in value.items():
            if name in known:
                yield from _unknown_fields(item, known[name], (*field, name))
            else:
                yield (*field, name), _hint(name, known)


def _annotations(units: Sequence[Unit]) -> Iterator[Finding]:
    for unit in units:
        try:
            extensions_of(unit.kustomization)
        except InvalidAnnotation as error:
            yield _about(unit, Rule.BAD_ANNOTATION, str(error), ("metadata", "annotations"))


def _substitutions(unit: Unit, objects: Sequence[DesiredObject], complete: bool) -> Iterator[Finding]:
    ks = unit.kustomization
    for index, each in enumerate(ks.spec.post_build.substitute_from if ks.spec.post_build else ()):
        name = f"{each.kind}/{each.name}"
        if each.optional:
            continue
        if name in unit.variables.absent:
            if any(_may_make(obj, ObjectRef(ks.key.namespace, each.name, "", each.kind)) for obj in objects):
                continue
            message = f"it takes variables from {name}, which the repository does not have in {ks.key.namespace}"
            # Secrets are often made by hand, and `--var` says that the cluster holds variables.
            certain = complete and each.kind == "ConfigMap" and not unit.variables.given
        elif any(obj.ref == (ks.key.namespace, each.name, "", each.kind) for obj in unit.objects) and unit.parent:
            message, certain = f"it takes variables from {name}, which it must first apply itself", False
        else:
            continue
        field = ("spec", "postBuild", "substituteFrom", index)
        yield _about(unit, Rule.MISSING_SUBSTITUTE_FROM, message, field, certain=certain)


def _may_make(obj: DesiredObject, holder: ObjectRef) -> bool:
    """Whether an object is the holder, or one such as an ExternalSecret from which an operator makes it."""
    if obj.ref == holder:
        return True
    if "." not in obj.ref.group or obj.ref.group.endswith((".k8s.io", ".toolkit.fluxcd.io")):
        return False
    return obj.ref.namespace in ("", holder.namespace) and f'"{holder.name}"'.encode() in obj.body


def _namespaces(unit: Unit, scopes: Scopes) -> Iterator[Finding]:
    limit = confined_to(unit.kustomization)
    for each in unit.objects:
        namespaced = scopes.is_namespaced(each.ref)
        if limit:
            try:
                if namespaced is False:
                    raise ValueError("it is cluster-scoped")
                confine_object(each, limit)
            except ValueError as objection:
                message = f"{LIMIT_TO_NAMESPACE} allows only the namespace {limit}, and {objection}"
                yield Finding(Rule.OUTSIDE_NAMESPACE, unit, each.ref, unit.masker.mask(message), ("metadata",))
        elif namespaced and not each.ref.namespace and not each.marks & Mark.IGNORE:
            # Whatever applies a bare entry folder may have a targetNamespace.
            certain = bool(unit.kustomization.metadata.name)
            yield Finding(Rule.NO_NAMESPACE, unit, each.ref, "it has no namespace", ("metadata",), certain)


def _owners(units: Sequence[Unit], scopes: Mapping[str, Scopes]) -> Iterator[Finding]:
    claims = [
        (unit.target_cluster, each.ref, unit, unit.title)
        for unit in units
        for each in unit.objects
        if not each.marks & (Mark.IGNORE | Mark.IF_NOT_PRESENT)
    ]
    claims += [
        (release.cluster, ref, unit, release.title)
        for unit in units
        for release in unit.releases
        for ref, role in release.roles.items()
        if role is Role.MANAGED
    ]
    first: dict[tuple[str, ObjectRef], str] = {}
    for cluster, ref, unit, title in claims:
        if (other := first.setdefault((cluster, scopes[cluster].identity(ref)), title)) != title:
            message = (
                f"conflict: both {' and '.join(sorted((other, title)))} apply it, and each undoes the other's work"
            )
            yield Finding(Rule.TWO_OWNERS, unit, ref, message)
