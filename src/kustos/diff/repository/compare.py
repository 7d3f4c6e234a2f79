"""What would change in the cluster, going from one state of a repository to another."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.api.scopes import Scopes
from kustos.charts.install import Role, annotation
from kustos.charts.releases import Release
from kustos.diff.changes import Change
from kustos.diff.repository.deletions import LEFT_BEHIND, Located, deletion_notes
from kustos.diff.repository.unit import Place, Unit


class _Claim(NamedTuple):
    unit: Unit
    obj: DesiredObject
    release: Release | None = None

    @property
    def masker(self) -> Masker:
        return (self.release or self.unit).masker


def for_display(obj: DesiredObject) -> Json:
    shown = obj.decode()
    if shown["metadata"].get("creationTimestamp", "") is None:
        del shown["metadata"]["creationTimestamp"]
    return shown


def compare(base: list[Unit], head: list[Unit], *, show_secrets: bool = False) -> Iterator[Change]:
    """Yields the changes between two renders of a repository.

    What an unrendered Kustomization or release holds is unknown, and so is never shown as deleted.
    """
    scopes = Scopes(each for unit in (*base, *head) for each in unit.objects)
    before, after = _Side(base, scopes), _Side(head, scopes)
    removals = deletion_notes(base, head)
    for key in before.claims.keys() | after.claims.keys():
        for old, new in _pairs(before.claims.get(key, []), after.claims.get(key, [])):
            claim = new or old
            assert claim
            if (old and new and old.obj.body == new.obj.body) or (new is None and after.may_have(claim)):
                continue
            notes = [f"in the cluster of {key[0]}" if key[0] else ""]
            if new is None:
                notes.append(_release_removal(claim, after, removals) or removals.get((key[0], claim.obj.ref), ""))
            elif old is None:
                notes.append("it may exist already: the base does not render" if before.may_have(new) else "")
            else:
                notes.append(_remark(old, new, after.claims[key]))
            masker = claim.masker | (old or claim).masker
            yield Change.of(
                claim.obj.ref,
                comparable(old.obj) if old else None,
                comparable(claim.obj) if new else None,
                None if show_secrets else masker,
                owner=str(claim.unit.kustomization.key),
                release=str(claim.release.ref.key) if claim.release else "",
                note="; ".join(filter(None, notes)),
            )


class _Side:
    def __init__(self, units: list[Unit], scopes: Scopes) -> None:
        # Helm hands no object over, so a release's objects are told apart by their release too.
        self.claims: defaultdict[tuple[str, ObjectRef, ObjectRef | None], list[_Claim]] = defaultdict(list)
        self.releases = {(each.cluster, each.ref): each for unit in units for each in unit.releases}
        self._unrendered: set[Place] = {unit.place for unit in units if unit.failure or unit.skipped}
        for unit in units:
            for obj in unit.objects:
                self.claims[unit.target_cluster, scopes.identity(obj.ref), None].append(_Claim(unit, obj))
            for release in unit.releases:
                for obj in release.objects:
                    self.claims[release.cluster, obj.ref, release.ref].append(_Claim(unit, obj, release))

    def may_have(self, claim: _Claim) -> bool:
        """Whether the other side's object belongs to something that is not rendered on this side."""
        if claim.release and (release := self.releases.get((claim.release.cluster, claim.release.ref))):
            return bool(release.failure or release.unchecked)
        return any(each.place in self._unrendered for each in claim.unit.lineage())


def _pairs(old: list[_Claim], new: list[_Claim]) -> list[tuple[_Claim | None, _Claim | None]]:
    """Pairs an object's old owners with its new ones.

    An object may have several owners. Each is compared with itself, and one that comes or goes with another.
    """
    if not (old and new):
        return [(old[0], None)] if old else [(None, each) for each in new]
    was, stays = ({each.unit.place: each for each in side} for side in (old, new))
    pairs: list[tuple[_Claim | None, _Claim | None]] = [(was.get(place, old[0]), each) for place, each in stays.items()]
    if stays.keys() < was.keys():
        pairs += [(each, new[0]) for place, each in was.items() if place not in stays]
    return pairs


def _remark(old: _Claim, new: _Claim, owners: list[_Claim]) -> str:
    if new.release and new.release.recipe:
        spec = new.release.recipe.release.spec
        if new.release.roles[new.obj.ref] is Role.CRD and spec.upgrade.crds != "CreateReplace":
            return "not applied, since spec.upgrade.crds is not CreateReplace"
        return "not applied while it is suspended" if spec.suspend else ""
    if others := [each.unit.title for each in owners if each is not new]:
        return f"also applied by {', '.join(others)}"
    if old.unit.place != new.unit.place:
        return f"moves from {old.unit.title}"
    return "not applied while it is suspended" if new.unit.kustomization.spec.suspend else ""


def _release_removal(claim: _Claim, after: _Side, removals: Mapping[Located, str]) -> str:
    release = claim.release
    if release is None or release.recipe is None:
        return ""
    if (role := release.roles[claim.obj.ref]) is not Role.MANAGED:
        return f"{LEFT_BEHIND}: helm does not delete {role.value}"
    if annotation(claim.obj.decode(), "helm.sh/resource-policy").strip().lower() == "keep":
        return f"{LEFT_BEHIND}: its helm.sh/resource-policy is keep"
    current = after.releases.get((release.cluster, release.ref), release).recipe
    if current and current.release.spec.suspend:
        return f"{LEFT_BEHIND}: the release is suspended"
    return removals.get((claim.unit.target_cluster, release.ref), "")


def comparable(obj: DesiredObject) -> Json:
    shown = for_display(obj)
    if isinstance(shown.get("sops"), dict):
        # The rest is wrapped keys and a checksum, all of which change with each edit.
        shown["sops"] = {"lastmodified": shown["sops"].get("lastmodified")}
    return shown
