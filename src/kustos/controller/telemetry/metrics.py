"""Prometheus metrics, under the names and labels that Flux's dashboards query."""

import asyncio
import time
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate

from aiohttp import web
from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics, generate_latest

from kustos.api.extensions import is_pinned
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import PRUNE_DEFERRED
from kustos.api.prune_record import deferred_entries

disable_created_metrics()  # type: ignore[no-untyped-call]

CONTROLLER = "kustomization"
RESULTS = ("success", "error", "requeue", "requeue_after")

_QUEUE = {"name": CONTROLLER, "controller": CONTROLLER}
_QUEUE_BUCKETS = tuple(10.0**exponent for exponent in range(-8, 4))
_RUN_BUCKETS = (
    *(0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5),
    *(1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60),
)

_runs = Counter("controller_runtime_reconcile_total", "Reconciliations, by result.", ["controller", "result"])
_runs_by_result = {result: _runs.labels(CONTROLLER, result) for result in RESULTS}
_errors = Counter("controller_runtime_reconcile_errors_total", "Reconciliations with an error.", ["controller"]).labels(
    CONTROLLER
)
_run_time = Histogram(
    "controller_runtime_reconcile_time_seconds", "Length of a reconciliation.", ["controller"], buckets=_RUN_BUCKETS
).labels(CONTROLLER)
_workers = Gauge("controller_runtime_max_concurrent_reconciles", "The value of --concurrent.", ["controller"]).labels(
    CONTROLLER
)
_active = Gauge("controller_runtime_active_workers", "Reconciliations that hold a worker.", ["controller"]).labels(
    CONTROLLER
)
_depth = Gauge("workqueue_depth", "Kustomizations waiting for a worker.", list(_QUEUE)).labels(**_QUEUE)
_adds = Counter("workqueue_adds_total", "Kustomizations put in the queue.", list(_QUEUE)).labels(**_QUEUE)
_retries = Counter(
    "workqueue_retries_total", "Reconciliations that ended with a timer for the next.", list(_QUEUE)
).labels(**_QUEUE)
_queue_time = Histogram(
    "workqueue_queue_duration_seconds", "Time spent waiting for a worker.", list(_QUEUE), buckets=_QUEUE_BUCKETS
).labels(**_QUEUE)
_work_time = Histogram(
    "workqueue_work_duration_seconds", "Length of a reconciliation.", list(_QUEUE), buckets=_QUEUE_BUCKETS
).labels(**_QUEUE)
_run_starts: dict[object, float] = {}
Gauge("workqueue_longest_running_processor_seconds", "Age of the oldest unfinished run.", list(_QUEUE)).labels(
    **_QUEUE
).set_function(lambda: max(_run_ages(), default=0))
Gauge("workqueue_unfinished_work_seconds", "Sum of the ages of the unfinished runs.", list(_QUEUE)).labels(
    **_QUEUE
).set_function(lambda: sum(_run_ages()))
_leader = Gauge("leader_election_master_status", "1 while this process holds the lease, else 0.", ["name"])
_longest_stall = Gauge("kustos_event_loop_longest_stall_seconds", "The longest that a timer has been late.")
_deferred = Gauge("kustos_deferred_deletions", "Objects whose deletion is deferred.", ["name", "namespace", "reason"])
_deferred_reasons: dict[Key, set[str]] = {}
_pinned = Gauge("kustos_pinned", "1 for a Kustomization that is pinned to a kept revision.", ["name", "namespace"])
_pinned_keys: set[Key] = set()


class ObjectHistogram:
    """One histogram for each Kustomization, in a dozen doubles rather than a dozen locked Python objects."""

    NAME = "gotk_reconcile_duration_seconds"
    HELP = "Length of a reconciliation, for each Kustomization."
    # Ten steps from 0.01 to 1800. A dashboard may select on `le`, so each is spelled as upstream prints it.
    BOUNDS = (
        *(0.01, 0.038363583488692544, 0.1471764538093883, 0.5646216173286169, 2.166090855590701),
        *(8.309900738254731, 31.879757075478317, 122.30217221643493, 469.19495946736544, 1799.9999999999986),
    )
    OBJECTS_PER_CHUNK = 200

    def __init__(self) -> None:
        self._cells: dict[tuple[str, str], array[float]] = {}  # A count for each bucket and for +Inf, then the sum.

    def observe(self, name: str, namespace: str, seconds: float) -> None:
        cells = self._cells.get((name, namespace))
        if cells is None:
            cells = self._cells[name, namespace] = array("d", [0.0] * (len(self.BOUNDS) + 2))
        cells[bisect_left(self.BOUNDS, seconds)] += 1
        cells[-1] += seconds

    def forget(self, name: str, namespace: str) -> None:
        self._cells.pop((name, namespace), None)

    def chunks(self) -> Iterator[bytes]:
        """Yields the text format, in pieces. Objects may come and go between two pieces."""
        yield f"# HELP {self.NAME} {self.HELP}\n# TYPE {self.NAME} histogram\n".encode()
        endings = [f',le="{bound}"}} ' for bound in (*self.BOUNDS, "+Inf")]
        keys = list(self._cells)
        for start in range(0, len(keys), self.OBJECTS_PER_CHUNK):
            lines: list[str] = []
            for name, namespace in keys[start : start + self.OBJECTS_PER_CHUNK]:
                if (cells := self._cells.get((name, namespace))) is None:
                    continue
                # Kubernetes names hold nothing that needs escaping.
                labels = f'{{kind="Kustomization",name="{name}",namespace="{namespace}"'
                bucket = f"{self.NAME}_bucket{labels}"
                counts = list(accumulate(map(int, cells[:-1])))
                lines += [f"{bucket}{ending}{count}\n" for ending, count in zip(endings, counts, strict=True)]
                lines.append(f"{self.NAME}_sum{labels}}} {cells[-1]}\n{self.NAME}_count{labels}}} {counts[-1]}\n")
            yield "".join(lines).encode()


_durations = ObjectHistogram()


@contextmanager
def reconciliation_in_progress() -> Iterator[None]:
    token = object()
    _run_starts[token] = time.monotonic()
    try:
        yield
    finally:
        del _run_starts[token]


def _run_ages() -> list[float]:
    now = time.monotonic()
    return [now - start for start in _run_starts.values()]


def record_reconciliation(name: str, namespace: str, seconds: float, result: str) -> None:
    """Counts a reconciliation. `result` is one of RESULTS, and is `requeue_after` where a timer is set for the next."""
    _durations.observe(name, namespace, seconds)
    _runs_by_result[result].inc()
    _run_time.observe(seconds)
    _work_time.observe(seconds)
    if result == "error":
        _errors.inc()
    if result != "success":
        _retries.inc()


def forget(name: str, namespace: str) -> None:
    _durations.forget(name, namespace)


def track_status(key: Key, ks: Kustomization | None) -> None:
    """Sets the gauges of pins and deferred deletions from a Kustomization's status, or with None, drops them."""
    if ks and is_pinned(ks):
        _pinned.labels(key.name, key.namespace).set(1)
        _pinned_keys.add(key)
    elif key in _pinned_keys:
        _pinned.remove(key.name, key.namespace)
        _pinned_keys.remove(key)
    for reason in _deferred_reasons.pop(key, ()):
        _deferred.remove(key.name, key.namespace, reason)
    if ks and ks.status.condition(PRUNE_DEFERRED):
        for deferral in deferred_entries(ks).values():
            _deferred_reasons.setdefault(key, set()).add(deferral.cause)
            _deferred.labels(key.name, key.namespace, deferral.cause).inc()


def set_longest_stall(seconds: float) -> None:
    _longest_stall.set(seconds)


def observe_queue_wait(seconds: float) -> None:
    _queue_time.observe(seconds)


def count_queue_add() -> None:
    _adds.inc()


def track_queue(depth: Callable[[], int], active: Callable[[], int]) -> None:
    """Has each scrape ask how many Kustomizations wait for a worker, and how many hold one."""
    _depth.set_function(depth)
    _active.set_function(active)


def set_workers(concurrent: int) -> None:
    _workers.set(concurrent)


def set_leader(lease: str, leading: bool) -> None:
    _leader.labels(lease).set(leading)


def application() -> web.Application:
    app = web.Application()
    app.router.add_get("/metrics", _scrape, allow_head=False)
    return app


async def _scrape(request: web.Request) -> web.StreamResponse:
    """Streams the page, since at 20,000 Kustomizations it is 30 MB, and lets other tasks run between pieces."""
    response = web.StreamResponse(headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
    gzip = None
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        response.headers["Content-Encoding"] = "gzip"
        gzip = zlib.compressobj(level=1, wbits=31)
    try:
        await response.prepare(request)
        for chunk in _page():
            await response.write(gzip.compress(chunk) if gzip else chunk)
            await asyncio.sleep(0)
        await response.write_eof(gzip.flush() if gzip else b"")
    except ConnectionError:  # The scraper gave up.
        response.force_close()
    return response


def _page() -> Iterator[bytes]:
    yield generate_latest()
    yield from _durations.chunks()
