"""Tells whether what a render lacks will be missing in the cluster too."""

import difflib
from collections.abc import Iterable, Iterator, Sequence

from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.diff.repository.unit import Unit


def hint_for(wrong: str, known: Iterable[str]) -> str:
    """Returns the end of a message that suggests the name which was meant, if one is close."""
    return "".join(f"; did you mean {each}?" for each in difflib.get_close_matches(wrong, list(known), 1, 0.85))


def hint_among(wanted: ObjectRef, known: Iterable[ObjectRef]) -> str:
    """Suggests a namesake in another namespace, or else an object of that kind with a similar name."""
    others = sorted(each for each in known if each.group_kind == wanted.group_kind)
    if namesake := next((each for each in others if each.name == wanted.name), None):
        return f"; did you mean {namesake.key}?"
    # A long namespace would make any two short names look alike.
    nearby = [each.name for each in others if each.namespace == wanted.namespace]
    return hint_for(wanted.name, nearby).replace("mean ", f"mean {wanted.namespace}/")


def may_make(obj: DesiredObject, holder: ObjectRef) -> bool:
    """Whether an object is the holder, or one such as an ExternalSecret from which an operator makes it."""
    if obj.ref == holder:
        return True
    if "." not in obj.ref.group or obj.ref.group.endswith((".k8s.io", ".toolkit.fluxcd.io")):
        return False
    return obj.ref.namespace in ("", holder.namespace) and f'"{holder.name}"'.encode() in obj.body


def objects_by_cluster(units: Sequence[Unit]) -> Iterator[tuple[str, ObjectRef]]:
    for unit in units:
        yield from ((unit.target_cluster, each.ref) for each in unit.objects)
        yield from ((release.cluster, each.ref) for release in unit.releases for each in release.objects)


class Absences:
    """A part that is not rendered may hold anything. But one that is as it was in the base has gained nothing."""

    def __init__(self, units: Sequence[Unit], base: Sequence[Unit] = ()) -> None:
        self.is_complete = not any(gap for unit in units for gap in _gaps(unit))
        self._has_base = bool(base)
        self._in_base = set(objects_by_cluster(base))
        old = {gap for unit in base for gap in _gaps(unit)}
        self._newly_unknown = [unit for unit in units if not old.issuperset(_gaps(unit))]

    def is_as_before(self, but_for: Iterable[Unit] = ()) -> bool:
        """Whether there is a base, and the branch leaves nothing unrendered that was not so there."""
        return self._has_base and set(but_for).issuperset(self._newly_unknown)

    def was_there(self, cluster: str, ref: ObjectRef) -> bool:
        return (cluster, ref) in self._in_base

    def is_mistake(self, cluster: str, ref: ObjectRef, hint: str = "") -> bool:
        """Whether the branch has removed an object that is still needed, or has misspelt its name."""
        return self.is_as_before() and (bool(hint) or self.was_there(cluster, ref))


def _gaps(unit: Unit) -> Iterator[object]:
    """Yields a value for each part that is not rendered, which changes if that part does."""
    if unit.failure or unit.skipped:
        yield unit.place, unit.kustomization.source_key, unit.kustomization.spec.path
    yield from (each.body for each in unit.objects if each.ref in unit.unexpanded)
    yield from (each.body for release in unit.releases for each in release.unfollowed)
