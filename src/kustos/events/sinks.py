"""The two places that an event goes."""

import asyncio
from typing import Protocol

import aiohttp
import msgspec
from yarl import URL

from kustos.api.errors import describe
from kustos.api.meta import Json, Key
from kustos.api.names import CONTROLLER
from kustos.events.event import Event
from kustos.events.notification import notification_for
from kustos.events.series import Series, SeriesBook
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError, Unreachable
from kustos.kube.resource import EVENTS
from kustos.network.session import Session

POST_TIMEOUT = 5.0


class Undelivered(Exception):
    def __init__(self, cause: str, *, retry: bool) -> None:
        super().__init__(cause)
        self.retry = retry


class Sink(Protocol):
    name: str

    async def send(self, event: Event, *, again: bool) -> None:
        """Delivers an event.

        `again` marks a retry of the last event sent for this Kustomization. Raises Undelivered.
        """

    async def close(self) -> None: ...


class KubernetesSink:
    """Writes core/v1 Events, which `flux events` and `kubectl describe` show."""

    name = "kubernetes"

    def __init__(self, client: Client, book: SeriesBook) -> None:
        self._client = client
        self._book = book

    async def send(self, event: Event, *, again: bool) -> None:
        entry = self._book.enter(event, again=again)
        if entry is None:
            return
        try:
            await self._write(event, *entry)
        except ApiError as error:
            # A namespace on its way out takes no Events, and its Kustomizations are finalized all the same.
            if not (error.code == 404 or (error.code == 403 and "being terminated" in str(error))):
                raise Undelivered(str(error), retry=error.transient or error.code >= 500) from error
        except KubeError as error:
            raise Undelivered(str(error), retry=isinstance(error, Unreachable)) from error

    async def close(self) -> None:
        """Does nothing, because the client is its owner's to close."""

    async def _write(self, event: Event, series: Series, message: str) -> None:
        namespace = event.involved["namespace"]
        latest = {"count": series.count, "message": message, "lastTimestamp": event.timestamp}
        if series.stored:
            # The revision in the annotations must be the message's, so they are replaced and not merged.
            patch = [{"op": "add", "path": f"/{field}", "value": value} for field, value in latest.items()]
            patch.append({"op": "add", "path": "/metadata/annotations", "value": event.metadata})
            try:
                await self._client.patch(EVENTS, Key(namespace, series.name), patch, manager=CONTROLLER)
                return
            except ApiError as error:
                if error.code != 404:  # Events expire.
                    raise
        body: Json = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name, "annotations": event.metadata},
            "involvedObject": event.involved,
            "type": "Warning" if event.is_error else "Normal",
            "reason": event.reason,
            "firstTimestamp": series.first_timestamp,
            "source": {"component": CONTROLLER},
            "reportingComponent": CONTROLLER,
        }
        try:
            await self._client.request("POST", EVENTS.path(namespace), body=body | latest)
        except ApiError as error:
            if error.code != 409:  # An earlier try arrived, and its answer did not.
                raise
        series.stored = True


class NotificationSink:
    """Posts to notification-controller, which turns events into alerts and commit statuses."""

    name = "notification"

    def __init__(self, address: str, instance: str) -> None:
        self._url = URL(address)
        self._instance = instance
        self._session: Session | None = None

    async def send(self, event: Event, *, again: bool) -> None:
        body = notification_for(event, self._instance)
        if self._session is None:
            self._session = Session(headers={"Content-Type": "application/json"})
        try:
            async with (
                asyncio.timeout(POST_TIMEOUT),
                await self._session.follow("POST", self._url, msgspec.json.encode(body)) as reply,
            ):
                await reply.read()
        except aiohttp.ClientResponseError as error:  # Its text holds the URL, and so perhaps a password.
            raise Undelivered(error.message, retry=True) from None
        except ValueError as error:  # A bad proxy, or a bad redirect.
            raise Undelivered(describe(error), retry=False) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Undelivered(describe(error), retry=True) from error
        # 429 is how the receiver says that it has seen this event lately.
        if reply.status >= 400 and reply.status != 429:
            raise Undelivered(f"the receiver answered {reply.status}", retry=reply.status >= 500)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None
