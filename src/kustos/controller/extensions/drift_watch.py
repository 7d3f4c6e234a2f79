"""`kustos/drift: watch`: undoes a drift as soon as a watch shows it, against what was last applied."""

import asyncio
import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from prometheus_client import Counter

from kustos.api.backoff import backoff
from kustos.api.clock import Clock
from kustos.api.duration import format_duration
from kustos.api.errors import ReconcileError
from kustos.api.extensions import extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Json, Key
from kustos.api.names import EVENT_REVISION, Reason
from kustos.api.objects import DesiredObject, owner_of
from kustos.api.refs import ObjectRef
from kustos.apply.change import Action, Change
from kustos.apply.dry_run import dry_run
from kustos.apply.execute import execute
from kustos.apply.fingerprint import fingerprint
from kustos.apply.order import sort_key
from kustos.apply.writer import Writer
from kustos.cache.kustomizations import KustomizationCache, cluster_of
from kustos.controller.background import Background
from kustos.controller.cache.applied import AppliedCache
from kustos.controller.cache.state import ObjectState
from kustos.controller.cache.verified import Verified
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest
from kustos.controller.reporting.announcer import Announcer
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.settings import Settings
from kustos.controller.slots import ApplyMode, DriftHandler
from kustos.events import Recorder
from kustos.kube.errors import KubeError

# An object is corrected at once this many times in a row. After that, each pause is twice the last.
FREE_CORRECTIONS = 3
FIRST_PAUSE = 5.0
LONGEST_PAUSE = 600.0
CALM_AFTER = 30.0

_CORRECTIONS = Counter("kustos_drift_corrections_total", "Drifts undone as soon as a watch showed them.")


@dataclass
class _ConflictBackoff:
    corrections: int = 0
    not_before: float = float("-inf")


@dataclass
class _Watched:
    """One Kustomization, with the spec and the objects of its last apply."""

    ks: Kustomization
    state: ObjectState
    cache: AppliedCache
    masker: Masker = field(default_factory=Masker)
    desired: dict[ObjectRef, DesiredObject] = field(default_factory=dict)
    dirty: set[ObjectRef] = field(default_factory=set)
    backoffs: dict[ObjectRef, _ConflictBackoff] = field(default_factory=dict)
    alarm: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class DriftWatcher(DriftHandler):
    def __init__(
        self,
        kustomizations: KustomizationCache,
        states: Mapping[Key, ObjectState],
        clusters: Clusters,
        recorder: Recorder,
        tasks: Background,
        settings: Settings,
        clock: Clock,
    ) -> None:
        self._kustomizations = kustomizations
        self._states = states
        self._clusters = clusters
        self._recorder = recorder
        self._tasks = tasks
        self._settings = settings
        self._clock = clock
        self._watched: dict[Key, _Watched] = {}
        self._workers = asyncio.Semaphore(settings.concurrent)

    def before_apply(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> ApplyMode:
        """Registers the Kustomization now, so that a drift during the apply is corrected after it."""
        ks = request.kustomization
        watched = self._watched.get(ks.key)
        if watched is None or not _is_same_setup(watched.ks, ks):
            self._forget(ks.key)
            watched = self._watched[ks.key] = _Watched(ks, request.state, cluster.applied)
        self._watch_through(watched, cluster)
        # Already now, or the watches of the first kinds could be closed as unused during a long apply.
        refs = (*watched.desired, *(each.ref for each in desired.objects))
        watched.cache.pin(ks.key, {ref.group_kind for ref in refs})
        # Until this apply is through, some objects are still those of the render before.
        watched.masker = desired.masker if ks.is_ready or not watched.desired else desired.masker | watched.masker
        return ApplyMode.APPLY

    def after_apply(self, request: ReconcileRequest, changes: ChangeSet, report: Reporter) -> None:
        if (watched := self._watched.get(request.key)) is None:
            return
        if changes.complete:
            watched.desired = {each.ref: each.desired for each in changes.entries}
            watched.backoffs = {ref: each for ref, each in watched.backoffs.items() if ref in watched.desired}
        else:
            settled = (*(each for each in changes.entries if not each.action.mutates), *changes.applied)
            watched.desired |= {each.ref: each.desired for each in settled}
        watched.cache.pin(request.key, {ref.group_kind for ref in watched.desired})

    def changed(self, key: Key, _old: Kustomization | None, _new: Kustomization | None) -> None:
        """Stops watching once the Kustomization is edited, deleted or moved to another shard."""
        if (watched := self._watched.get(key)) and self._current(watched) is None:
            self._forget(key)

    async def follow_kubeconfigs(self) -> None:
        """Reads the kubeconfig again wherever the watches fail, since its credential may have been rotated."""
        for key, watched in list(self._watched.items()):
            config = watched.ks.spec.kube_config
            if config and config.secret_ref and watched.cache.is_cut_off(key):
                with contextlib.suppress(ReconcileError, KubeError):  # The next reconciliation reports it.
                    async with self._clusters.connect(watched.ks) as cluster:
                        if self._watched.get(key) is watched and not watched.state.writing.locked():
                            self._watch_through(watched, cluster)

    def _watch_through(self, watched: _Watched, cluster: ClusterConnection) -> None:
        cache = cluster.applied
        cache.drift_listeners.setdefault(cluster.name, functools.partial(self._may_have_drifted, cluster.name))
        if cache is not watched.cache:
            watched.cache.hand_over(watched.ks.key, watched.desired, cache)
            watched.cache = cache
            # A list that others have made already has told this Kustomization nothing.
            for ref in watched.desired:
                if cache.is_listed(ref):
                    self._look_at(watched, ref)

    def _forget(self, key: Key) -> None:
        if watched := self._watched.pop(key, None):
            watched.cache.pin(key, ())
            watched.desired.clear()
            watched.dirty.clear()
            watched.alarm.set()

    def _may_have_drifted(self, cluster: str, ref: ObjectRef) -> None:
        for ks in self._kustomizations.claimants_of(cluster, ref.id) if self._watched else ():
            if watched := self._watched.get(ks.key):
                self._look_at(watched, ref)

    def _look_at(self, watched: _Watched, ref: ObjectRef) -> None:
        watched.dirty.add(ref)
        watched.alarm.set()
        if watched.task is None or watched.task.done():
            watched.task = self._tasks.spawn(self._correct_loop(watched))

    async def _correct_loop(self, watched: _Watched) -> None:
        while watched.dirty:
            watched.alarm.clear()
            due = {ref: watched.backoffs.get(ref, _ConflictBackoff()).not_before for ref in watched.dirty}
            ready = sorted((ref for ref, moment in due.items() if moment <= self._clock.monotonic()), key=sort_key)
            if not ready:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(min(due.values()) + 0.001):
                        await watched.alarm.wait()
                continue
            # A remote cluster that does not answer must not keep the others' drifts waiting.
            worker = contextlib.nullcontext() if watched.ks.spec.kube_config else self._workers
            async with watched.state.writing, worker:
                watched.dirty.difference_update(ready)
                corrected = [change for ref in ready if (change := await self._correct(watched, ref))]
            if corrected:
                _CORRECTIONS.inc(len(corrected))
                lines, announcer = "\n".join(map(str, corrected)), self._announcer(watched)
                revision = (self._current(watched) or watched.ks).status.last_applied_revision
                announcer.log("info", f"drift corrected: {lines}")
                announcer.emit(Reason.DRIFT_CORRECTED, lines, metadata={EVENT_REVISION: revision})

    def _announcer(self, watched: _Watched) -> Announcer:
        return Announcer(watched.ks, self._recorder, watched.masker)

    def _current(self, watched: _Watched) -> Kustomization | None:
        """Returns the Kustomization, unless it has been edited since: suspended, say, or given another identity."""
        ks = self._kustomizations.get(watched.ks.key)
        return ks if ks and self._states.get(ks.key) is watched.state and _is_same_setup(ks, watched.ks) else None

    async def _correct(self, watched: _Watched, ref: ObjectRef) -> Change | None:
        ks, desired, verified = self._current(watched), watched.desired.get(ref), watched.state.verified.get(ref)
        observed = watched.cache.observed(ref)
        if ks is None or desired is None or (observed and verified and observed.fingerprint == verified.fingerprint):
            return None
        options = self._settings.apply_options(ks, watched.masker)
        try:
            async with self._clusters.connect(ks) as cluster:
                change, live, _ = await dry_run(cluster.client, desired, options)
                if live and self._has_new_owner(ks, ref, live):
                    watched.desired.pop(ref, None)
                    return None
                # A recreation deletes, and so is left to a full reconciliation.
                if (
                    change.action is Action.RECREATED
                    or change.terminating
                    or ref.id not in (inventory := ks.status.versions)
                ):
                    return None
                if change.action.mutates:
                    live = await execute(Writer(cluster.client, inventory), change, options)
        except (ReconcileError, KubeError) as error:
            self._announcer(watched).log("error", "failed to correct a drift", error=str(error))
            self._pause(watched, ref, least=FREE_CORRECTIONS)
            watched.dirty.add(ref)
            return None
        if live:
            skipped = change.action is Action.SKIPPED
            watched.state.verified.put(ref, Verified(desired.digest, fingerprint(live["metadata"]), skipped))
        if not change.action.mutates:
            return None
        if self._pause(watched, ref) == FIRST_PAUSE:
            self._name_the_other_writer(watched, change)
        return change

    def _has_new_owner(self, ks: Kustomization, ref: ObjectRef, live: Json) -> bool:
        """Whether another Kustomization has taken the object over. A label edited by hand is only a drift."""
        owner = owner_of(live["metadata"].get("labels"))
        return owner != ks.key and any(
            each.key == owner for each in self._kustomizations.claimants_of(cluster_of(ks), ref.id)
        )

    def _pause(self, watched: _Watched, ref: ObjectRef, least: int = 0) -> float:
        """Counts a correction, and returns how long the next one must wait."""
        now = self._clock.monotonic()
        state = watched.backoffs.setdefault(ref, _ConflictBackoff())
        state.corrections = max(1 if now - state.not_before > CALM_AFTER else state.corrections + 1, least)
        excess = state.corrections - FREE_CORRECTIONS
        pause = backoff(excess, FIRST_PAUSE, LONGEST_PAUSE) if excess >= 0 else 0.0
        state.not_before = now + pause
        return pause

    def _name_the_other_writer(self, watched: _Watched, change: Change) -> None:
        how = f"changed by field manager {', '.join(change.overrules)}" if change.overrules else "changed or deleted"
        message = (
            f"{change.ref} keeps being {how}; corrections now wait {format_duration(FIRST_PAUSE)}, and longer each time"
        )
        announcer = self._announcer(watched)
        announcer.log("warning", message)
        announcer.emit(Reason.DRIFT_CONTESTED, message, error=True)


def _is_same_setup(one: Kustomization, other: Kustomization) -> bool:
    same_spec = (one.metadata.uid, one.metadata.generation) == (other.metadata.uid, other.metadata.generation)
    return same_spec and extension_settings(one) == extension_settings(other)
