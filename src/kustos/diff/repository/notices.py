"""The notices of a render, and those of a diff between two renders."""

from collections.abc import Iterator
from dataclasses import replace

from kustos.api.names import SOURCE_GROUP
from kustos.api.refs import ObjectRef
from kustos.diff.notices import Level, Notice
from kustos.diff.repository.graph import Finding, Rule, graph_findings
from kustos.diff.repository.unit import Unit

REPOINTED = "it points elsewhere now, and what is there was not fetched"
_ADDRESS = ("url", "ref", "endpoint", "bucketName", "prefix")


def notices_of(units: list[Unit]) -> list[Notice]:
    """Returns the warnings, then what was skipped, then the failures."""
    notices = [notice for unit in units for notice in _own(unit) if notice.message]
    return sorted(notices, key=lambda each: -list(Level).index(each.level))


def _own(unit: Unit) -> Iterator[Notice]:
    yield from (Notice(Level.WARNING, unit.title, each) for each in unit.warnings)
    yield from (Notice(Level.SKIPPED, unit.title, each) for each in (unit.skipped, *unit.unexpanded.values()))
    yield Notice(Level.ERROR, unit.title, unit.failure)
    for release in unit.releases:
        yield from (Notice(Level.WARNING, release.title, each) for each in release.warnings)
        yield Notice(Level.SKIPPED, release.title, release.unchecked and f"unchecked: {release.unchecked}")
        yield Notice(Level.ERROR, release.title, release.failure)
        for each in release.unfollowed:
            yield Notice(Level.SKIPPED, release.title, f"{each.ref} comes from a chart, and is not followed")


def notices_between(base: list[Unit], head: list[Unit], base_name: str) -> list[Notice]:
    """Returns the notices of the branch. A failure or a finding that the base has too is not held against it."""
    before, after = notices_of(base), notices_of(head)
    old, unknown_now = set(before), {each.subject for each in after if each.level is not Level.WARNING}
    notices = [
        replace(each, level=Level.SKIPPED, message=f"it fails at {base_name} too: {each.message}")
        if each.level is Level.ERROR and each in old
        else each
        for each in after
    ]
    # A broken base is no fault of the branch, which may well be its fix.
    notices += [
        Notice(
            Level.WARNING if each.level is Level.ERROR else each.level, f"at {base_name}, {each.subject}", each.message
        )
        for each in before
        if each.level is not Level.WARNING and each.subject not in unknown_now
    ]
    notices += [Notice(Level.SKIPPED, str(ref), REPOINTED) for _, ref in repointed(base, head)]
    known = {_identity(each) for each in graph_findings(base)}
    failures = {unit.failure for unit in head}
    for each in graph_findings(head, base):
        if each.rule is Rule.BAD_ANNOTATION and each.message in failures:
            continue
        if _identity(each) not in known:
            notices.append(Notice(Level.PROBLEM if each.certain else Level.WARNING, str(each.ref), each.message))
        elif each.certain:
            notices.append(Notice(Level.WARNING, str(each.ref), f"as at {base_name}, {each.message}"))
    return sorted(notices, key=lambda each: -list(Level).index(each.level))


def repointed(base: list[Unit], head: list[Unit]) -> Iterator[tuple[Unit, ObjectRef]]:
    """Yields each source whose address the branch changes, with the unit that renders it.

    A folder stands for a source whatever its branch or tag, so a change of those would seem to do nothing.
    """
    before = {(unit.target_cluster, ref): address for unit, ref, address in _addresses(base)}
    used = {(unit.cluster, *unit.kustomization.source_key) for unit in head if not unit.skipped}
    for unit, ref, address in _addresses(head):
        # A chart's OCIRepository is fetched, but no GitRepository or Bucket ever is.
        in_use = ref.kind in ("GitRepository", "Bucket") or (unit.target_cluster, ref.kind, ref.key) in used
        if in_use and before.get((unit.target_cluster, ref), address) != address:
            yield unit, ref


def _addresses(units: list[Unit]) -> Iterator[tuple[Unit, ObjectRef, list[object]]]:
    for unit in units:
        for each in unit.objects:
            if each.ref.group == SOURCE_GROUP and isinstance(spec := each.decode().get("spec"), dict):
                yield unit, each.ref, [spec.get(name) for name in _ADDRESS]


def _identity(finding: Finding) -> tuple[object, ...]:
    # A suggestion may change while the mistake stays.
    return finding.unit.target_cluster, finding.ref, finding.message.partition("; did you mean")[0]
