"""Turns what the watches report into runs. Status may set a run's priority, but never suppresses it."""

from collections.abc import Callable, Mapping

from kustos.api.extensions import APPROVE_PRUNE, extension_settings
from kustos.api.held_prune import settled_size
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import FINALIZER, KIND, Reason
from kustos.api.sources import Source
from kustos.controller import metrics
from kustos.controller.drift_report import forget_drift
from kustos.controller.memo import Memo
from kustos.controller.services import Services
from kustos.controller.sources import revision_of, source_name
from kustos.scheduler import Priority


class Triggers:
    def __init__(self, services: Services, in_shard: Callable[[Mapping[str, str]], bool]) -> None:
        self._services = services
        self._in_shard = in_shard

    def kustomization_changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        services = self._services
        if new and not self._in_shard(new.metadata.labels or {}):
            new = None
        memo = services.memos.get(key)
        if memo and (new is None or new.metadata.uid != memo.uid):
            self._forget(key, memo)
            memo = None
        if new is None:
            return
        if memo is None or old is None:
            services.memos[key] = Memo(new.metadata.uid, settled_size=settled_size(new))
            requested = new.requested_at and new.requested_at != new.status.last_handled_reconcile_at
            known = new.status.observed_generation == new.metadata.generation
            priority = Priority.INTERVAL if known else Priority.CHANGE
            services.scheduler.trigger(key, Priority.REQUEST if requested and known else priority)
        elif (priority_of_edit := _priority_of_edit(old, new)) is not None:
            self._edited(old, new, priority_of_edit)

    def source_changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        services, revision = self._services, revision_of(new)
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            services.downloads.forget_source(old.metadata.uid)
        if revision is None or revision == revision_of(old):
            return
        # The first goes ahead to fetch the artifact, which shows which of the others are in a hurry.
        priority = Priority.CHANGE
        for ks in services.catalog.users_of(kind, key):
            memo = services.memos.get(ks.key)
            if memo is None or memo.revision == revision or _ignores_inputs(ks):
                continue
            if old is None and ks.is_ready and ks.status.last_applied_revision == revision[1]:
                self._trigger(ks, Priority.INTERVAL, source_name(kind, key))
            else:
                self._trigger(ks, priority, source_name(kind, key))
                priority = Priority.REVISION

    def config_changed(self, kind: str, key: Key, _body: bytes | None) -> None:
        for ks in self._services.catalog.users_of(kind, key):
            if ks.key in self._services.memos and not _ignores_inputs(ks):
                self._trigger(ks, Priority.CHANGE, f"{kind}/{key}")

    def _edited(self, old: Kustomization, new: Kustomization, priority: Priority) -> None:
        services = self._services
        if new.spec.suspend != old.spec.suspend:
            reason, verb = (Reason.SUSPENDED, "suspended") if new.spec.suspend else (Reason.RESUMED, "resumed")
            services.recorder.emit(new, severity="info", reason=reason, message=f"Reconciliation is {verb}")
        # A deletion never waits for a health check. A suspension does, so that the check's verdict is not lost.
        interrupt = bool(new.metadata.deletion_timestamp) or extension_settings(old) != extension_settings(new)
        interrupt |= services.settings.cancel_health_checks and not new.spec.suspend
        services.scheduler.trigger(new.key, priority, f"{KIND}/{new.key}", interrupt=interrupt)

    def _trigger(self, ks: Kustomization, priority: Priority, cause: str) -> None:
        self._services.scheduler.trigger(
            ks.key, priority, cause, interrupt=self._services.settings.cancel_health_checks
        )

    def _forget(self, key: Key, memo: Memo) -> None:
        services = self._services
        del services.memos[key]
        services.scheduler.remove(key)
        services.wakeups.cancel(key)
        services.guards.forget(key)
        services.downloads.forget(key)
        services.renderer.forget(memo.uid)
        metrics.forget(key.name, key.namespace)
        forget_drift(key)


def _ignores_inputs(ks: Kustomization) -> bool:
    return ks.spec.suspend and not extension_settings(ks)


def _priority_of_edit(old: Kustomization, new: Kustomization) -> Priority | None:
    before, after = old.metadata, new.metadata
    if before.annotations != after.annotations:
        approval = after.annotation(APPROVE_PRUNE)
        if (approval and approval != before.annotation(APPROVE_PRUNE)) or (
            new.requested_at and new.requested_at != old.requested_at
        ):
            return Priority.REQUEST
        if extension_settings(old) != extension_settings(new):
            return Priority.CHANGE
    if before.generation != after.generation or before.deletion_timestamp != after.deletion_timestamp:
        return Priority.CHANGE
    lost_finalizer = FINALIZER in before.finalizers and FINALIZER not in after.finalizers
    return Priority.CHANGE if lost_finalizer and not after.deletion_timestamp else None
