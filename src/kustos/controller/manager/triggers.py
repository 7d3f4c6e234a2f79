"""Turns what the watches report into reconciliations. Status may set one's priority, but never suppresses it."""

from collections.abc import Callable, Mapping

from kustos.api.clock import Clock
from kustos.api.extensions import APPROVE_PRUNE, IGNORE_WINDOW, extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import FINALIZER, KIND, READY, REQUESTED_AT, Reason
from kustos.api.sources import Source
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.sources import revision_of, source_name
from kustos.controller.cache.state import Deadlines, ObjectState
from kustos.controller.reporting.announcer import Announcer
from kustos.controller.settings import Settings
from kustos.events import Recorder
from kustos.kustomize.selectors import LabelSelector
from kustos.scheduler import Priority, Scheduler


class Triggers:
    def __init__(
        self,
        kustomizations: KustomizationCache,
        scheduler: Scheduler,
        recorder: Recorder,
        settings: Settings,
        clock: Clock,
    ) -> None:
        # Told the key and UID of each Kustomization that is deleted or leaves this shard, and the UID of each source.
        self.on_kustomization_gone: list[Callable[[Key, str], None]] = []
        self.on_source_gone: list[Callable[[str], None]] = []
        self._states: dict[Key, ObjectState] = {}
        self._kustomizations = kustomizations
        self._scheduler = scheduler
        self._recorder = recorder
        self._settings = settings
        self._clock = clock
        self._in_shard = LabelSelector(settings.watch_selector).matches

    @property
    def states(self) -> Mapping[Key, ObjectState]:
        """The state of each Kustomization of this shard."""
        return self._states

    def kustomization_changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        if new and (old is None or old.source_key != new.source_key):
            self._source_gained_user(new)
        if new and not self._in_shard(new.metadata.labels or {}):
            new = None
        state = self._states.get(key)
        if state and (new is None or new.metadata.uid != state.uid):
            self._forget(key, state)
            state = None
        if new is None:
            return
        if state is None or old is None:
            self._states[key] = ObjectState(new.metadata.uid, Deadlines(self._clock))
            known = new.status.observed_generation == new.metadata.generation
            priority = Priority.INTERVAL if known else Priority.CHANGE
            self._scheduler.trigger(
                key, Priority.REQUEST if new.has_pending_request and known else priority, "first seen"
            )
        elif (priority_of_edit := _priority_of_edit(old, new)) is not None:
            self._edited(old, new, priority_of_edit)

    def source_changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        revision = revision_of(new)
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            for listener in self.on_source_gone:
                listener(old.metadata.uid)
        if revision is None or revision == revision_of(old):
            return
        # The first goes ahead to fetch the artifact, which shows which of the others are in a hurry.
        priority = Priority.CHANGE
        for ks in self._kustomizations.users_of(kind, key):
            state = self._states.get(ks.key)
            if state is None or state.progress.source == revision or _ignores_inputs(ks):
                continue
            if old is None and ks.is_ready and ks.status.last_applied_revision == revision[1]:
                self._trigger(ks, Priority.INTERVAL, source_name(kind, key))
            else:
                self._trigger(ks, priority, source_name(kind, key))
                priority = Priority.REVISION

    def config_changed(self, kind: str, key: Key, _body: bytes | None) -> None:
        for ks in self._kustomizations.users_of(kind, key):
            if ks.key in self._states and not _ignores_inputs(ks):
                self._trigger(ks, Priority.CHANGE, f"{kind}/{key}")

    def _source_gained_user(self, new: Kustomization) -> None:
        """Has a failing Kustomization that was its source's only user note its files, which now matter to a sibling."""
        others = self._kustomizations.other_users_of_source(new, at_most=2)
        if len(others) == 1 and others[0].key in self._states and not others[0].spec.suspend:
            ready = others[0].status.condition(READY)
            if ready and ready.status == "False":
                self._scheduler.trigger(others[0].key, Priority.REVISION, "new sibling")

    def _edited(self, old: Kustomization, new: Kustomization, priority: Priority) -> None:
        if new.spec.suspend != old.spec.suspend:
            reason, verb = (Reason.SUSPENDED, "suspended") if new.spec.suspend else (Reason.RESUMED, "resumed")
            Announcer(new, self._recorder).emit(reason, f"Reconciliation is {verb}")
        # A deletion never waits for a health check. A suspension does, so that the check's verdict is not lost.
        interrupt = new.is_deleting or extension_settings(old) != extension_settings(new)
        interrupt |= self._settings.cancel_health_checks and not new.spec.suspend
        self._scheduler.trigger(new.key, priority, f"{KIND}/{new.key}", interrupt=interrupt)

    def _trigger(self, ks: Kustomization, priority: Priority, cause: str) -> None:
        self._scheduler.trigger(ks.key, priority, cause, interrupt=self._settings.cancel_health_checks)

    def _forget(self, key: Key, state: ObjectState) -> None:
        del self._states[key]
        self._scheduler.remove(key)
        for listener in self.on_kustomization_gone:
            listener(key, state.uid)


def _ignores_inputs(ks: Kustomization) -> bool:
    return ks.spec.suspend and not extension_settings(ks)


def _priority_of_edit(old: Kustomization, new: Kustomization) -> Priority | None:
    before, after = old.metadata, new.metadata
    if before.annotations != after.annotations:
        requests = (APPROVE_PRUNE, IGNORE_WINDOW, REQUESTED_AT)
        if any(after.annotation(each) not in (None, "", before.annotation(each)) for each in requests):
            return Priority.REQUEST
        if extension_settings(old) != extension_settings(new):
            return Priority.CHANGE
    if before.generation != after.generation or before.deletion_timestamp != after.deletion_timestamp:
        return Priority.CHANGE
    lost_finalizer = FINALIZER in before.finalizers and FINALIZER not in after.finalizers
    return Priority.CHANGE if lost_finalizer and not after.deletion_timestamp else None
