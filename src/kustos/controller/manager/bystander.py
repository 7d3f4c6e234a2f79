"""Builds the parts that a comparison needs. There is no Reporter and no Writer among them."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from kustos.api.clock import Clock
from kustos.api.kustomization import Kustomization
from kustos.artifacts import ArtifactStore
from kustos.artifacts.download import Downloader
from kustos.artifacts.kept import Packer
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.background import Background
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.sources import Sources
from kustos.controller.cache.state import Deadlines, ObjectState
from kustos.controller.cache.wakeups import Wakeups
from kustos.controller.claims.examiner import Examiner
from kustos.controller.claims.lookahead import ClaimLookahead
from kustos.controller.claims.routes import ClusterRoutes
from kustos.controller.comparison.comparer import Comparer
from kustos.controller.comparison.evidence import Evidence
from kustos.controller.comparison.findings import Baseline, Category, Comparison, Finding, TryAgain
from kustos.controller.comparison.forecast import Forecaster
from kustos.controller.inputs.artifacts import Artifacts
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.model import ReconcileRequest
from kustos.controller.phases.health import HealthPhase
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.settings import Settings
from kustos.controller.waiting.health_waiter import Waiters
from kustos.credentials import Credentials
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig, read_only
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.kube.watcher import Scope, Watcher
from kustos.prune.gather import FactFinder
from kustos.render import Renderer
from kustos.render.capacity import Capacity
from kustos.scheduler import Requeue, Scheduler, WorkItem

HOUSEKEEPING = 20.0
FIRST_LIST_PATIENCE = 30.0


class Bystander:
    """Watches Kustomizations and sources, and runs `work` for each key that its owner gives to the scheduler.

    It makes its own connections, and every one of them is read-only, to remote clusters too.
    """

    def __init__(
        self,
        settings: Settings,
        config: ClusterConfig,
        work: Callable[[WorkItem], Awaitable[Requeue]],
        *,
        downloader: Downloader | None = None,
        capacity: Capacity | None = None,
    ) -> None:
        self.clock = clock = Clock()
        self._cluster = Cluster(read_only(config))
        self._tasks = Background()
        self._folder = tempfile.TemporaryDirectory(prefix="kustos-", ignore_cleanup_errors=True)
        self._store = ArtifactStore(Path(self._folder.name), retries=settings.http_retries, downloader=downloader)
        self._renderer = renderer = Renderer(capacity)
        client = self._cluster.client
        self.scheduler = scheduler = Scheduler(work, workers=settings.concurrent)
        self.kustomizations = cache = KustomizationCache(clock)
        self.sources = sources = Sources(client, settings, clock)
        scope = Scope(KUSTOMIZATIONS, settings.watch_namespace)
        self.watcher = Watcher(client, scope, cache.store.from_watch, audit_interval=settings.audit_interval)

        credentials = Credentials(client, settings.credentials)
        self._clusters = clusters = Clusters(self._cluster, credentials, self._tasks, settings, read_only, clock)
        peers, inputs = Peers(cache, {}, sources, scheduler), RenderInputsReader(client, credentials, settings)
        self._artifacts = Artifacts(self._store, renderer, cache, scheduler, Wakeups(cache, scheduler))
        kept = KeptRevisions(client, settings.runtime_namespace, self._store, Packer(), inputs, renderer)
        examiner = Examiner(peers, sources, self._store, renderer, inputs, clusters, kept)
        self._lookahead = lookahead = ClaimLookahead(
            cache, lambda: self.watcher.trusted, sources, examiner, self._tasks, settings.concurrent, clock
        )
        finder = FactFinder(cache, settings.prune_options, ClusterRoutes(cache, clusters, clock))
        waiters = Waiters(settings.concurrent_ssa, clock)
        forecaster = Forecaster(
            client,
            SourcePhase(sources, settings),
            RenderPhase(self._artifacts, inputs, renderer, peers),
            PrunePhase(finder, lookahead, peers, scheduler),
            HealthPhase(waiters, settings),
            finder,
            lookahead,
            clusters,
            credentials,
            waiters,
            settings,
        )
        self._comparer = Comparer(forecaster, Evidence(client, sources, self._store, inputs, renderer), cache, settings)
        cache.listeners.append(lookahead.changed)

    def new_state(self, ks: Kustomization) -> ObjectState:
        return ObjectState(ks.metadata.uid, Deadlines(self.clock))

    async def compare(
        self, ks: Kustomization, work: WorkItem, state: ObjectState, baseline: Baseline | None = None
    ) -> Comparison | TryAgain:
        try:
            return await self._comparer.compare(ReconcileRequest(ks, work, state), baseline)
        except Exception as error:
            # Its message is left out, since nothing has masked it.
            problem = Finding(Category.UNCHECKED, f"internal error in kustos: {type(error).__name__}")
            return Comparison(ks.key, findings=[problem])

    def forget(self, ks: Kustomization) -> None:
        self.scheduler.remove(ks.key)
        self._artifacts.forget(ks.key)
        self._renderer.forget(ks.metadata.uid)

    def forget_source(self, uid: str) -> None:
        self._artifacts.forget_source(uid)

    async def run(self, started: Callable[[], None]) -> None:
        """Runs until it is cancelled. `started` is called once the first lists are in."""
        async with self._closing(), self._tasks.group:
            watchers = [self.watcher, *self.sources.watchers.values()]
            for work in (self._renderer.warm(), *(each.run() for each in watchers)):
                self._tasks.spawn(work)
            await self.watcher.synced.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FIRST_LIST_PATIENCE):
                    for watcher in watchers:
                        await watcher.attempted.wait()
            self._tasks.spawn(self.scheduler.run())
            started()
            while True:
                await asyncio.sleep(HOUSEKEEPING)
                self._lookahead.expire()
                await self._clusters.close_idle()

    @contextlib.asynccontextmanager
    async def _closing(self) -> AsyncIterator[None]:
        with self._folder:
            try:
                yield
            finally:
                await self._renderer.close()
                await self._store.close()
                await self._clusters.close()
                await self._cluster.close()
