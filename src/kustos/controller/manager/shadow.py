"""`--shadow`: compares each of upstream's outcomes, and reports the differences that outlast a second look."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import structlog
from prometheus_client import Counter, Gauge

from kustos.api.extensions import extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import READY
from kustos.api.sources import Source
from kustos.controller.cache.sources import revision_of
from kustos.controller.cache.state import ObjectState
from kustos.controller.comparison import upstream
from kustos.controller.comparison.findings import Baseline, Category, Comparison, Finding, TryAgain
from kustos.controller.manager.bystander import Bystander
from kustos.controller.settings import Settings
from kustos.controller.telemetry import logs
from kustos.kube.config import ClusterConfig
from kustos.kustomize.selectors import LabelSelector
from kustos.scheduler import NO_REQUEUE, Priority, Requeue, WorkItem

SECOND_LOOK_AFTER = 3.0
LONGEST_PAUSE = 300.0
SHORTEST_PERIOD = 10.0
# After so many comparisons in a row that came to no answer, the Kustomization counts as unchecked.
ATTEMPTS = 20
# A deletion cannot be looked at again, so a disagreement about one stays in the gauge for this long.
PAST_LIFETIME = 86_400.0

_LABELS = ["name", "namespace"]
_DISAGREEMENTS = Gauge("kustos_shadow_disagreements", "Where kustos would come to another result.", _LABELS)
_UNCHECKED = Gauge("kustos_shadow_unchecked", "What the last comparison could not check.", _LABELS)
_COMPARISONS = Counter("kustos_shadow_comparisons_total", "Outcomes of the other controller that were compared.")
_log = structlog.get_logger()


class _Sighting(NamedTuple):
    """When a difference was first seen, by the clock and by upstream's reconciliations."""

    at: float
    run: Hashable
    confirmed: bool = False
    past: bool = False


@dataclass
class _Followed:
    state: ObjectState
    # What the last comparison was of, and when another is due although that is still the same.
    subject: Hashable = None
    due: float = 0.0
    baseline: Baseline | None = None
    sightings: dict[Hashable, _Sighting] = field(default_factory=dict)
    unchecked: frozenset[Hashable] = frozenset()
    # Whether upstream's next reconciliation may settle something, even if its outcome is the same.
    has_open_questions: bool = False
    attempts: int = 0


class Shadow:
    def __init__(self, settings: Settings, config: ClusterConfig) -> None:
        self.ready = False
        self._settings = settings
        self._bystander = Bystander(settings, config, self._compare)
        self._followed: dict[Key, _Followed] = {}
        self._in_shard = LabelSelector(settings.watch_selector).matches
        self._bystander.kustomizations.listeners.append(self._kustomization_changed)
        self._bystander.sources.listeners.append(self._source_changed)

    @property
    def healthy(self) -> bool:
        return not self.ready or self._bystander.scheduler.healthy

    async def run(self) -> None:
        """Runs until it is cancelled."""

        def started() -> None:
            self.ready = True
            _log.info("shadowing: only reads and dry-runs are sent", kustomizations=len(self._followed))

        await self._bystander.run(started)

    def _kustomization_changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        if new and not self._in_shard(new.metadata.labels or {}):
            new = None
        if old and key in self._followed and (new is None or new.metadata.uid != old.metadata.uid):
            del self._followed[key]
            self._bystander.forget(old)
            for gauge in (_DISAGREEMENTS, _UNCHECKED):
                gauge.remove(key.name, key.namespace)
        if new is None:
            return
        if key not in self._followed:
            self._followed[key] = _Followed(self._bystander.new_state(new))
            self._publish(key, self._followed[key])
        self._bystander.scheduler.trigger(key, Priority.CHANGE)

    def _source_changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            self._bystander.forget_source(old.metadata.uid)
        # Upstream's outcome can arrive before the revision does, since the two come from different watches.
        for ks in self._bystander.kustomizations.users_of(kind, key) if revision_of(old) != revision_of(new) else ():
            if ks.key in self._followed:
                self._bystander.scheduler.trigger(ks.key, Priority.CHANGE)

    async def _compare(self, work: WorkItem) -> Requeue:
        key, now = work.key, self._bystander.clock.monotonic
        ks, followed = self._bystander.kustomizations.get(key), self._followed.get(key)
        if ks is None or followed is None or not self._has_outcome(ks):
            return NO_REQUEUE
        source = revision_of(self._bystander.sources.cached(ks))
        outcome = hash((upstream.outcome_of(ks), source, frozenset(extension_settings(ks).items())))
        subject = outcome, upstream.last_run(ks)
        if now() < followed.due and (followed.subject == subject or self._is_settled(followed, outcome)):
            return Requeue(followed.due - now())
        with logs.reconciliation_context(key.name, key.namespace):
            result = await self._bystander.compare(ks, work, followed.state, followed.baseline)
            if self._followed.get(key) is not followed:
                return NO_REQUEUE
            if isinstance(result, TryAgain):
                followed.attempts += bool(result.cause)
                if followed.attempts < ATTEMPTS:
                    return Requeue(max(result.delay, SECOND_LOOK_AFTER), Priority.CHANGE)
                result = Comparison(key, findings=[Finding(Category.UNCHECKED, result.cause)])
            followed.attempts = 0
            self._record(ks, followed, result)
        pause = self._pause(followed)
        followed.subject, followed.due = subject, now() + pause
        return Requeue(pause)

    @staticmethod
    def _is_settled(followed: _Followed, outcome: int) -> bool:
        return (
            not followed.has_open_questions and isinstance(followed.subject, tuple) and followed.subject[0] == outcome
        )

    def _has_outcome(self, ks: Kustomization) -> bool:
        """Whether upstream has finished with the source's present revision. A suspension counts as an outcome."""
        ready, revision = ks.status.condition(READY), revision_of(self._bystander.sources.cached(ks))
        if ks.spec.suspend:
            return True
        if ks.is_deleting or ready is None or ready.status == "Unknown":
            return False
        return revision is None or upstream.standing_of(ks, revision[1]) is not upstream.Standing.BEHIND

    def _record(self, ks: Kustomization, followed: _Followed, result: Comparison) -> None:
        now, run = self._bystander.clock.monotonic(), upstream.last_run(ks)
        unchecked = {_identity(each): each for each in result.of(Category.UNCHECKED) if not each.provisional}
        sightings = {
            name: each
            for name, each in followed.sightings.items()
            # What could not be checked this time is not known to be resolved.
            if each.confirmed and (now < each.at + PAST_LIFETIME if each.past else unchecked)
        }
        # What one look must leave open, as when upstream failed and kustos would not, upstream's next try decides.
        undecided = [each for each in result.of(Category.UNCHECKED) if each.provisional]
        for finding in (*result.of(Category.DIFFERENCE), *undecided):
            name = _identity(finding)
            seen = followed.sightings.get(name) or _Sighting(now, run, past=finding.past)
            if (
                not seen.confirmed
                and now >= seen.at + SECOND_LOOK_AFTER
                and (run != seen.run or not finding.provisional)
            ):
                seen = seen._replace(confirmed=True)
                _log.warning("disagreement", revision=result.revision, **_fields(finding))
            sightings[name] = seen
        if any(each.confirmed and name not in sightings for name, each in followed.sightings.items()):
            _log.info("a disagreement has ended", revision=result.revision)
        for name in unchecked.keys() - followed.unchecked:
            _log.warning("unchecked", revision=result.revision, **_fields(unchecked[name]))
        followed.sightings, followed.unchecked = sightings, frozenset(unchecked)
        followed.has_open_questions = any(each.category is not Category.NOTE for each in result.findings)
        followed.baseline = _next_baseline(followed, result)
        self._publish(ks.key, followed)
        if not result.suspended:
            _COMPARISONS.inc(0 if unchecked else 1)
            _log.debug("compared", revision=result.revision, objects=result.objects, findings=len(result.findings))

    def _pause(self, followed: _Followed) -> float:
        """Returns the time until the next look, which is soon for a new difference and grows with its age."""
        now = self._bystander.clock.monotonic()
        pauses = [max(self._settings.verify_interval, SHORTEST_PERIOD)]
        pauses += [LONGEST_PAUSE] if followed.unchecked else []
        ages = (now - each.at for each in followed.sightings.values() if not each.confirmed)
        return min([*pauses, *(min(max(age, SECOND_LOOK_AFTER), LONGEST_PAUSE) for age in ages)])

    @staticmethod
    def _publish(key: Key, followed: _Followed) -> None:
        _DISAGREEMENTS.labels(key.name, key.namespace).set(sum(each.confirmed for each in followed.sightings.values()))
        _UNCHECKED.labels(key.name, key.namespace).set(len(followed.unchecked))


def _next_baseline(followed: _Followed, result: Comparison) -> Baseline | None:
    """Returns the baseline for the next comparison.

    The old one is held on to for as long as something that it shows awaits its second look.
    """
    old, new = followed.baseline, result.baseline
    if old and new and any(each.past and not each.confirmed for each in followed.sightings.values()):
        return replace(old, objects={**new.objects, **old.objects})
    return new or old


def _identity(finding: Finding) -> Hashable:
    """Leaves out the message and the diff, so that a disagreement stays the same one from revision to revision."""
    return finding.effect, finding.ref, finding.row, finding.past


def _fields(finding: Finding) -> dict[str, str]:
    fields = {"would": finding.effect, "object": finding.ref, "cause": finding.message, "row": finding.row}
    return {name: str(value) for name, value in (fields | {"diff": finding.diff}).items() if value}
