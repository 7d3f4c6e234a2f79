"""The notices of a render, and those of a diff between two renders."""

from collections.abc import Iterator
from dataclasses import replace

from kustos.api.meta import Key
from kustos.api.names import SOURCE_GROUP
from kustos.api.refs import KUSTOMIZATION_KIND
from kustos.charts.model import RELEASE_KIND
from kustos.diff.notices import Level, Notice
from kustos.diff.repository.graph import Finding, Rule, graph_findings
from kustos.diff.repository.unit import Unit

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
        for each in release.objects:
            if each.ref.group_kind in (KUSTOMIZATION_KIND, RELEASE_KIND):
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
    notices += _repointed(base, head)
    known = {_identity(each) for each in graph_findings(base)}
    failures = {unit.failure for unit in head}
    for each in graph_findings(head):
        if each.rule is Rule.BAD_ANNOTATION and each.message in failures:
            continue
        if _identity(each) not in known:
            notices.append(Notice(Level.PROBLEM if each.certain else Level.WARNING, str(each.ref), each.message))
        elif each.certain:
            notices.append(Notice(Level.WARNING, str(each.ref), f"as at {base_name}, {each.message}"))
    return sorted(notices, key=lambda each: -list(Level).index(each.level))


def _repointed(base: list[Unit], head: list[Unit]) -> Iterator[Notice]:
    """Yields a notice for each source whose address has changed.

    A folder stands for a source whatever its branch or tag, so a change of those would seem to do nothing.
    """
    before, after = _addresses(base), _addresses(head)
    used = {(unit.cluster, *unit.kustomization.source_key) for unit in head if not unit.skipped}
    for (cluster, kind, key), address in after.items():
        # A chart's OCIRepository is fetched, but no GitRepository or Bucket ever is.
        in_use = kind in ("GitRepository", "Bucket") or (cluster, kind, key) in used
        if in_use and before.get((cluster, kind, key), address) != address:
            yield Notice(Level.SKIPPED, f"{kind}/{key}", "it points elsewhere now, and what is there was not fetched")


def _addresses(units: list[Unit]) -> dict[tuple[str, str, Key], list[object]]:
    return {
        (unit.target_cluster, each.ref.kind, each.ref.key): [spec.get(name) for name in _ADDRESS]
        for unit in units
        for each in unit.objects
        if each.ref.group == SOURCE_GROUP and isinstance(spec := each.decode().get("spec"), dict)
    }


def _identity(finding: Finding) -> tuple[object, ...]:
    # A suggestion may change while the mistake stays.
    return finding.unit.target_cluster, finding.ref, finding.message.partition("; did you mean")[0]
