"""What a check has to say."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kustos.api.refs import ObjectRef

_LINE_NUMBER = re.compile(r"(?:(?<=\.yaml)|(?<=\.yml)|(?<=\.json)):\d+")


@dataclass(frozen=True, slots=True)
class Remark:
    """One statement about an object or a Kustomization, with secrets masked."""

    # A short name for the kind of statement, such as `invalid` or `no-crd`.
    code: str
    message: str
    ref: ObjectRef | None = None
    kustomization: str = ""
    # The HelmRelease whose chart has the object.
    release: str = ""
    file: str = ""
    line: int = 0
    # The entry paths in whose clusters it holds.
    entries: tuple[str, ...] = ()

    @property
    def is_about_object(self) -> bool:
        """False for a Kustomization that was skipped, a chart that was not rendered, and the like."""
        return self.ref is not None and self.code != "not-expanded"

    @property
    def fault(self) -> tuple[object, ...]:
        """What stays the same when the fault is only moved, or has lines added above it."""
        # This one is said of whichever object comes first in the namespace.
        subject = None if self.code == "missing-namespace" else self.ref or self.kustomization
        return self.code, subject, _LINE_NUMBER.sub("", self.message.partition("; did you mean")[0])


@dataclass(slots=True)
class Report:
    # The number of objects on which the server gave its verdict.
    checked: int = 0
    findings: list[Remark] = field(default_factory=list)
    unchecked: list[Remark] = field(default_factory=list)
    # Findings that the base has too.
    preexisting: list[Remark] = field(default_factory=list)
    # What a merge would prune, recreate, keep or hold. None of it is a fault.
    effects: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    entries: tuple[str, ...] = ()

    def against(self, base: "Report") -> "Report":
        """Returns this report with the findings that the base has too set apart."""
        # A fault is only a warning where some of the base does not render.
        old = {each.fault for each in (*base.findings, *base.warnings)}
        return replace(
            self,
            findings=[each for each in self.findings if each.fault not in old],
            preexisting=[each for each in self.findings if each.fault in old],
        )


def combine(reports: dict[str, Report]) -> Report:
    """Returns one report for several entry paths, in which a fault in a shared file stands once."""

    def merged(part: str) -> list[Remark]:
        entries: dict[Remark, dict[str, None]] = {}
        for entry, report in reports.items():
            for remark in getattr(report, part):
                entries.setdefault(remark, {})[entry] = None
        return _in_order(replace(remark, entries=tuple(names)) for remark, names in entries.items())

    # Like those that were checked, these are counted once for each cluster.
    unchecked = (replace(each, entries=(entry,)) for entry, report in reports.items() for each in report.unchecked)
    return Report(
        sum(report.checked for report in reports.values()),
        merged("findings"),
        _in_order(unchecked),
        merged("preexisting"),
        merged("effects"),
        merged("warnings"),
        tuple(reports),
    )


def _in_order(remarks: Iterable[Remark]) -> list[Remark]:
    return sorted(remarks, key=lambda each: (each.file, each.line, str(each.ref), each.message, each.entries))
