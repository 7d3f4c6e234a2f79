"""Sources, HelmReleases and holders of values that a repository names and does not have.

A cluster may have these from elsewhere, so it takes a base to be sure that one is missing by mistake.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kustos.api.names import SOURCE_GROUP
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import ObjectRef
from kustos.charts.model import RELEASE_KIND
from kustos.diff.repository.absences import Absences, hint_among, may_make, objects_by_cluster
from kustos.diff.repository.catalog import is_bootstrap
from kustos.diff.repository.unit import Unit
from kustos.diff.repository.variables import is_holder

_OFTEN_NO_MANIFEST = ("ExternalArtifact", "Secret")


class Unmet(NamedTuple):
    """`referrer` is a HelmRelease that `unit` renders, or the Kustomization of `unit` itself."""

    unit: Unit
    referrer: ObjectRef
    field: tuple[str | int, ...]
    cluster: str
    wanted: ObjectRef
    hint: str = ""

    @property
    def is_of_release(self) -> bool:
        return self.referrer.group_kind == RELEASE_KIND


def unmet_references(units: Sequence[Unit], base: Sequence[Unit], absences: Absences) -> Iterator[tuple[Unmet, bool]]:
    """Yields each with whether it is certain to be a mistake of the branch."""
    unmet = _unmet(units)
    from_elsewhere = {each.wanted.kind for each in _unmet(base)} if unmet else set()
    for each in unmet:
        skipped = (other.unit for other in unmet if other.wanted == each.wanted and not other.is_of_release)
        is_forgotten = each.is_of_release and absences.is_complete and each.wanted.kind not in _OFTEN_NO_MANIFEST
        is_slip = bool(each.hint or is_forgotten) and each.wanted.kind not in from_elsewhere
        certain = absences.is_as_before(skipped) and (is_slip or absences.was_there(each.cluster, each.wanted))
        # The render speaks of a skipped Kustomization, and of a chart that lacks values.
        if certain or each.hint or (each.is_of_release and not is_holder(each.wanted)):
            yield each, certain


def _unmet(units: Sequence[Unit]) -> list[Unmet]:
    known: defaultdict[str, set[ObjectRef]] = defaultdict(set)
    for cluster, ref in objects_by_cluster(units):
        if ref.group == SOURCE_GROUP or ref.group_kind == RELEASE_KIND or is_holder(ref):
            known[cluster].add(ref)
    named = []
    for unit in units:
        kind, key = unit.kustomization.source_key
        source = ObjectRef(*key, SOURCE_GROUP, kind)
        if unit.source:
            known[unit.cluster].add(source)
        elif unit.skipped:
            named.append(Unmet(unit, unit.kustomization.ref, ("spec", "sourceRef", "name"), unit.cluster, source))
        mapped = {each.ref for each in unit.releases if each.recipe}
        for obj in unit.objects:
            if obj.ref.group_kind == RELEASE_KIND and not obj.marks & Mark.IGNORE:
                named += (e for e in _named_by(unit, obj) if obj.ref not in mapped or e.wanted.group != SOURCE_GROUP)
    custom = [obj for unit in units for obj in unit.objects if "." in obj.ref.group]
    return [
        each._replace(hint=hint_among(each.wanted, known[each.cluster] - {each.referrer}))
        for each in named
        if each.wanted not in known[each.cluster]
        and not (each.wanted.kind == "GitRepository" and is_bootstrap(each.wanted.kind, each.wanted.key))
        and "${" not in str(each.wanted)
        and not (is_holder(each.wanted) and any(may_make(obj, each.wanted) for obj in custom))
    ]


def _named_by(unit: Unit, release: DesiredObject) -> Iterator[Unmet]:
    """What is malformed is left to the chart's render and to the API server."""

    def reference(field: tuple[str | int, ...], value: Any, group: str, kind: object) -> Iterator[Unmet]:
        name, namespace = _part(value, "name"), _part(value, "namespace") or release.ref.namespace
        if isinstance(name, str) and isinstance(namespace, str) and isinstance(kind, str) and namespace:
            wanted = ObjectRef(namespace, name, group, kind)
            yield Unmet(unit, release.ref, ("spec", *field, "name"), unit.target_cluster, wanted)

    spec = release.decode().get("spec")
    for field in (("chartRef",), ("chart", "spec", "sourceRef")):
        yield from reference(field, _part(spec, *field), SOURCE_GROUP, _part(spec, *field, "kind"))
    for index, each in enumerate(_items(_part(spec, "dependsOn"))):
        yield from reference(("dependsOn", index), each, *RELEASE_KIND)
    for index, each in enumerate(_items(_part(spec, "valuesFrom"))):
        if not _part(each, "optional"):
            yield from reference(("valuesFrom", index), each, "", _part(each, "kind"))


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _part(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
