"""Gives each statement about a repository its file and line, and masks it."""

from pathlib import Path

from kustos.api.masking import Masker
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.check.fields import Trail
from kustos.check.items import Item, object_in
from kustos.check.locate import Location, Locator
from kustos.check.report import Remark, Report
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.repository.catalog import Folder, Source
from kustos.diff.repository.unit import Unit


class Recorder:
    """Fills in the report on one state of a repository, whose files are in `root`."""

    def __init__(self, root: Path) -> None:
        self.report = Report()
        self._locator = Locator(root)

    def about_item(self, item: Item, verdict: Verdict) -> None:
        """Records a remark about an object. An object of a chart has no file, so its HelmRelease stands for it."""
        if item.release:
            where = self._locate(item.unit, object_in(item.unit, item.release.ref), ())
            self._add(verdict, item.unit, item.ref, where, item.masker, str(item.release.ref.key))
        else:
            self._add(verdict, item.unit, item.ref, self._locate(item.unit, item.rendered, verdict.trail), item.masker)

    def about_object(self, unit: Unit, ref: ObjectRef, verdict: Verdict) -> None:
        release = next((each for each in unit.releases if ref in each.roles), None)
        obj = object_in(unit, ref) or (object_in(unit, release.ref) if release else None)
        self._add(verdict, unit, ref, self._locate(unit, obj, verdict.trail), unit.masker)

    def about_unit(self, unit: Unit, verdict: Verdict) -> None:
        """Records a remark about a Kustomization.

        The place is the one that the text names, or else in the Kustomization's own manifest.
        """
        where = self._locator.of_message(verdict.text, _folders(unit.source))
        if not where.file:
            where = self._locate(unit.parent or unit, unit.manifest, verdict.trail)
        self._add(verdict, unit, None, where, unit.masker)

    def about_failure(self, unit: Unit, verdict: Verdict) -> None:
        """Records a render's failure.

        The trail leads into the object at fault, if the render has got as far as that.
        """
        where = self._locator.of_sites(unit.culprit, verdict.trail, None, _above(unit))
        if where.file:
            self._add(verdict, unit, None, where, unit.masker)
        else:
            self.about_unit(unit, verdict)

    def _locate(self, unit: Unit, obj: DesiredObject | None, trail: Trail) -> Location:
        above = _above(unit)
        # An object from a remote base has no file here, so the Kustomization that leads to it stands for it.
        places = (self._locator.of_field(each, trail if each is obj else (), above) for each in (obj, *above) if each)
        return next((each for each in places if each.file), Location())

    def _add(
        self, verdict: Verdict, unit: Unit, ref: ObjectRef | None, where: Location, masker: Masker, release: str = ""
    ) -> None:
        remarks = {
            Outcome.FINDING: self.report.findings,
            Outcome.UNCHECKED: self.report.unchecked,
            Outcome.EFFECT: self.report.effects,
            Outcome.WARNING: self.report.warnings,
        }[verdict.outcome]
        owner = str(unit.kustomization.key)
        remarks.append(Remark(verdict.code, masker.mask(verdict.text), ref, owner, release, *where))


def _above(unit: Unit) -> list[DesiredObject]:
    return [each.manifest for each in unit.lineage() if each.manifest]


def _folders(source: Source | None) -> list[Path]:
    """Returns the folders that the file names in a build's message may be relative to."""
    if source is None or isinstance(source, Folder):
        return [source.path] if source else []
    found = []
    for copy, origin in source.copies:
        # Such as `apps/` for a copy of `@repository/apps/base/**` to `@artifact/base/`.
        steps = [step for step in copy.source.split("/")[1:] if "*" not in step]
        found += [top.joinpath(*steps[:n]) for top in _folders(origin) for n in reversed(range(len(steps) + 1))]
    return found
