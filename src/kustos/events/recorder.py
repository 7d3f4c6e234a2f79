"""Takes events from reconciliations without making them wait, and delivers them in the background."""

import asyncio
import math
import time
from collections.abc import Container, Mapping
from contextlib import suppress

import structlog
from prometheus_client import Counter

from kustos.api.backoff import backoff
from kustos.api.kustomization import Kustomization
from kustos.api.names import API_VERSION, KIND
from kustos.events.backlog import Backlog
from kustos.events.event import ANNOTATION_PREFIX, Event, fit_message
from kustos.events.series import SeriesBook
from kustos.events.sinks import KubernetesSink, NotificationSink, Sink, Undelivered
from kustos.kube.client import Client

log = structlog.get_logger()

SENDERS = 4
RETRIES = 4
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 8.0
OVERFLOW_LOG_PERIOD = 60.0

_DROPPED = Counter("kustos_events_dropped_total", "Events given up on.", ["sink", "cause"])


class Recorder:
    def __init__(self, client: Client, *, events_addr: str = "", instance: str = "") -> None:
        self._book = SeriesBook()
        # Each sink has its own queue, so that one that is down holds back nothing for the other.
        self._outboxes = [_Outbox(KubernetesSink(client, self._book))]
        if events_addr:
            self._outboxes.append(_Outbox(NotificationSink(events_addr, instance)))

    def emit(
        self, obj: Kustomization, *, severity: str, reason: str, message: str, metadata: Mapping[str, str] | None = None
    ) -> None:
        """Queues an event for delivery.

        `severity` is "info" or "error". The keys of `metadata` are sent as they are, so they carry their group.
        """
        meta = obj.metadata
        forwarded = {key: value for key, value in (meta.annotations or {}).items() if key.startswith(ANNOTATION_PREFIX)}
        event = Event(
            involved={
                "kind": KIND,
                "namespace": meta.namespace,
                "name": meta.name,
                "uid": meta.uid,
                "apiVersion": API_VERSION,
                "resourceVersion": meta.resource_version,
            },
            is_error=severity == "error",
            reason=str(reason or severity),
            message=fit_message(message),
            metadata={**(metadata or {}), **forwarded},
            time=time.time(),
        )
        for outbox in self._outboxes:
            outbox.backlog.put(event)

    def retain(self, uids: Container[str]) -> None:
        """Forgets the Events of all other Kustomizations."""
        self._book.retain(uids)

    async def run(self) -> None:
        """Delivers until it is cancelled."""
        try:
            async with asyncio.TaskGroup() as senders:
                for outbox in self._outboxes * SENDERS:
                    senders.create_task(outbox.send_forever())
        finally:
            for outbox in self._outboxes:
                await outbox.sink.close()

    async def flush(self, timeout: float) -> None:
        """Waits, while `run` goes on, until nothing is left to deliver or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for outbox in self._outboxes:
                    await outbox.backlog.emptied()


class _Outbox:
    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.backlog = Backlog(self._overflowed)
        self._overflow_logged = -math.inf
        # Prometheus sees no increase in a series that begins above zero.
        for cause in ("undelivered", "queue_full"):
            _DROPPED.labels(sink.name, cause)

    async def send_forever(self) -> None:
        while True:
            event = await self.backlog.take()
            try:
                await self._deliver(event)
            except Exception as error:
                _DROPPED.labels(self.sink.name, "undelivered").inc()
                log.error(
                    "unable to record event",
                    sink=self.sink.name,
                    name=event.involved["name"],
                    namespace=event.involved["namespace"],
                    error=error,
                    exc_info=not isinstance(error, Undelivered),
                )
            finally:
                self.backlog.done(event)

    async def _deliver(self, event: Event) -> None:
        for attempt in range(RETRIES + 1):
            try:
                return await self.sink.send(event, again=attempt > 0)
            except Undelivered as error:
                if attempt == RETRIES or not error.retry:
                    raise
                await asyncio.sleep(backoff(attempt, FIRST_PAUSE, LONGEST_PAUSE))
        return None

    def _overflowed(self, _event: Event) -> None:
        _DROPPED.labels(self.sink.name, "queue_full").inc()
        if time.monotonic() - self._overflow_logged > OVERFLOW_LOG_PERIOD:
            self._overflow_logged = time.monotonic()
            log.error("the event queue is full; dropping the oldest routine events", sink=self.sink.name)
