"""Mistakes that show only when a repository's Kustomizations and their objects are seen together."""

import contextlib
import enum
import graphlib
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kustos.api.crd import kustomization_schema
from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import LIMIT_TO_NAMESPACE, confined_to, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json
from kustos.api.names import GROUP
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import CRD_KIND, KUSTOMIZATION_KIND, ObjectRef
from kustos.api.scopes import Scopes
from kustos.apply.confine import confine_object
from kustos.charts.install import Role
from kustos.charts.model import RELEASE_KIND
from kustos.diff.repository.absences import Absences, hint_among, hint_for, may_make
from kustos.diff.repository.catalog import BOOTSTRAP
from kustos.diff.repository.references import unmet_references
from kustos.diff.repository.unit import Place, Unit

Field = tuple[str | int, ...]

_KUSTOMIZATION_CRD = ObjectRef("", f"kustomizations.{GROUP}", *CRD_KIND)


class Rule(enum.StrEnum):
    MISSING_DEPENDENCY = "missing-dependency"
    MISSING_SOURCE = "missing-source"
    CYCLE = "dependency-cycle"
    UNKNOWN_FIELD = "unknown-field"
    OLD_VERSION = "old-api-version"
    NO_NAMESPACE = "no-namespace"
    OUTSIDE_NAMESPACE = "outside-namespace"
    TWO_OWNERS = "two-owners"
    MISSING_SUBSTITUTE_FROM = "missing-substitute-from"
    MISSING_VALUES_FROM = "missing-values-from"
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


def graph_findings(units: Sequence[Unit], base: Sequence[Unit] = ()) -> list[Finding]:
    """Returns what is wrong with the result of a walk. The walk of a `base` makes more of that certain."""
    objects: defaultdict[str, list[DesiredObject]] = defaultdict(list)
    for unit in units:
        objects[unit.target_cluster] += unit.objects
        for release in unit.releases:
            objects[release.cluster] += release.objects
    scopes = {cluster: Scopes(each) for cluster, each in objects.items()}
    absences = Absences(units, base)
    named = [unit for unit in units if unit.kustomization.metadata.name]
    return [
        *_dependencies(named, objects, absences),
        *_references(units, base, absences),
        *_cycles(named),
        *_fields(units, objects),
        *_annotations(named),
        *(each for unit in named for each in _substitutions(unit, objects[unit.cluster], absences)),
        *(each for unit in units for each in _namespaces(unit, scopes[unit.target_cluster])),
        *_owners(units, scopes),
    ]


def _about(unit: Unit, rule: Rule, message: str, field: Field, *, certain: bool = True) -> Finding:
    holder = unit.parent or unit
    return Finding(rule, holder, unit.kustomization.ref, holder.masker.mask(message), field, certain)


def _dependencies(
    units: Sequence[Unit], objects: Mapping[str, list[DesiredObject]], absences: Absences
) -> Iterator[Finding]:
    known = {(cluster, each.ref) for cluster, group in objects.items() for each in group}
    known.add(("", ObjectRef(*BOOTSTRAP, *KUSTOMIZATION_KIND)))
    for unit in units:
        for index, key in enumerate(unit.kustomization.dependency_keys):
            wanted = ObjectRef(*key, *KUSTOMIZATION_KIND)
            if (unit.cluster, wanted) not in known:
                others = {ref for cluster, ref in known if cluster == unit.cluster} - {unit.kustomization.ref}
                hint = hint_among(wanted, others)
                message = f"it depends on {key}, which is not in the repository{hint}"
                certain = absences.is_complete or absences.is_mistake(unit.cluster, wanted, hint)
                variables = (unit.parent or unit).variables
                if "${" in str(key) and (variables.absent or variables.unreadable):
                    certain = False
                yield _about(unit, Rule.MISSING_DEPENDENCY, message, ("spec", "dependsOn", index), certain=certain)


def _references(units: Sequence[Unit], base: Sequence[Unit], absences: Absences) -> Iterator[Finding]:
    for each, certain in unmet_references(units, base, absences):
        if each.wanted.group_kind == RELEASE_KIND:
            rule, text = Rule.MISSING_DEPENDENCY, f"it depends on {each.wanted}, which is not in the repository"
        elif not each.wanted.group:
            rule, text = Rule.MISSING_VALUES_FROM, f"it takes values from {each.wanted}, which is not in the repository"
        else:
            rule, text = Rule.MISSING_SOURCE, f"its source {each.wanted} is not in the repository"
        holder = each.unit if each.is_of_release else each.unit.parent or each.unit
        yield Finding(rule, holder, each.referrer, holder.masker.mask(text + each.hint), each.field, certain)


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


def _served(objects: Sequence[DesiredObject]) -> dict[str, Json]:
    """Returns the schema of each version of Kustomization. A repository may bring an older or a newer CRD than ours."""
    crd = next((each.decode() for each in objects if each.ref == _KUSTOMIZATION_CRD), {})
    with contextlib.suppress(LookupError, TypeError):
        return {each["name"]: each["schema"]["openAPIV3Schema"] for each in crd["spec"]["versions"] if each["served"]}
    return {"v1": kustomization_schema()}


def _fields(units: Sequence[Unit], objects: Mapping[str, list[DesiredObject]]) -> Iterator[Finding]:
    served = {cluster: _served(each) for cluster, each in objects.items()}
    for unit in units:
        schemas = served[unit.target_cluster]
        for each in unit.objects:
            if each.ref.group_kind != KUSTOMIZATION_KIND or each.marks & Mark.IGNORE:
                continue
            if each.version not in schemas:
                message = f"only {' or '.join(schemas)} is served, not {each.version}"
                yield Finding(Rule.OLD_VERSION, unit, each.ref, message, ("apiVersion",))
                continue
            obj = {key: value for key, value in each.decode().items() if key != "sops"}
            for field, hint in _unknown_fields(obj, schemas[each.version], ()):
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
                yield (*field, name), hint_for(name, known)


def _annotations(units: Sequence[Unit]) -> Iterator[Finding]:
    for unit in units:
        try:
            extensions_of(unit.kustomization)
        except InvalidAnnotation as error:
            yield _about(unit, Rule.BAD_ANNOTATION, str(error), ("metadata", "annotations"))


def _substitutions(unit: Unit, objects: Sequence[DesiredObject], absences: Absences) -> Iterator[Finding]:
    ks = unit.kustomization
    for index, each in enumerate(ks.spec.post_build.substitute_from if ks.spec.post_build else ()):
        name, holder = f"{each.kind}/{each.name}", ObjectRef(ks.key.namespace, each.name, "", each.kind)
        if each.optional:
            continue
        if name in unit.variables.absent:
            if any(may_make(obj, holder) for obj in objects):
                continue
            message = f"it takes variables from {name}, which the repository does not have in {ks.key.namespace}"
            # Secrets are often made by hand, and `--var` says that the cluster holds variables.
            certain = absences.is_complete and each.kind == "ConfigMap" and not unit.variables.given
            hint = hint_among(holder, (obj.ref for obj in objects if obj.ref.namespace == holder.namespace))
            message, certain = message + hint, certain or absences.is_mistake(unit.cluster, holder, hint)
        elif any(obj.ref == holder for obj in unit.objects) and unit.parent:
            message, certain = f"it takes variables from {name}, which it must first apply itself", False
        else:
            continue
        field = ("spec", "postBuild", "substituteFrom", index)
        yield _about(unit, Rule.MISSING_SUBSTITUTE_FROM, message, field, certain=certain)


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
