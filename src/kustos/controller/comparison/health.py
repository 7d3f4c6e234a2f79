"""Says where kustos's verdict on health, or on a `readyExpr`, is not upstream's."""

import re
from collections.abc import Iterator

from kustos.api.kustomization import CustomHealthCheck, Kustomization
from kustos.api.meta import split_api_version
from kustos.api.names import READY
from kustos.api.refs import ObjectRef
from kustos.controller.comparison import rows, upstream
from kustos.controller.comparison.findings import Category, Effect, Finding
from kustos.controller.comparison.forecast import Forecast, Unhealthy
from kustos.health import State

_FORMATS_TEXT = re.compile(r"\.format\s*\(|\bstring\s*\(")


def health_findings(ks: Kustomization, forecast: Forecast, tenant: str) -> Iterator[Finding]:
    """Yields what would keep a Kustomization that upstream has found Ready from staying so."""
    for source, problem in forecast.unmet:
        # A plain one is false because the dependency has moved on, which upstream is going to see too.
        if row := _cel_row(problem, source):
            message = problem or f"the readyExpr '{source}' is false"
            yield Finding(Category.DIFFERENCE, message, Effect.FAIL, row=row, provisional=not problem)
    for ref, unhealthy in forecast.unhealthy.items():
        status, rule = unhealthy.status, _rule_for(ks, ref)
        message = f"the health check would find it '{status.state}'" + (f": {status.message}" * bool(status.message))
        row = _cel_row(status.message, f"{rule.current} {rule.in_progress} {rule.failed}") if rule else ""
        if rule and ref.group_kind == ("batch", "Job") and not tenant:
            row = row or "job-health-expression"
        if status.state is State.UNKNOWN and not unhealthy.resource_version:
            yield Finding(Category.UNCHECKED, f"its health is not known: {status.message}", ref=ref)
        elif status.state is State.NOT_FOUND or (not row and _may_have_changed(ks, unhealthy)):
            yield Finding(Category.DRIFT, f"{message}; that has come about since upstream looked", Effect.FAIL, ref)
        else:
            # Upstream looks at health only when it reconciles, so its next look may find the same.
            yield Finding(Category.DIFFERENCE, message, Effect.FAIL, ref, row=row, provisional=True)


def _may_have_changed(ks: Kustomization, unhealthy: Unhealthy) -> bool:
    """Whether the object may have been written after upstream's verdict.

    Versions cannot tell for another cluster's object, nor once upstream's next reconciliation has written status.
    """
    if ks.spec.kube_config or not ks.status.is_true(READY):
        return True
    return upstream.is_written_after({"resourceVersion": unhealthy.resource_version}, ks)


def _rule_for(ks: Kustomization, ref: ObjectRef) -> CustomHealthCheck | None:
    of_group = [each for each in ks.spec.health_check_exprs if split_api_version(each.api_version)[0] == ref.group]
    return next((each for kind in (ref.kind, "") for each in of_group if each.kind == kind), None)


def _cel_row(problem: str, source: str) -> str:
    if row := rows.row_of(problem):
        return row.id
    return "cel-format" if _FORMATS_TEXT.search(source) else ""
