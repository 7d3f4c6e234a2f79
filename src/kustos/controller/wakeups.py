"""Kustomizations that wait for others, woken the moment one of those changes."""

from collections.abc import Iterable
from typing import NamedTuple

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import READY
from kustos.controller.store import Index
from kustos.scheduler import Priority, Scheduler


class _Wait(NamedTuple):
    others: tuple[Key, ...]
    priority: Priority
    any_change: bool


class Wakeups:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._waits: dict[Key, _Wait] = {}
        self._waiters = Index()

    def wait(self, key: Key, others: Iterable[Key], priority: Priority, *, any_change: bool = False) -> None:
        """Holds until the waiter's next run. Only `any_change` makes routine status writes count."""
        self.cancel(key)
        self._waits[key] = wait = _Wait(tuple(others), min(priority, Priority.REVISION), any_change)
        self._waiters.update(key, (), wait.others)

    def promote(self, key: Key, priority: Priority) -> None:
        if wait := self._waits.get(key):
            self._waits[key] = wait._replace(priority=min(priority, wait.priority))

    def cancel(self, key: Key) -> None:
        if wait := self._waits.pop(key, None):
            self._waiters.update(key, wait.others, ())

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        waiters = list(self._waiters[key])
        material = bool(waiters) and _standing(old) != _standing(new)
        for waiter in waiters:
            wait = self._waits[waiter]
            if material or wait.any_change:
                self._scheduler.trigger(waiter, wait.priority, f"Kustomization/{key}")


def _standing(ks: Kustomization | None) -> object:
    if ks is None:
        return None
    status, ready = ks.status, ks.status.condition(READY)
    progress = status.observed_generation, status.last_applied_revision, ready and ready.status
    return ks.metadata.uid, ks.metadata.generation, progress, status.inventory
