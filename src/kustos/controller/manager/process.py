"""The life of the controller's process: listen, win the lease, run, and stop in order."""

import asyncio
import ctypes
import dataclasses
import gc
import os
import signal
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import structlog
import uvloop
from aiohttp import web

from kustos import __version__
from kustos.api.meta import Key
from kustos.controller.inputs.clusters import Fence
from kustos.controller.manager.options import Address, ProcessOptions
from kustos.controller.manager.probes import Check, serve_probes
from kustos.controller.manager.wiring import Controller
from kustos.controller.settings import Settings
from kustos.controller.telemetry import metrics
from kustos.controller.telemetry.traces import sending_traces
from kustos.events import Recorder
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.kubeconfig import pod_namespace
from kustos.kube.lease import Lease, LeaseLost, lease_name

if TYPE_CHECKING:
    from kustos.controller.manager.shadow import Shadow

log = structlog.get_logger()

# With the release of the lease, these fit in the 60 s that the stock Deployment allows.
DRAIN_TIMEOUT = 30.0
FLUSH_TIMEOUT = 5.0
CANCEL_TIMEOUT = 5.0
COLLECTION_PERIOD = 300.0


class CannotListen(Exception):
    pass


def run_process(settings: Settings, config: ClusterConfig, options: ProcessOptions) -> int:
    """Runs until a signal or a failure, and returns the exit code."""
    # The caches are large, long-lived and free of cycles, so frequent collections would only stall the loop.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    try:
        with sending_traces(os.environ):
            uvloop.run(_Process(settings, config, options).run())
    except (CannotListen, LeaseLost) as error:
        log.error("leader election lost" if isinstance(error, LeaseLost) else "unable to start", error=error)
        return 1
    except Exception:
        log.exception("the controller failed")
        return 1
    log.info("stopped")
    return 0


class _Process:
    def __init__(self, settings: Settings, config: ClusterConfig, options: ProcessOptions) -> None:
        self._settings = settings
        self._config = config
        self._options = options
        self._controller: Controller | Shadow | None = None
        self._stopping = asyncio.Event()
        # These are meant to outlast the stop signal. If one ends before its time, so does the process.
        self._vital: list[asyncio.Task[Any]] = []

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        log.info("starting kustos", version=__version__)
        _collect_cycles()
        async with AsyncExitStack() as stack:
            await self._serve(stack)
            if self._options.shadow:
                await self._shadow()
            elif self._options.leader_election:
                await self._lead(stack)
            else:
                await self._reconcile(lambda config: config)

    def _on_signal(self) -> None:
        if self._stopping.is_set():
            log.error("second signal: exiting at once")
            os._exit(1)
        log.info("stopping")
        self._stopping.set()

    def _healthy(self) -> bool:
        return self._controller is None or self._stopping.is_set() or self._controller.healthy

    def _ready(self) -> bool:
        if self._controller is None:
            # A standby is ready: a rolling update ends the leader only once the new pod is.
            return self._options.leader_election
        return self._controller.ready and not self._stopping.is_set()

    async def _serve(self, stack: AsyncExitStack) -> None:
        metrics.set_workers(self._settings.concurrent)
        if address := self._options.metrics_address:
            runner = web.AppRunner(metrics.application(), access_log=None, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, _listen("metrics", address)).start()
        if address := self._options.health_address:
            listener = _listen("health probes", address)
            stack.enter_context(serve_probes(listener, healthy=Check(self._healthy), ready=Check(self._ready)))

    async def _lead(self, stack: AsyncExitStack) -> None:
        namespace = pod_namespace() or self._settings.runtime_namespace or self._config.namespace
        key = Key(namespace, lease_name(self._settings.watch_selector))
        cluster = await stack.enter_async_context(Cluster(self._config))
        lease = Lease(cluster.client, key, self._options.lease_times)
        metrics.set_leader(key.name, False)
        log.info("waiting for the lease", lease=str(key))
        await self._first_of(lease.acquire(), self._stopping.wait())
        if not self._stopping.is_set():
            metrics.set_leader(key.name, True)
            log.info("acquired the lease", lease=str(key), identity=lease.identity)
            self._vital.append(asyncio.create_task(lease.hold(), name="lease"))
            await self._reconcile(lambda config: _fenced(config, lease))
        # Not reached after a failure, when a write may still be on its way: the next leader then waits the lease out.
        if self._options.release_on_exit:
            await lease.release()

    async def _shadow(self) -> None:
        from kustos.controller.manager.shadow import Shadow

        self._controller = Shadow(self._settings, self._config)
        self._vital.append(asyncio.create_task(self._controller.run(), name="shadow"))
        try:
            await self._first_of(self._stopping.wait())
        finally:
            await _cancel(self._vital)

    async def _reconcile(self, fence: Fence) -> None:
        async with Cluster(fence(self._config)) as cluster:
            try:
                recorder = Recorder(
                    cluster.client, events_addr=self._options.events_addr, instance=socket.gethostname()
                )
                self._vital.append(asyncio.create_task(recorder.run(), name="recorder"))
                self._controller = Controller(self._settings, cluster, recorder, fence=fence)
                running = asyncio.create_task(self._controller.run(), name="controller")
                self._vital.append(running)
                await self._first_of(self._stopping.wait())
                self._vital.remove(running)  # It may end as soon as it has drained.
                try:
                    await self._first_of(self._controller.drain(DRAIN_TIMEOUT))
                finally:
                    await _cancel([running])
                await self._first_of(recorder.flush(FLUSH_TIMEOUT))
            finally:
                await _cancel(self._vital)

    async def _first_of(self, *steps: Coroutine[Any, Any, Any]) -> None:
        """Waits for one of the steps, unless a vital task ends first."""
        tasks = [asyncio.create_task(step) for step in steps]
        try:
            done, _ = await asyncio.wait([*tasks, *self._vital], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in [*self._vital, *tasks]:
            if task in done:
                task.result()
                if task in self._vital:
                    raise RuntimeError(f"the {task.get_name()} stopped of its own accord")


def _collect_cycles() -> None:
    """Collects garbage in full, now and then, and gives free memory back to the system.

    The collector's thresholds count objects, not bytes, and the few in a failure's traceback can hold a whole render.
    """
    gc.collect()
    # By itself glibc shrinks its heap only from the top, so the gaps that short-lived buffers leave stay resident.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
    asyncio.get_running_loop().call_later(COLLECTION_PERIOD, _collect_cycles)


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        _, stuck = await asyncio.wait(tasks, timeout=CANCEL_TIMEOUT)
        if stuck:  # The event loop would wait for them for ever as it closes.
            log.error("exiting at once: some work did not stop", tasks=[task.get_name() for task in stuck])
            os._exit(1)


def _fenced(config: ClusterConfig, lease: Lease) -> ClusterConfig:
    """Returns a configuration whose requests need the lease, even from a task that wakes before it is cancelled."""

    async def headers() -> Headers:
        credentials = await config.headers()
        lease.check()
        return credentials

    return dataclasses.replace(config, headers=headers)


def _listen(purpose: str, address: Address) -> socket.socket:
    both_families = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both_families or ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, dualstack_ipv6=both_families)
    except OSError as error:
        raise CannotListen(f"cannot serve {purpose} on {address}: {error.strerror}") from error
    log.info(f"serving {purpose}", addr=str(Address(address.host, listener.getsockname()[1])))
    return listener
