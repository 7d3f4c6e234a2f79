"""Kustomizations that wait for others, and are reconciled the moment one of those changes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.cache.kustomizations import KustomizationCache
from kustos.cache.store import Index
from kustos.prune.children import patience_for
from kustos.scheduler import Priority, Scheduler


@dataclass(frozen=True)
class WakeOn:
    """The Kustomizations whose change may end a wait, each as it was when the wait was decided on."""

    seen: Mapping[Key, Kustomization | None]
    priority: Priority = Priority.CHANGE
    # Whether routine status writes count too, as they must for a `readyExpr`.
    any_change: bool = False

    def is_ended_by(self, old: Kustomization | None, new: Kustomization | None) -> bool:
        return old != new if self.any_change else _standing(old) != _standing(new)


class Wakeups:
    """Holds one wait for each Kustomization, from the end of one reconciliation to the next."""

    def __init__(self, kustomizations: KustomizationCache, scheduler: Scheduler) -> None:
        self._kustomizations = kustomizations
        self._scheduler = scheduler
        self._waits: dict[Key, WakeOn] = {}
        self._waiters = Index()

    def wait(self, key: Key, wake_on: WakeOn) -> None:
        self.cancel(key)
        priority = min(wake_on.priority, Priority.REVISION)
        # Without the snapshots, which would keep outdated inventories in memory.
        self._waits[key] = replace(wake_on, seen=dict.fromkeys(wake_on.seen), priority=priority)
        self._waiters.update(key, (), wake_on.seen)
        for other, seen in wake_on.seen.items():
            if wake_on.is_ended_by(seen, self._kustomizations.get(other)):
                self._scheduler.trigger(key, priority, f"Kustomization/{other}")

    def promote(self, key: Key, priority: Priority) -> None:
        if wait := self._waits.get(key):
            self._waits[key] = replace(wait, priority=min(priority, wait.priority))

    def cancel(self, key: Key) -> None:
        if wait := self._waits.pop(key, None):
            self._waiters.update(key, wait.seen, ())

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        for waiter in list(self._waiters[key]):
            if (wait := self._waits[waiter]).is_ended_by(old, new):
                self._scheduler.trigger(waiter, wait.priority, f"Kustomization/{key}")


def _standing(ks: Kustomization | None) -> object:
    if ks is None:
        return None
    # Not whether Ready is false or unknown. Each retry flips that, so two that wait for each other would never rest.
    status, verdict = ks.status, ks.status.history[0].last_reconciled_status if ks.status.history else ""
    progress = status.observed_generation, status.last_applied_revision, ks.is_ready, verdict
    patience = patience_for(ks)  # How a deleted one fails decides for how long it is waited for.
    return ks.metadata.uid, ks.metadata.generation, ks.metadata.finalizers, progress, status.inventory, patience
