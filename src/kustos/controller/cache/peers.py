"""A read-only view of what other Kustomizations are doing, as far as this process can tell."""

from collections.abc import Mapping

from kustos.api.extensions import pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.refs import ObjectRef
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.sources import Sources
from kustos.controller.cache.state import ObjectState
from kustos.scheduler import Scheduler


class Peers:
    def __init__(
        self,
        kustomizations: KustomizationCache,
        states: Mapping[Key, ObjectState],
        sources: Sources,
        scheduler: Scheduler,
    ) -> None:
        self.kustomizations = kustomizations
        self._states = states
        self._sources = sources
        self._scheduler = scheduler

    def is_in_shard(self, key: Key) -> bool:
        return key in self._states

    def artifact_of(self, ks: Kustomization) -> tuple[str, str] | None:
        """Returns the revision and the digest that its latest reconciliation has read, if any."""
        state = self._states.get(ks.key)
        return state.progress.source[1:] if state and state.progress.source else None

    def is_busy(self, ks: Kustomization) -> bool:
        """Whether it is about to apply or prune something."""
        state = self._states.get(ks.key)
        if ks.spec.suspend or (state and state.progress.only_waits):
            return False
        return ks.is_deleting or self._scheduler.is_due(ks.key) or self._is_behind(ks)

    def has_busy_ancestor(self, ks: Kustomization) -> bool:
        return any(map(self.is_busy, self.kustomizations.ancestors_of(ks)))

    def keeps_applying(self, ks: Kustomization, ref: ObjectRef) -> bool:
        """Whether it applies an object of its inventory, and shows no sign of letting go of it."""
        edited = ks.status.observed_generation not in (-1, ks.metadata.generation)
        if edited or self._is_behind(ks) or ks.spec.suspend or self.has_busy_ancestor(ks):
            return False
        state = self._states.get(ks.key)
        return state is None or ((verified := state.verified.get(ref)) is not None and not verified.skipped)

    def _is_behind(self, ks: Kustomization) -> bool:
        source = None if pin_of(ks) else self._sources.cached(ks)
        artifact = source.status.artifact if source else None
        return artifact is not None and artifact.revision != ks.status.last_attempted_revision
