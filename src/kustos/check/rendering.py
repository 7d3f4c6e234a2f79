"""What the render and the graph show with no server."""

import re
from collections.abc import Sequence

from kustos.api.errors import InvalidExpression
from kustos.api.refs import ObjectRef
from kustos.charts.model import RELEASE_KIND
from kustos.check.fields import UNDECLARED, Trail, trail_of
from kustos.check.remarks import Recorder
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.repository.graph import Rule, graph_findings
from kustos.diff.repository.unit import Unit
from kustos.health.rules import HealthRules

_NOT_RENDERED = "it does not render, so none of its objects is checked"
# What Python, curl and ssh say of a remote base whose host does not answer. The cluster may well reach it.
_NO_ANSWER = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Could not resolve (host|proxy)|Failed to connect"
    r"|Connection (refused|reset|timed out)|Network is unreachable|No route to host|: timed out|timed out after"
)
_DROPPED_FIELD = re.compile(r"unknown field (.+) was dropped")
_REMOTE_URL = re.compile(r"://|git fetch")
_DROPPED_METADATA = re.compile(r"all its own (\w+) were dropped")
_KUSTOMIZATION_FILE = re.compile(r"\S+:\d+: .*unknown field")
_SPEC_FIELD = re.compile(r"\b(spec(?:\.\w+|\[\d+\])+)")
_OBJECT_FIELD = re.compile(r"(?:validation error:|, in) ([^\s:]+)(?::|$)")


def record_graph(
    recorder: Recorder, units: Sequence[Unit], base: Sequence[Unit], *, own_crd: bool
) -> set[tuple[ObjectRef, Trail]]:
    """Returns the fields that it has found fault with, so that the server's word on them is not a second finding.

    Without `own_crd`, the CRD of Kustomization comes from `--crds`, and only the server knows its fields.
    """
    faulty = set()
    for each in graph_findings(units, base):
        if not own_crd and each.rule in (Rule.OLD_VERSION, Rule.UNKNOWN_FIELD):
            continue
        outcome = Outcome.FINDING if each.certain else Outcome.WARNING
        if each.certain or each.rule is not Rule.NO_NAMESPACE:  # The rehearsal lists that one as unchecked.
            recorder.about_object(each.unit, each.ref, Verdict(outcome, each.rule.value, each.message, each.field))
        if each.certain and each.field:
            faulty.add((each.ref, each.field))
    return faulty


def record_renders(recorder: Recorder, units: Sequence[Unit]) -> None:
    """Records failures, warnings and whatever was not rendered. It comes last, and repeats no finding."""
    faulty, said = ({getattr(each, part) for each in recorder.report.findings} for part in ("ref", "message"))
    for unit in units:
        if unit.skipped:
            recorder.about_unit(unit, Verdict(Outcome.UNCHECKED, "skipped", unit.skipped, ("spec", "sourceRef")))
        is_malformed = unit.kustomization.ref in faulty and "not a valid Kustomization" in unit.failure
        if _NO_ANSWER.search(unit.failure) and _REMOTE_URL.search(unit.failure):
            recorder.about_unit(unit, Verdict(Outcome.UNCHECKED, "unreachable", unit.failure))
        elif unit.failure:
            if unit.failure not in said and not is_malformed:
                _record_failure(recorder, unit)
            recorder.about_unit(unit, Verdict(Outcome.UNCHECKED, "not-rendered", _NOT_RENDERED, ("spec", "path")))
        for ref, reason in unit.unexpanded.items():
            recorder.about_object(unit, ref, Verdict(Outcome.UNCHECKED, "not-expanded", reason))
        for warning in unit.warnings:
            _record_warning(recorder, unit, warning)
        _record_releases(recorder, unit)
        try:
            HealthRules(unit.kustomization.spec.health_check_exprs)
        except InvalidExpression as error:
            recorder.about_unit(unit, Verdict(Outcome.FINDING, "expression", str(error), ("spec", "healthCheckExprs")))
    plain = [(unit, each) for unit in units for each in unit.objects if each.ref.group_kind == RELEASE_KIND]
    if plain and not any(unit.releases for unit in units):
        text = f"the charts of HelmReleases ({len(plain)} in all) are checked only with --helm-releases"
        recorder.about_object(plain[0][0], plain[0][1].ref, Verdict(Outcome.WARNING, "not-expanded", text))


def _record_failure(recorder: Recorder, unit: Unit) -> None:
    if "kustomization path" in unit.failure:
        path = "spec.path"
    else:
        match = (_OBJECT_FIELD if unit.culprit else _SPEC_FIELD).search(unit.failure)
        path = match[1] if match else ""
    trail = tuple(int(step) if step.isdecimal() else step for step in re.findall(r"[^.\[\]]+", path))
    recorder.about_failure(unit, Verdict(Outcome.FINDING, "render", unit.failure, trail))


def _record_releases(recorder: Recorder, unit: Unit) -> None:
    for release in unit.releases:
        reason = "it does not render" if release.failure else release.unchecked
        for outcome, code, text in (
            (Outcome.FINDING, "chart", release.failure),
            (Outcome.UNCHECKED, "not-expanded", reason and f"its chart is not checked: {reason}"),
            *((Outcome.UNCHECKED, "not-expanded", f"its {each.ref} is not followed") for each in release.unfollowed),
            *((Outcome.WARNING, "chart", warning) for warning in release.warnings),
        ):
            if text:
                recorder.about_object(unit, release.ref, Verdict(outcome, code, text))


def _record_warning(recorder: Recorder, unit: Unit, warning: str) -> None:
    """Records a render's warning, as a finding if it is about a dropped field.

    The controller applies what is left of a misspelt object, but no author means that.
    """
    subject, _, text = warning.partition(": ")
    obj = next((each for each in unit.objects if str(each.ref) == subject), None)
    if obj and (match := _DROPPED_FIELD.match(text)):
        verdict = Verdict(Outcome.FINDING, "unknown-field", f"{match[1]}: {UNDECLARED}")
        recorder.about_object(unit, obj.ref, verdict._replace(trail=trail_of(match[1], obj.decode())))
    elif obj and (match := _DROPPED_METADATA.match(text)):
        recorder.about_object(unit, obj.ref, Verdict(Outcome.FINDING, "invalid", text, ("metadata", match[1])))
    elif _KUSTOMIZATION_FILE.match(warning):
        recorder.about_unit(unit, Verdict(Outcome.FINDING, "unknown-field", warning))
    else:
        recorder.about_unit(unit, Verdict(Outcome.WARNING, "render", warning))
