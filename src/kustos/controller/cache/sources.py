"""The sources: watched, and read live whenever the watch cannot vouch for one."""

import functools
from collections.abc import Callable

from kustos.api.clock import Clock
from kustos.api.errors import AccessDenied, ArtifactError, SourceMissing
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.sources import Source
from kustos.cache.store import Store
from kustos.controller.settings import Settings
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import SOURCES
from kustos.kube.watcher import Scope, Watcher

SourceListener = Callable[[str, Key, Source | None, Source | None], None]


def source_name(kind: str, key: Key) -> str:
    return f"{kind}/{key}"


def revision_of(source: Source | None) -> tuple[str, str, str] | None:
    """Returns all of a source that calls for a reconciliation when it changes."""
    artifact = source.status.artifact if source else None
    return (source.metadata.uid, artifact.revision, artifact.digest) if source and artifact else None


class Sources:
    def __init__(self, client: Client, settings: Settings, clock: Clock) -> None:
        self.listeners: list[SourceListener] = []
        self._client = client
        self._settings = settings
        kinds = [kind for kind in SOURCES if kind != "ExternalArtifact" or settings.external_artifacts]
        self.stores = {kind: Store(Source, functools.partial(self._changed, kind), clock) for kind in kinds}
        self.watchers = {
            kind: Watcher(
                client,
                Scope(SOURCES[kind], settings.watch_namespace),
                store.from_watch,
                audit_interval=settings.audit_interval,
                stretch=False,
            )
            for kind, store in self.stores.items()
        }

    def cached(self, ks: Kustomization) -> Source | None:
        kind, key = ks.source_key
        return self.stores[kind].get(key) if kind in self.stores else None

    def may_read(self, ks: Kustomization) -> bool:
        """Whether the controller's flags let a Kustomization use the source that it names."""
        kind, key = ks.source_key
        return kind in self.stores and not self._crosses_namespaces(ks, key)

    async def read(self, ks: Kustomization, *, live: bool = False) -> Source:
        """Returns a Kustomization's source, if it may read that. Raises ReconcileError."""
        kind, key = ks.source_key
        name = source_name(kind, key)
        if self._crosses_namespaces(ks, key):
            raise AccessDenied(f"can't access '{name}', cross-namespace references have been blocked")
        if kind not in SOURCES:
            raise ArtifactError(f"source `{key.name}` kind '{kind}' not supported")
        if kind not in self.stores:
            raise AccessDenied(f"can't access '{name}', ExternalArtifact feature gate is disabled")
        source = self.cached(ks)
        if source and self.watchers[kind].trusted and not (live or self._settings.direct_source_fetch):
            return source
        try:
            return await self.stores[kind].refresh(key, self._client.request("GET", SOURCES[kind].path(*key)))
        except KubeError as error:
            if isinstance(error, ApiError) and error.code == 404:
                raise SourceMissing(f"Source '{name}' not found: {error}") from error
            raise ArtifactError(f"unable to get source '{key}': {error}", transient=error.transient) from error

    def _crosses_namespaces(self, ks: Kustomization, source: Key) -> bool:
        return self._settings.no_cross_namespace_refs and source.namespace != ks.metadata.namespace

    def _changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        for listener in self.listeners:
            listener(kind, key, old, new)
