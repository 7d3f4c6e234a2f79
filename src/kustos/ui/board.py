"""One small row for each Kustomization and each source, kept up to date by watches."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import SOURCE_GROUP
from kustos.api.refs import KUSTOMIZATION_KIND, ObjectRef
from kustos.api.sources import SOURCE_PLURALS
from kustos.diagnose.fleet import APPS_GROUP, Fleet, Member, state_of
from kustos.diagnose.graph import needs_of
from kustos.diagnose.sources import summarize_source, without_credentials
from kustos.diagnose.summary import Phase, short_revision, summarize
from kustos.health import State
from kustos.health.view import View
from kustos.kube.client import Cluster
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.kube.watcher import Scope, Watcher
from kustos.ui.feeds import AUDIT_INTERVAL, Feeds
from kustos.ui.pulse import Pulse

LONGEST_MESSAGE = 200
LONGEST_SOURCE_MESSAGE = 2000

_decode = msgspec.json.Decoder(Kustomization).decode


class Row(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    state: str
    reason: str
    message: str
    needs: tuple[str, ...] = ()
    badges: tuple[str, ...] = ()
    source: str = ""
    path: str = ""

    @classmethod
    def of(cls, ks: Kustomization) -> "Row":
        """Returns a row that has no badges yet."""
        summary, (kind, source) = summarize(ks), ks.source_key
        message = short_revision(summary.message.partition("\n")[0])[:LONGEST_MESSAGE]
        return cls(
            str(ks.key), summary.phase, summary.reason, message, needs_of(ks), (), f"{kind}/{source}", ks.spec.path
        )


class SourceRow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    id: str
    state: str
    reason: str
    message: str
    revision: str = ""
    url: str = ""

    @classmethod
    def of(cls, source: Json) -> "SourceRow":
        summary, view = summarize_source(source), View(source)
        message = summary.message[:LONGEST_SOURCE_MESSAGE]
        url = without_credentials(view.text("spec.url") or view.text("spec.endpoint"))
        return cls(
            str(ObjectRef.of(source)),
            summary.phase,
            summary.reason,
            message,
            view.text("status.artifact.revision"),
            url,
        )


class Subscription:
    """The rows that one browser has yet to hear of. A slow one costs a set of keys, not a queue."""

    def __init__(self, keys: set[Key], sources: set[ObjectRef]) -> None:
        self.keys = keys
        self.sources = sources
        self.stale = asyncio.Event()


class Board:
    def __init__(self, cluster: Cluster, namespace: str, selector: str) -> None:
        self.rows: dict[Key, Row] = {}
        self.sources: dict[ObjectRef, SourceRow] = {}
        self.pulse = Pulse(cluster.client, namespace)
        self._scope = Scope(KUSTOMIZATIONS, namespace, selector)
        self._watcher = Watcher(cluster.client, self._scope, self._receive, audit_interval=AUDIT_INTERVAL)
        self._feeds = Feeds(cluster, self._receive_object)
        self._fleet = Fleet()
        self._subscriptions: set[Subscription] = set()
        # Sources and workloads that are referred to, and not known to exist or to be missing.
        self._unseen: set[ObjectRef] = set()
        for kind in SOURCE_PLURALS:
            self._feeds.want((SOURCE_GROUP, kind))

    @property
    def status(self) -> Json:
        return {
            "namespace": self._scope.namespace,
            "selector": self._scope.selector,
            "synced": self._watcher.synced.is_set(),
            "error": self.pulse.problem or str(self._watcher.failure or ""),
            "unwatched": self._feeds.unwatched,
        }

    async def run(self) -> None:
        """Watches until it is cancelled. After the server has been away, all watches begin anew."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.pulse.run())
            while True:
                watches = [group.create_task(each.run()) for each in (self._watcher, self._feeds)]
                await self.pulse.recovery()
                self._watcher.synced.clear()
                for task in watches:
                    task.cancel()
                await asyncio.wait(watches)

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        subscription = Subscription(set(self.rows), set(self.sources))
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def take(self, subscription: Subscription) -> Json:
        """Returns the rows that changed, and the ids of those that are gone."""
        self._update_badges(self._fleet.find_cycles())
        for ref in [each for each in self._unseen if self._feeds.covers(each)]:
            self._receive_object(ref, None)
        keys, sources = subscription.keys, subscription.sources
        subscription.keys, subscription.sources = set(), set()
        subscription.stale.clear()
        return {
            "rows": [self.rows[key] for key in keys if key in self.rows],
            "removed": [str(key) for key in keys if key not in self.rows],
            "sources": [self.sources[ref] for ref in sources if self._shows(ref)],
            "removedSources": [str(ref) for ref in sources if not self._shows(ref)],
        }

    def _shows(self, source: ObjectRef) -> bool:
        """Whether a source is shown: it is in use, or it exists and the page's scope takes it in."""
        row, scope = self.sources.get(source), self._scope
        if row is None or source in self._fleet.users:
            return row is not None
        return row.state != State.NOT_FOUND and not scope.selector and scope.namespace in ("", source.namespace)

    def _receive(self, key: Key, body: bytes | None) -> None:
        row, member, old = None, None, self._fleet.members.get(key)
        if body is not None:
            try:
                ks = _decode(body)
                row, member = Row.of(ks), Member.of(ks)
            except msgspec.ValidationError as error:
                row = Row(str(key), Phase.FAILED, "Unreadable", str(error))
        self._fleet.put(key, member)
        self._put(key, row)
        self._update_badges(self._fleet.observe(ObjectRef(*key, *KUSTOMIZATION_KIND), row.state if row else None))
        if (old and old.source) != (member and member.source):
            self._announce(sources=[each.source for each in (old, member) if each])
        if member:
            self._follow(member)

    def _follow(self, member: Member) -> None:
        sees_all = not (self._scope.namespace or self._scope.selector)
        for ref in member.watched:
            if not (sees_all and ref.group_kind == KUSTOMIZATION_KIND):
                self._feeds.want(ref.group_kind, ref.namespace)
            if ref.group in (SOURCE_GROUP, APPS_GROUP) and not self._fleet.knows(ref):
                self._unseen.add(ref)

    def _receive_object(self, ref: ObjectRef, obj: Json | None) -> None:
        self._unseen.discard(ref)
        if ref.group != SOURCE_GROUP:
            absent = State.NOT_FOUND if ref in self._fleet.users else None
            return self._update_badges(self._fleet.observe(ref, state_of(obj) if obj else absent))
        row = SourceRow.of(obj) if obj else SourceRow(str(ref), State.NOT_FOUND, "", "it does not exist")
        if self.sources.get(ref) != row:
            self.sources[ref] = row
            self._announce(sources=[ref])
        return self._update_badges(self._fleet.observe(ref, row.state))

    def _update_badges(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._put(key, self.rows.get(key))

    def _put(self, key: Key, row: Row | None) -> None:
        if row and key in self._fleet.members:
            row = msgspec.structs.replace(row, badges=self._fleet.badges(key))
        if self.rows.pop(key, None) != row:
            self._announce(keys=[key])
        if row:
            self.rows[key] = row

    def _announce(self, keys: Iterable[Key] = (), sources: Iterable[ObjectRef] = ()) -> None:
        for subscription in self._subscriptions:
            subscription.keys.update(keys)
            subscription.sources.update(sources)
            subscription.stale.set()
