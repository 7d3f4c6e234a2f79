"""Wires the controller together, and supervises its background tasks."""

import asyncio
import contextlib
import contextvars
import functools
import tempfile
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import structlog
from prometheus_client import Gauge

from kustos.api.meta import Key
from kustos.artifacts import ArtifactStore
from kustos.controller import metrics
from kustos.controller.catalog import LOCAL, Catalog
from kustos.controller.downloads import Downloads
from kustos.controller.drift_guard import DriftGuards
from kustos.controller.handover import Handover
from kustos.controller.live import LiveIndex
from kustos.controller.memo import Memo
from kustos.controller.reconcile import perform
from kustos.controller.services import Services
from kustos.controller.settings import Settings
from kustos.controller.sources import Sources
from kustos.controller.targets import Targets
from kustos.controller.triggers import Triggers
from kustos.controller.wakeups import Wakeups
from kustos.credentials import Credentials
from kustos.events import Recorder
from kustos.kube.client import Cluster
from kustos.kube.resource import CONFIG_MAPS, KUSTOMIZATIONS, SECRETS
from kustos.kube.watcher import Scope, Watcher
from kustos.kustomize.selectors import LabelSelector
from kustos.render import Renderer
from kustos.scheduler import Scheduler

HOUSEKEEPING = 20.0
FIRST_LIST_PATIENCE = 30.0
STALL_PROBE = 0.5

_LONGEST_STALL = Gauge("kustos_event_loop_longest_stall_seconds", "The longest that a timer has been late.")
_log = structlog.get_logger()


class Controller:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        recorder: Recorder,
        *,
        artifacts: ArtifactStore | None = None,
        renderer: Renderer | None = None,
    ) -> None:
        self.ready = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._folder = None if artifacts else tempfile.TemporaryDirectory(prefix="kustos-", ignore_cleanup_errors=True)
        if artifacts is None:
            assert self._folder
            artifacts = ArtifactStore(Path(self._folder.name), retries=settings.http_retries)
        renderer = renderer or Renderer()

        client, catalog, memos = cluster.client, Catalog(), dict[Key, Memo]()
        scheduler = Scheduler(
            lambda turn: perform(self.services, turn), slots=settings.concurrent, on_queued=metrics.count_queue_add
        )
        self._live = LiveIndex(client, self._spawn, settings.audit_interval)
        credentials, wakeups = Credentials(client, settings.credentials), Wakeups(scheduler)
        targets = Targets(cluster, credentials, settings, self._live)
        # Other shards' Kustomizations are watched too: they may be dependencies, or hold our objects.
        everyone = Scope(KUSTOMIZATIONS, settings.watch_namespace)
        self.services: Services = Services(
            settings=settings,
            client=client,
            recorder=recorder,
            scheduler=scheduler,
            catalog=catalog,
            catalog_watcher=Watcher(client, everyone, catalog.store.from_watch, audit_interval=settings.audit_interval),
            memos=memos,
            sources=Sources(client, settings),
            downloads=Downloads(artifacts, renderer, catalog, scheduler, wakeups),
            renderer=renderer,
            credentials=credentials,
            targets=targets,
            wakeups=wakeups,
            handover=Handover(client, settings, catalog, memos, artifacts, renderer, credentials, targets, self._spawn),
            guards=DriftGuards(settings, catalog, self._live, targets, recorder, self._spawn),
        )
        if not everyone.namespace:
            self._live.listen_to(self.services.catalog_watcher)
        self._triggers = Triggers(self.services, LabelSelector(settings.watch_selector).matches)
        catalog.listeners += [self._triggers.kustomization_changed, wakeups.changed, self.services.handover.changed]
        self.services.sources.listeners.append(self._triggers.source_changed)
        metrics.track_queue(scheduler.schedule.depth, lambda: scheduler.busy_slots)

    @property
    def healthy(self) -> bool:
        return not self.ready or self.services.scheduler.healthy

    async def run(self) -> None:
        """Until cancelled, or until a background task crashes."""
        try:
            self._spawn(self._start())
            await self._crash
        finally:
            while self._tasks:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)
                await asyncio.sleep(0)  # For the callbacks that take them off the set.
            await self.services.renderer.close()
            await self.services.downloads.store.close()
            await self.services.targets.close()
            if self._folder:
                self._folder.cleanup()

    async def drain(self, timeout: float) -> None:
        await self.services.scheduler.drain(timeout)

    async def _start(self) -> None:
        services = self.services
        self._spawn(services.renderer.warm())
        self._spawn(self._time_the_loop())
        self._spawn(services.catalog_watcher.run())
        # Nothing may be pruned before every inventory is known.
        await services.catalog_watcher.synced.wait()
        watchers = [*services.sources.watchers.values(), *self._config_watchers()]
        for watcher in watchers:
            self._spawn(watcher.run())
        # A kind that cannot be listed is read live, so it need not hold up the rest.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LIST_PATIENCE):
                for watcher in watchers:
                    await watcher.attempted.wait()
        self._spawn(services.scheduler.run())
        self._spawn(self._keep_house())
        self.ready = True
        _log.info("starting workers", kustomizations=len(services.memos), concurrent=services.settings.concurrent)

    def _config_watchers(self) -> list[Watcher]:
        settings = self.services.settings
        return [
            Watcher(
                self.services.client,
                Scope(resource, settings.watch_namespace, settings.watch_configs_selector, metadata_only=True),
                functools.partial(self._triggers.config_changed, resource.kind),
                audit_interval=settings.audit_interval,
            )
            for resource in ((CONFIG_MAPS, SECRETS) if settings.watch_configs else ())
        ]

    async def _keep_house(self) -> None:
        services = self.services
        while True:
            await asyncio.sleep(HOUSEKEEPING)
            services.handover.expire()
            services.recorder.retain({memo.uid for memo in services.memos.values()})
            self._live.retain(lambda kind: any(services.catalog.holders_in(LOCAL, kind)))
            await services.targets.close_idle()

    async def _time_the_loop(self) -> None:
        """A stall as long as the lease's renew deadline would cost the leadership."""
        loop, longest = asyncio.get_running_loop(), 0.0
        while True:
            due = loop.time() + STALL_PROBE
            await asyncio.sleep(STALL_PROBE)
            longest = max(longest, loop.time() - due)
            _LONGEST_STALL.set(longest)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # In a clean context, or it would log under the name of the run that happened to start it.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """A crash ends the process, which Kubernetes restarts. Carrying on without a watch would be a wedge."""
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._crash.done():
            self._crash.set_exception(error)
