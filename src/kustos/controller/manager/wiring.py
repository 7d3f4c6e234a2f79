"""Builds the controller from its parts, and runs its background tasks."""

import asyncio
import contextlib
import functools
import tempfile
from pathlib import Path

import structlog

from kustos.api.clock import Clock
from kustos.api.meta import Key
from kustos.artifacts import ArtifactStore
from kustos.artifacts.kept import Packer
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.background import Background
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.sources import Sources
from kustos.controller.cache.wakeups import Wakeups
from kustos.controller.claims.examiner import Examiner
from kustos.controller.claims.lookahead import ClaimLookahead
from kustos.controller.claims.routes import ClusterRoutes
from kustos.controller.extensions.drift_report import DriftReporter
from kustos.controller.extensions.drift_watch import DriftWatcher
from kustos.controller.inputs.artifacts import Artifacts
from kustos.controller.inputs.clusters import Clusters, Fence
from kustos.controller.inputs.kept_cleanup import KeptCleanup
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.manager.triggers import Triggers
from kustos.controller.phases.apply import ApplyPhase
from kustos.controller.phases.dependencies import DependencyGate
from kustos.controller.phases.health import HealthPhase
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.phases.termination import TerminationPhase
from kustos.controller.reconciler.finalize import Finalizer
from kustos.controller.reconciler.mend import Mender
from kustos.controller.reconciler.plan import Planner
from kustos.controller.reconciler.policy import Policies
from kustos.controller.reconciler.reconcile import Reconciler
from kustos.controller.reconciler.worker import Worker
from kustos.controller.settings import Settings
from kustos.controller.telemetry import metrics
from kustos.controller.waiting.health_waiter import Waiters
from kustos.credentials import Credentials
from kustos.events import Recorder
from kustos.kube.client import Cluster
from kustos.kube.resource import CONFIG_MAPS, KUSTOMIZATIONS, SECRETS
from kustos.kube.watcher import Scope, Watcher
from kustos.prune.gather import FactFinder
from kustos.render import Renderer
from kustos.scheduler import Scheduler

HOUSEKEEPING = 20.0
FIRST_LIST_PATIENCE = 30.0
STALL_PROBE = 0.5

_log = structlog.get_logger()


class Controller:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        recorder: Recorder,
        *,
        fence: Fence = lambda config: config,
        clock: Clock | None = None,
        artifacts: ArtifactStore | None = None,
        renderer: Renderer | None = None,
        packer: Packer | None = None,
    ) -> None:
        self.ready = False
        self._settings = settings
        self._client = client = cluster.client
        self._recorder = recorder
        self._clock = clock = clock or Clock()
        self._tasks = Background()
        self._cleanup = contextlib.ExitStack()
        self._store = artifacts or ArtifactStore(self._temporary_folder(), retries=settings.http_retries)
        self._renderer = renderer or Renderer()
        self._credentials = Credentials(client, settings.credentials)

        self.scheduler = Scheduler(
            lambda work: self._worker.reconcile_key(work),
            workers=settings.concurrent,
            on_queued=metrics.count_queue_add,
        )
        self._kustomizations = KustomizationCache(clock)
        # Other shards' Kustomizations are watched too: they may be dependencies, or want our objects.
        everyone = Scope(KUSTOMIZATIONS, settings.watch_namespace)
        self._watcher = Watcher(
            client, everyone, self._kustomizations.store.from_watch, audit_interval=settings.audit_interval
        )
        self._sources = Sources(client, settings, clock)
        self._clusters = Clusters(cluster, self._credentials, self._tasks, settings, fence, clock)
        if not everyone.namespace:
            self._clusters.local_cache.listen_to(self._watcher)
        self._triggers = Triggers(self._kustomizations, self.scheduler, recorder, settings, clock)
        self.states = self._triggers.states
        self._wakeups = Wakeups(self._kustomizations, self.scheduler)
        self._peers = Peers(self._kustomizations, self.states, self._sources, self.scheduler)
        self._inputs = RenderInputsReader(client, self._credentials, settings)
        self._artifacts = Artifacts(self._store, self._renderer, self._kustomizations, self.scheduler, self._wakeups)
        home = settings.runtime_namespace
        self._kept = KeptRevisions(client, home, self._store, packer or Packer(), self._inputs, self._renderer)
        self._kept_cleanup = KeptCleanup(client, home, self._tasks, clock)
        examiner = Examiner(
            self._peers, self._sources, self._store, self._renderer, self._inputs, self._clusters, self._kept
        )
        self._lookahead = ClaimLookahead(
            self._kustomizations,
            lambda: self._watcher.is_current,
            self._sources,
            examiner,
            self._tasks,
            settings.concurrent,
            clock,
        )
        self._drift_watcher = DriftWatcher(
            self._kustomizations, self.states, self._clusters, recorder, self._tasks, settings, clock
        )
        self._connect_listeners()
        self._worker = self._build_worker()

    @property
    def healthy(self) -> bool:
        return not self.ready or self.scheduler.healthy

    async def run(self) -> None:
        """Runs until it is cancelled, or until a background task crashes."""
        try:
            async with self._tasks.group:
                await self._start()
        finally:
            await self._renderer.close()
            await self._store.close()
            await self._clusters.close()
            self._cleanup.close()

    async def drain(self, timeout: float) -> None:
        await self.scheduler.drain(timeout)

    def _connect_listeners(self) -> None:
        self._kustomizations.listeners += [
            self._triggers.kustomization_changed,
            self._wakeups.changed,
            self._lookahead.changed,
            self._kept_cleanup.changed,
            lambda key, _old, new: metrics.track_status(key, new if key in self.states else None),
        ]
        self._sources.listeners.append(self._triggers.source_changed)
        self._triggers.on_kustomization_gone.append(self._forget)
        self._triggers.on_source_gone.append(self._artifacts.forget_source)
        self._kustomizations.store.on_rewind = self._list_again
        for store in self._sources.stores.values():
            store.on_rewind = self._list_again
        metrics.track_queue(self.scheduler.schedule.depth, lambda: self.scheduler.busy_workers)

    def _build_worker(self) -> Worker:
        settings, clock, peers, clusters = self._settings, self._clock, self._peers, self._clusters
        kustomizations, waiters = self._kustomizations, Waiters(settings.concurrent_ssa, clock)
        source = SourcePhase(self._sources, settings)
        render = RenderPhase(self._artifacts, self._inputs, self._renderer, peers)
        apply = ApplyPhase(kustomizations, waiters, settings)
        routes = ClusterRoutes(kustomizations, self._clusters, self._clock)
        prune = PrunePhase(
            FactFinder(kustomizations, settings.prune_options, routes), self._lookahead, peers, self.scheduler
        )
        termination, health = TerminationPhase(clusters, waiters), HealthPhase(waiters, settings)
        return Worker(
            self._client,
            kustomizations,
            self.states,
            self._wakeups,
            self._credentials,
            self._build_policies(waiters, source, render),
            Reconciler(source, render, apply, prune, termination, health, clusters, peers),
            Planner(source, render, prune, clusters, settings),
            Mender(source, render, clusters, settings),
            Finalizer(prune, clusters, peers, waiters, settings.default_service_account),
            self._recorder,
            settings,
            clock,
        )

    def _build_policies(self, waiters: Waiters, source: SourcePhase, render: RenderPhase) -> Policies:
        kustomizations, settings = self._kustomizations, self._settings
        dependencies = DependencyGate(self._client, kustomizations, self._is_cache_trusted, self.scheduler, settings)
        watcher, reporter = self._drift_watcher, DriftReporter()
        kustomizations.listeners += [watcher.changed, reporter.changed]
        return Policies(
            self._client, self._clusters, waiters, dependencies, watcher, reporter, source, render, self._kept, settings
        )

    def _temporary_folder(self) -> Path:
        return Path(
            self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kustos-", ignore_cleanup_errors=True))
        )

    def _is_cache_trusted(self) -> bool:
        return self._watcher.trusted

    def _forget(self, key: Key, uid: str) -> None:
        self._wakeups.cancel(key)
        self._artifacts.forget(key)
        self._renderer.forget(uid)
        self._kept.forget(uid)
        metrics.forget(key.name, key.namespace)

    def _list_again(self) -> None:
        _log.warning("the API server has gone back in time, as after a restore of etcd; listing everything again")
        for watcher in (self._watcher, *self._sources.watchers.values()):
            watcher.invalidate()
        self._clusters.local_cache.invalidate()

    async def _start(self) -> None:
        spawn = self._tasks.spawn
        spawn(self._renderer.warm())
        spawn(self._time_the_loop())
        spawn(self._watcher.run())
        # Nothing may be pruned before every inventory is known.
        await self._watcher.synced.wait()
        watchers = [*self._sources.watchers.values(), *self._config_watchers()]
        for watcher in watchers:
            spawn(watcher.run())
        # A kind that cannot be listed is read live, so it need not hold up the rest.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LIST_PATIENCE):
                for watcher in watchers:
                    await watcher.attempted.wait()
        spawn(self.scheduler.run())
        spawn(self._keep_house())
        spawn(self._kept_cleanup.sweep())
        self.ready = True
        _log.info("starting workers", kustomizations=len(self.states), concurrent=self._settings.concurrent)

    def _config_watchers(self) -> list[Watcher]:
        settings = self._settings
        return [
            Watcher(
                self._client,
                Scope(resource, settings.watch_namespace, settings.watch_configs_selector, metadata_only=True),
                functools.partial(self._triggers.config_changed, resource.kind),
                audit_interval=settings.audit_interval,
            )
            for resource in ((CONFIG_MAPS, SECRETS) if settings.watch_configs else ())
        ]

    async def _keep_house(self) -> None:
        while True:
            await asyncio.sleep(HOUSEKEEPING)
            self._lookahead.expire()
            self._recorder.retain({state.uid for state in self.states.values()})
            await self._clusters.close_idle()
            await self._drift_watcher.follow_kubeconfigs()

    async def _time_the_loop(self) -> None:
        """Measures stalls of the event loop. One as long as the lease's renew deadline would cost the leadership."""
        longest = 0.0
        while True:
            due = self._clock.monotonic() + STALL_PROBE
            await asyncio.sleep(STALL_PROBE)
            longest = max(longest, self._clock.monotonic() - due)
            metrics.set_longest_stall(longest)
