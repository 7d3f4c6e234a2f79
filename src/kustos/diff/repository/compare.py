"""What would change in the cluster, going from one state of a repository to another."""

from collections.abc import Iterator

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.diff.changes import Change
from kustos.diff.repository.deletions import deletion_notes
from kustos.diff.repository.walk import Place, Unit

_Objects = dict[tuple[str, ObjectRef], tuple[Unit, DesiredObject]]


def for_display(obj: DesiredObject) -> Json:
    shown = obj.decode()
    if shown["metadata"].get("creationTimestamp", "") is None:
        del shown["metadata"]["creationTimestamp"]
    return shown


def compare(base: list[Unit], head: list[Unit], *, show_secrets: bool = False) -> Iterator[Change]:
    """What an unrendered Kustomization holds is unknown, and so is never shown as deleted."""
    before, after = _objects(base), _objects(head)
    removals = deletion_notes(base, head)
    unknown_before, unknown_after = _unrendered(base), _unrendered(head)
    for key in before.keys() | after.keys():
        old_unit, old = before.get(key, (None, None))
        new_unit, new = after.get(key, (None, None))
        unit = new_unit or old_unit
        assert unit
        if (old and new and old.body == new.body) or (new is None and _under(unit, unknown_after)):
            continue
        notes = [f"in the cluster of {key[0]}"] if key[0] else []
        if new is None and key in removals:
            notes.append(removals[key])
        if old is None and _under(unit, unknown_before):
            notes.append("it may exist already: the base does not render")
        masker = unit.masker | (old_unit.masker if old_unit else Masker())
        yield Change.of(
            key[1],
            _comparable(old) if old else None,
            _comparable(new) if new else None,
            None if show_secrets else masker,
            owner=str(unit.kustomization.key),
            note="; ".join(notes),
        )


def _objects(units: list[Unit]) -> _Objects:
    return {(unit.target_cluster, each.ref): (unit, each) for unit in units for each in unit.objects}


def _unrendered(units: list[Unit]) -> set[Place]:
    return {unit.place for unit in units if unit.failure or unit.skipped}


def _under(unit: Unit, places: set[Place]) -> bool:
    return any(each.place in places for each in unit.lineage())


def _comparable(obj: DesiredObject) -> Json:
    shown = for_display(obj)
    if isinstance(shown.get("sops"), dict):
        # The rest is wrapped keys and a checksum, all of which change with each edit.
        shown["sops"] = {"lastmodified": shown["sops"].get("lastmodified")}
    return shown
