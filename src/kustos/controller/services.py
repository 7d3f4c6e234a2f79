"""The long-lived parts that every run uses."""

from dataclasses import dataclass

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.controller.catalog import Catalog
from kustos.controller.downloads import Downloads
from kustos.controller.drift_guard import DriftGuards
from kustos.controller.handover import Handover
from kustos.controller.memo import Memo
from kustos.controller.settings import Settings
from kustos.controller.sources import Sources
from kustos.controller.targets import Targets
from kustos.controller.wakeups import Wakeups
from kustos.credentials import Credentials
from kustos.events import Recorder
from kustos.kube.client import Client
from kustos.kube.watcher import Watcher
from kustos.render import Renderer
from kustos.scheduler import Scheduler


@dataclass(frozen=True)
class Services:
    settings: Settings
    client: Client
    recorder: Recorder
    scheduler: Scheduler
    catalog: Catalog
    catalog_watcher: Watcher
    # One for each Kustomization of this shard.
    memos: dict[Key, Memo]
    sources: Sources
    downloads: Downloads
    renderer: Renderer
    credentials: Credentials
    targets: Targets
    wakeups: Wakeups
    handover: Handover
    guards: DriftGuards

    def is_busy(self, ks: Kustomization) -> bool:
        """Whether it is about to apply or prune something, as far as can be told."""
        memo = self.memos.get(ks.key)
        if ks.spec.suspend or (memo and memo.observing):
            return False
        return bool(ks.metadata.deletion_timestamp) or self.scheduler.is_due(ks.key) or self._is_behind(ks)

    def may_let_go(self, ks: Kustomization) -> bool:
        """Whether its inventory may be about to shrink."""
        edited = ks.status.observed_generation not in (-1, ks.metadata.generation)
        return edited or self._is_behind(ks) or ks.spec.suspend or self.has_busy_ancestor(ks)

    def has_busy_ancestor(self, ks: Kustomization) -> bool:
        return any(map(self.is_busy, self.catalog.ancestors_of(ks)))

    def _is_behind(self, ks: Kustomization) -> bool:
        source = self.sources.cached(ks)
        artifact = source.status.artifact if source else None
        return artifact is not None and artifact.revision != ks.status.last_attempted_revision
