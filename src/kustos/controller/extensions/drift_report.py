"""`kustos/drift: report`: between revisions, a drift is reported and left."""

import contextlib

from prometheus_client import Gauge

from kustos.api.change_log import Via, change_log
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import DRIFTED, READY, Reason
from kustos.apply.change import Action, Change
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.slots import ApplyMode, DriftHandler

_DRIFTED = Gauge("kustos_drifted_objects", "Objects that differ from their source.", ["name", "namespace"])


class DriftReporter(DriftHandler):
    def before_apply(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> ApplyMode:
        """Makes the apply a mere look where this very revision, spec and render have been applied before."""
        ks, history = request.kustomization, request.kustomization.status.history
        # Unlike the history, the log also knows of an apply that has not come to an end.
        log, ready = change_log(ks), ks.status.condition(READY)
        newest = log.newest
        if newest and log.source and not (newest.digest == desired.render_digest and newest.healthy):
            return ApplyMode.APPLY
        if newest and newest.via is Via.ROLLBACK and newest.kept == desired.revision.kept:
            same_spec = ready is not None and ready.observed_generation == ks.metadata.generation
            return ApplyMode.ONLY_LOOK if same_spec else ApplyMode.APPLY
        applied_before = (
            not desired.revision.is_new
            and ks.status.observed_generation == ks.metadata.generation
            and any(
                each.last_reconciled_status == Reason.RECONCILIATION_SUCCEEDED
                for each in history
                if each.digest == desired.digest
            )
            and history[0].digest == desired.digest
        )
        return ApplyMode.ONLY_LOOK if applied_before else ApplyMode.APPLY

    def after_apply(self, request: ReconcileRequest, changes: ChangeSet, report: Reporter) -> None:
        if not changes.complete:
            return
        lines = [] if changes.applied else [_describe(each) for each in changes.entries if each.action.mutates]
        _DRIFTED.labels(request.key.name, request.key.namespace).set(len(lines))
        report.warn(Reason.DRIFT_DETECTED, lines)
        if lines:
            report.condition(DRIFTED, True, Reason.DRIFT_DETECTED, "\n".join(lines))
        else:
            report.condition(DRIFTED, False, Reason.SUCCEEDED, "No drift")

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        """Drops the metric together with the condition."""
        if old and old.status.condition(DRIFTED) and not (new and new.status.condition(DRIFTED)):
            with contextlib.suppress(KeyError):
                _DRIFTED.remove(key.name, key.namespace)


def _describe(change: Change) -> str:
    if change.action is Action.CREATED:
        return f"{change.ref} is missing"
    return f"{change.ref} has drifted" + (f", changed by {', '.join(change.overrules)}" if change.overrules else "")
