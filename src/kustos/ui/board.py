"""One small row for each Kustomization, kept up to date by a watch."""

import asyncio
import contextlib
from collections.abc import Iterator

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diagnose.graph import needs_of
from kustos.diagnose.summary import Phase, badges, short_revision, summarize
from kustos.kube.client import Client
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.kube.watcher import Scope, Watcher

AUDIT_INTERVAL = 60.0
LONGEST_MESSAGE = 200

_decode = msgspec.json.Decoder(Kustomization).decode


class Row(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    state: str
    reason: str
    message: str
    needs: tuple[str, ...] = ()
    badges: tuple[str, ...] = ()

    @classmethod
    def of(cls, ks: Kustomization) -> "Row":
        summary = summarize(ks)
        message = short_revision(summary.message.partition("\n")[0])[:LONGEST_MESSAGE]
        return cls(str(ks.key), summary.phase, summary.reason, message, needs_of(ks), badges(ks))


class Subscription:
    """The rows that one browser has yet to hear of. A slow one costs a set of keys, not a queue."""

    def __init__(self, keys: set[Key]) -> None:
        self.keys = keys
        self.stale = asyncio.Event()


class Board:
    def __init__(self, client: Client, namespace: str, selector: str) -> None:
        self.rows: dict[Key, Row] = {}
        scope = Scope(KUSTOMIZATIONS, namespace, selector)
        self.watcher = Watcher(client, scope, self.receive, audit_interval=AUDIT_INTERVAL)
        self._subscriptions: set[Subscription] = set()

    def receive(self, key: Key, body: bytes | None) -> None:
        if body is None:
            self.rows.pop(key, None)
        else:
            try:
                row = Row.of(_decode(body))
            except msgspec.ValidationError as error:
                row = Row(str(key), Phase.FAILED, "Unreadable", str(error))
            if self.rows.get(key) == row:
                return
            self.rows[key] = row
        for subscription in self._subscriptions:
            subscription.keys.add(key)
            subscription.stale.set()

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        subscription = Subscription(set(self.rows))
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def take(self, subscription: Subscription) -> tuple[list[Row], list[str]]:
        """The rows that changed, and the ids of those that are gone."""
        keys, subscription.keys = subscription.keys, set()
        subscription.stale.clear()
        return [self.rows[key] for key in keys if key in self.rows], [str(key) for key in keys if key not in self.rows]
