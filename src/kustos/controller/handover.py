"""Who else wants an object: what the Kustomizations of one source render at its current revision.

Only those that have not applied the revision yet, and whose files have changed, are rendered. So are the
Kustomizations that they in turn are about to create or edit.
"""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping

import msgspec

from kustos.api.errors import ArtifactError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import FIELD_MANAGER, GROUP, KIND
from kustos.api.sources import Artifact, Source
from kustos.artifacts import ArtifactStore, Unpacked
from kustos.controller.catalog import LOCAL, Catalog, cluster_of
from kustos.controller.inputs import render_inputs
from kustos.controller.live import Spawn
from kustos.controller.memo import Memo
from kustos.controller.settings import Settings
from kustos.controller.survey import Failure, Finding, Survey
from kustos.controller.targets import Targets
from kustos.credentials import Credentials
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.render import Rendered, Renderer

LIFETIME = 60.0
RENDER_TIMEOUT = 60.0
DEEPEST_NESTING = 16

_KUSTOMIZATION_SUFFIX = f"_{GROUP}_{KIND}"


class Handover:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        catalog: Catalog,
        memos: Mapping[Key, Memo],
        artifacts: ArtifactStore,
        renderer: Renderer,
        credentials: Credentials,
        targets: Targets,
        spawn: Spawn,
    ) -> None:
        self._client = client
        self._settings = settings
        self._catalog = catalog
        self._memos = memos
        self._artifacts = artifacts
        self._renderer = renderer
        self._credentials = credentials
        self._targets = targets
        self._spawn = spawn
        self._surveys: dict[tuple[str, Key], Survey] = {}

    async def survey(self, ks: Kustomization, source: Source, artifact: Artifact, patience: float) -> Survey:
        """One that is not complete within `patience` goes on in the background."""
        survey = self._surveys.get(ks.source_key)
        if survey is None or (survey.source_uid, survey.artifact) != (source.metadata.uid, artifact):
            keys = [each.key for each in self._catalog.users_of(*ks.source_key)]
            survey = self._surveys[ks.source_key] = Survey(source.metadata.uid, artifact, keys)
        survey.todo |= dict.fromkeys(survey.inconclusive)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not survey.complete:
                    if survey.task is None or survey.task.done():
                        survey.task = self._spawn(self._complete(survey))
                    await asyncio.wait([survey.task])
        return survey

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        if old and new and _identity(old) == _identity(new):
            return
        if old and (survey := self._surveys.get(old.source_key)):
            survey.drop(key)
        if new and (survey := self._surveys.get(new.source_key)):
            survey.todo[key] = None

    def expire(self) -> None:
        """Variables and keys change what a sibling renders too, and nothing tells us."""
        before = asyncio.get_running_loop().time() - LIFETIME
        self._surveys = {key: each for key, each in self._surveys.items() if each.finished_at > before}

    async def _complete(self, survey: Survey) -> None:
        await asyncio.gather(*(self._work_through(survey) for _ in range(self._settings.concurrent)))
        survey.finished_at = min(survey.finished_at, asyncio.get_running_loop().time())

    async def _work_through(self, survey: Survey) -> None:
        count = 0
        while survey.todo:
            key, _ = survey.todo.popitem()
            ks = self._catalog.get(key)
            if ks and not ks.metadata.deletion_timestamp:
                finding = Finding()
                await self._examine(survey, ks, finding)
                latest = self._catalog.get(key)
                if latest and _identity(latest) == _identity(ks):
                    survey.add(key, finding)
            if (count := count + 1) % 100 == 0:
                await asyncio.sleep(0)  # Most need no render, and thousands of them would hog the loop.

    async def _examine(self, survey: Survey, ks: Kustomization, finding: Finding) -> None:
        settled = ks.is_ready and ks.status.last_applied_revision == survey.artifact.revision
        # Files can change under one revision, as when a repository that the source includes does.
        if (memo := self._memos.get(ks.key)) and memo.applied_artifact != survey.artifact.digest:
            settled = False
        # The watch may not yet have brought the children of a parent that has just finished.
        has_unknown_child = any(self._is_unknown_child(entry.id) for entry in ks.status.entries)
        if settled and not has_unknown_child:
            return
        try:
            async with self._artifacts.open(survey.source_uid, survey.artifact, timeout=RENDER_TIMEOUT) as unpacked:
                cached = self._renderer.cached(ks.metadata.uid, unpacked.index)
                applied = ks.is_ready and ks.status.history and ks.status.history[0].digest
                if has_unknown_child or not (cached and cached.digest == applied):
                    await self._explore(ks, unpacked, finding, settled, set())
        except ArtifactError:
            finding.inconclusive = True

    def _is_unknown_child(self, entry_id: str) -> bool:
        namespace, _, rest = entry_id.partition("_")
        name = rest.removesuffix(_KUSTOMIZATION_SUFFIX)
        return name != rest and self._catalog.get(Key(namespace, name)) is None

    async def _explore(
        self, ks: Kustomization, unpacked: Unpacked, finding: Finding, settled: bool, path: set[Key]
    ) -> None:
        try:
            rendered = await self._render(ks, unpacked)
        except ArtifactError:
            # Its path is gone, so it wants nothing; unless it is our copy of the files that is at fault.
            finding.inconclusive |= unpacked.index.damaged
            return
        except Exception as error:
            cause = error.__cause__
            finding.failures.append(Failure(ks, in_files=not isinstance(cause, KubeError)))
            finding.inconclusive |= isinstance(cause, KubeError) and cause.transient
            return
        cluster = cluster_of(ks)
        finding.wants += ((cluster, each.ref, ks.key) for each in rendered.objects)
        if cluster != LOCAL or ks.spec.suspend or len(path) >= DEEPEST_NESTING:
            return
        for child, body in _kustomizations_in(rendered):
            existing = self._catalog.get(child.key)
            is_news = existing is None or (not settled and existing.spec != child.spec)
            if not is_news or child.source_key != ks.source_key or child.key in path:
                continue
            try:
                async with self._targets.open(ks) as target:
                    await target.client.apply(KUSTOMIZATIONS, child.key, body, manager=FIELD_MANAGER, dry_run=True)
            except KubeError as error:
                # Nothing is read for a child that its parent may not create. A missing namespace has nothing to read.
                if not (isinstance(error, ApiError) and error.object_missing):
                    finding.inconclusive |= error.transient
                    continue
            await self._explore(child, unpacked, finding, False, path | {child.key})

    async def _render(self, ks: Kustomization, unpacked: Unpacked) -> Rendered:
        inputs, unwrap = await render_inputs(self._client, self._credentials, self._settings, ks)
        uid = ks.metadata.uid or f"future {ks.key}"
        try:
            return await self._renderer.render(
                uid, unpacked.root, unpacked.index, inputs, timeout=RENDER_TIMEOUT, unwrap=unwrap
            )
        finally:
            if not ks.metadata.uid:
                self._renderer.forget(uid)


def _identity(ks: Kustomization) -> tuple[str, int]:
    return ks.metadata.uid, ks.metadata.generation


def _kustomizations_in(rendered: Rendered) -> Iterator[tuple[Kustomization, bytes]]:
    for each in rendered.objects:
        if each.ref.group_kind == (GROUP, KIND):
            try:
                child = msgspec.json.decode(each.body, type=Kustomization)
            except msgspec.ValidationError:
                continue  # The server will refuse it too.
            # A UID written in a file must not reach another Kustomization's cache.
            yield msgspec.structs.replace(child, metadata=msgspec.structs.replace(child.metadata, uid="")), each.body
