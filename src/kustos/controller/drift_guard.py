"""`kustos/drift: watch`: undoes a drift as soon as the watch shows it, against what was last applied."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import dataclass, field

import structlog
from prometheus_client import Counter

from kustos.api.duration import format_duration
from kustos.api.errors import ReconcileError
from kustos.api.extensions import extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.names import EVENT_REVISION, Reason
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.apply.commit import commit
from kustos.apply.fingerprint import fingerprint
from kustos.apply.order import sort_key
from kustos.apply.step import Action, Step
from kustos.apply.validate import inspect
from kustos.controller.catalog import LOCAL, Catalog
from kustos.controller.live import LiveIndex, Spawn
from kustos.controller.memo import Memo, Verified
from kustos.controller.settings import Settings
from kustos.controller.targets import Targets
from kustos.events import Recorder
from kustos.kube.errors import KubeError

# An object is corrected at once this many times in a row; after that, each pause is twice the last.
FREE_CORRECTIONS = 3
FIRST_PAUSE = 5.0
LONGEST_PAUSE = 600.0
CALM_AFTER = 30.0

_CORRECTIONS = Counter("kustos_drift_corrections_total", "Drifts undone as soon as a watch showed them.")
_log = structlog.get_logger()


@dataclass
class _Contest:
    corrections: int = 0
    not_before: float = float("-inf")


@dataclass
class Guard:
    ks: Kustomization
    memo: Memo
    masker: Masker = field(default_factory=Masker)
    # Held by whoever is applying or pruning: a run, or a correction.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    desired: dict[ObjectRef, DesiredObject] = field(default_factory=dict)
    suspects: set[ObjectRef] = field(default_factory=set)
    contests: dict[ObjectRef, _Contest] = field(default_factory=dict)
    alarm: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None

    def keep(self, step: Step) -> None:
        self.desired[step.ref] = step.desired

    def retain(self, wanted: Collection[ObjectRef]) -> None:
        self.desired = {ref: each for ref, each in self.desired.items() if ref in wanted}
        self.contests = {ref: each for ref, each in self.contests.items() if ref in wanted}


class DriftGuards:
    def __init__(
        self, settings: Settings, catalog: Catalog, live: LiveIndex, targets: Targets, recorder: Recorder, spawn: Spawn
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._live = live
        self._targets = targets
        self._recorder = recorder
        self._spawn = spawn
        self._guards: dict[Key, Guard] = {}
        self._slots = asyncio.Semaphore(settings.concurrent)
        live.on_drift = self._suspect

    def get(self, key: Key) -> Guard | None:
        return self._guards.get(key)

    def post(self, ks: Kustomization, memo: Memo, masker: Masker) -> Guard:
        """Called by a run that is about to apply."""
        guard = self._guards.setdefault(ks.key, Guard(ks, memo))
        # Until this run is through, some objects are still those of the render before.
        guard.ks, guard.masker = ks, masker if ks.is_ready or not guard.desired else masker | guard.masker
        return guard

    async def dismiss(self, key: Key) -> None:
        """Returns once no correction is under way."""
        if guard := self._guards.get(key):
            async with guard.lock:
                self.forget(key)

    def forget(self, key: Key) -> None:
        if (guard := self._guards.pop(key, None)) and guard.task:
            guard.task.cancel()

    def _suspect(self, ref: ObjectRef) -> None:
        for key in self._catalog.claimants_of(LOCAL, ref.id) if self._guards else ():
            if guard := self._guards.get(key):
                guard.suspects.add(ref)
                guard.alarm.set()
                if guard.task is None or guard.task.done():
                    guard.task = self._spawn(self._patrol(guard))

    async def _patrol(self, guard: Guard) -> None:
        loop = asyncio.get_running_loop()
        while guard.suspects:
            guard.alarm.clear()
            due = {ref: guard.contests.get(ref, _Contest()).not_before for ref in guard.suspects}
            ready = sorted((ref for ref, moment in due.items() if moment <= loop.time()), key=sort_key)
            if not ready:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(min(due.values()) + 0.001):
                        await guard.alarm.wait()
                continue
            async with guard.lock, self._slots:
                guard.suspects.difference_update(ready)
                corrected = [step for ref in ready if (step := await self._correct(guard, ref))]
            if corrected:
                _CORRECTIONS.inc(len(corrected))
                message = guard.masker.mask("\n".join(map(str, corrected)))
                _log.info(f"drift corrected: {message}", name=guard.ks.key.name, namespace=guard.ks.key.namespace)
                metadata = {EVENT_REVISION: (self._current(guard) or guard.ks).status.last_applied_revision}
                self._recorder.emit(
                    guard.ks, severity="info", reason=Reason.DRIFT_CORRECTED, message=message, metadata=metadata
                )

    def _current(self, guard: Guard) -> Kustomization | None:
        """None if it has been edited since the guard was posted: suspended, say, or given another identity."""
        ks = self._catalog.get(guard.ks.key)
        same = ks and (ks.metadata.uid, ks.metadata.generation) == (guard.memo.uid, guard.ks.metadata.generation)
        return ks if ks and same and extension_settings(ks) == extension_settings(guard.ks) else None

    async def _correct(self, guard: Guard, ref: ObjectRef) -> Step | None:
        ks, desired, verified = self._current(guard), guard.desired.get(ref), guard.memo.verified.get(ref)
        seen = self._live.seen(ref)
        if ks is None or desired is None or (seen and verified and seen.fingerprint == verified.fingerprint):
            return None
        options, step = self._settings.apply_options(ks), None
        try:
            async with self._targets.open(ks) as target:
                step, live, _ = await inspect(target.client, desired, options)
                # A recreation deletes, which is left to a full run.
                if step.action is Action.RECREATED:
                    return None
                if step.action.mutates:
                    live = await commit(target.client, step, options)
        except (ReconcileError, KubeError) as error:
            cause = guard.masker.mask(str(error))
            _log.error("failed to correct a drift", error=cause, name=ks.key.name, namespace=ks.key.namespace)
            self._pause(guard, ref, least=FREE_CORRECTIONS)
            guard.suspects.add(ref)
            return None
        if live:
            skipped = step.action is Action.SKIPPED
            guard.memo.verified[ref] = Verified(desired.digest, fingerprint(live["metadata"]), skipped)
        if not step.action.mutates:
            return None
        if self._pause(guard, ref) == FIRST_PAUSE:
            self._name_the_rival(guard, step)
        return step

    def _pause(self, guard: Guard, ref: ObjectRef, least: int = 0) -> float:
        now = asyncio.get_running_loop().time()
        contest = guard.contests.setdefault(ref, _Contest())
        contest.corrections = max(1 if now - contest.not_before > CALM_AFTER else contest.corrections + 1, least)
        excess = min(contest.corrections - FREE_CORRECTIONS, 20)
        pause = min(FIRST_PAUSE * 2.0**excess, LONGEST_PAUSE) if excess >= 0 else 0.0
        contest.not_before = now + pause
        return pause

    def _name_the_rival(self, guard: Guard, step: Step) -> None:
        rival = f"changed by field manager {', '.join(step.overrules)}" if step.overrules else "changed or deleted"
        message = guard.masker.mask(
            f"{step.ref} keeps being {rival}; corrections now wait {format_duration(FIRST_PAUSE)}, and longer each time"
        )
        _log.warning(message, name=guard.ks.key.name, namespace=guard.ks.key.namespace)
        self._recorder.emit(guard.ks, severity="error", reason=Reason.DRIFT_CONTESTED, message=message)
