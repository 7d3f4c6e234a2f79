"""`kustos/drift: report`: between revisions, drift is told and left."""

import contextlib

from prometheus_client import Gauge

from kustos.api.extensions import DriftMode
from kustos.api.meta import Key
from kustos.api.names import DRIFTED, Reason
from kustos.apply.step import Action, Step
from kustos.controller.run import Run

_DRIFTED = Gauge("kustos_drifted_objects", "Objects that differ from their source.", ["name", "namespace"])


def only_reports(run: Run) -> bool:
    """True where this very revision, spec and render have been applied before."""
    ks, history = run.ks, run.ks.status.history
    return (
        run.extensions.drift is DriftMode.REPORT
        and not run.is_new_revision
        and ks.status.observed_generation == ks.metadata.generation
        and any(
            each.last_reconciled_status == Reason.RECONCILIATION_SUCCEEDED
            for each in history
            if each.digest == run.render_digest
        )
        and history[0].digest == run.render_digest
    )


def report_drift(run: Run, drifted: list[Step]) -> None:
    if run.extensions.drift is not DriftMode.REPORT:
        return
    lines = list(map(_describe, drifted))
    _DRIFTED.labels(run.ks.key.name, run.ks.key.namespace).set(len(lines))
    run.warn(Reason.DRIFT_DETECTED, lines)
    if lines:
        run.status.set(DRIFTED, True, Reason.DRIFT_DETECTED, run.masker.mask("\n".join(lines)))
    else:
        run.status.set(DRIFTED, False, Reason.SUCCEEDED, "No drift")


def withdraw_drift_report(run: Run) -> None:
    """As soon as the mode is off, even if the Kustomization is suspended or fails."""
    if run.extensions.drift is not DriftMode.REPORT and run.ks.status.condition(DRIFTED):
        run.status.remove(DRIFTED)
        forget_drift(run.ks.key)


def forget_drift(key: Key) -> None:
    with contextlib.suppress(KeyError):
        _DRIFTED.remove(key.name, key.namespace)


def _describe(step: Step) -> str:
    if step.action is Action.CREATED:
        return f"{step.ref} is missing"
    return f"{step.ref} has drifted" + (f", changed by {', '.join(step.overrules)}" if step.overrules else "")
