"""The sources: watched, and read live whenever the watch cannot vouch for one."""

import functools
from collections.abc import Callable

from kustos.api.errors import AccessDenied, ArtifactError, SourceMissing
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.sources import Source
from kustos.controller.settings import Settings
from kustos.controller.store import Store
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import SOURCES
from kustos.kube.watcher import Scope, Watcher

SourceListener = Callable[[str, Key, Source | None, Source | None], None]


def source_name(kind: str, key: Key) -> str:
    return f"{kind}/{key}"


def revision_of(source: Source | None) -> tuple[str, str, str] | None:
    """All of a source that calls for a run when it changes."""
    artifact = source.status.artifact if source else None
    return (source.metadata.uid, artifact.revision, artifact.digest) if source and artifact else None


class Sources:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.listeners: list[SourceListener] = []
        self._client = client
        self._settings = settings
        kinds = [kind for kind in SOURCES if kind != "ExternalArtifact" or settings.external_artifacts]
        self._stores = {kind: Store(Source, functools.partial(self._changed, kind)) for kind in kinds}
        self.watchers = {
            kind: Watcher(
                client,
                Scope(SOURCES[kind], settings.watch_namespace),
                store.from_watch,
                audit_interval=settings.audit_interval,
                stretch=False,
            )
            for kind, store in self._stores.items()
        }

    def cached(self, ks: Kustomization) -> Source | None:
        kind, key = ks.source_key
        return self._stores[kind].get(key) if kind in self._stores else None

    async def read(self, ks: Kustomization, *, live: bool = False) -> Source:
        kind, key = ks.source_key
        name = source_name(kind, key)
        if self._settings.no_cross_namespace_refs and key.namespace != ks.metadata.namespace:
            raise AccessDenied(f"can't access '{name}', cross-namespace references have been blocked")
        if kind not in SOURCES:
            raise ArtifactError(f"source `{key.name}` kind '{kind}' not supported")
        if kind not in self._stores:
            raise AccessDenied(f"can't access '{name}', ExternalArtifact feature gate is disabled")
        source = self.cached(ks)
        if source and self.watchers[kind].trusted and not (live or self._settings.direct_source_fetch):
            return source
        try:
            body = await self._client.request("GET", SOURCES[kind].path(*key))
        except KubeError as error:
            if isinstance(error, ApiError) and error.code == 404:
                raise SourceMissing(f"Source '{name}' not found: {error}") from error
            raise ArtifactError(f"unable to get source '{key}': {error}") from error
        return self._stores[kind].from_reply(body)

    def _changed(self, kind: str, key: Key, old: Source | None, new: Source | None) -> None:
        for listener in self.listeners:
            listener(kind, key, old, new)
