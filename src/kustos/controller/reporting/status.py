"""A draft of a Kustomization's status, and the writes of its status and metadata."""

from collections.abc import Callable
from typing import Any

import msgspec

from kustos.api.change_log import LOG_KEY, ChangeLog
from kustos.api.clock import Clock
from kustos.api.duration import format_duration
from kustos.api.errors import InventoryTooLarge
from kustos.api.kustomization import HISTORY_SIZE, Kustomization, KustomizationStatus, Snapshot
from kustos.api.meta import Condition, Json, timestamp, version_number
from kustos.api.names import FINALIZER, READY, RECONCILING, STALLED, STATUS_MANAGER
from kustos.api.pointer import pointer
from kustos.api.prune_record import BASELINE_KEY, RECORD_KEY, PruneRecord
from kustos.cache.store import Store
from kustos.controller.cache.seal import SEAL_KEY
from kustos.controller.model import Gone, Superseded
from kustos.kube.client import JSON_PATCH, Client
from kustos.kube.errors import ApiError, KubeError, is_missing
from kustos.kube.resource import KUSTOMIZATIONS

LONGEST_MESSAGE = 20_000  # bytes; the CRD allows 32,768
KEPT_END = 1000
WRITE_ATTEMPTS = 4

_CONDITION_ORDER = {STALLED: 0, RECONCILING: 1, READY: 2}


class NotSaved(KubeError):
    """A write to the Kustomization itself failed. Its manifests are not at fault, so it is retried early."""


def fit(message: str) -> str:
    """Cuts the middle out of a long message. The cause is at its beginning, or after a value that the server quotes."""
    encoded = message.encode(errors="replace")
    if len(encoded) <= LONGEST_MESSAGE:
        return encoded.decode()
    start, end = (part.decode(errors="ignore") for part in (encoded[: LONGEST_MESSAGE - KEPT_END], encoded[-KEPT_END:]))
    return f"{start}... ({len(encoded) - LONGEST_MESSAGE} more bytes cut) ...{end}"


class StatusDraft:
    """The status that one reconciliation is going to write."""

    def __init__(self, ks: Kustomization, clock: Clock) -> None:
        self.status = ks.status
        self._generation = ks.metadata.generation
        self._clock = clock

    def update(self, **fields: Any) -> None:
        self.status = msgspec.structs.replace(self.status, **fields)

    def set(self, name: str, value: bool | None, reason: str, message: str) -> None:
        """Sets a condition. A value of None is Unknown."""
        state = "Unknown" if value is None else str(value), str(reason), fit(message)
        old = self.status.condition(name)
        if old and (old.status, old.reason, old.message) == state and old.observed_generation == self._generation:
            return
        conditions = [each for each in self.status.conditions if each.type != name]
        conditions.append(Condition(name, *state, timestamp(self._clock.wall()), self._generation))
        conditions.sort(key=lambda each: (_CONDITION_ORDER.get(each.type, len(_CONDITION_ORDER)), each.type))
        self.update(conditions=tuple(conditions))

    def remove(self, *names: str) -> None:
        self.update(conditions=tuple(each for each in self.status.conditions if each.type not in names))

    def add_to_history(self, digest: str, reason: str, seconds: float, metadata: dict[str, str]) -> None:
        """Adds an entry, which reconciliations with the same render and result share."""
        history, now = self.status.history, timestamp(self._clock.wall())
        same = next((each for each in history if (each.digest, each.last_reconciled_status) == (digest, reason)), None)
        first, total = (same.first_reconciled, same.total_reconciliations) if same else (now, 0)
        snapshot = Snapshot(digest, first, now, format_duration(seconds), str(reason), total + 1, metadata)
        older = (
            _with_keys(each, (RECORD_KEY, BASELINE_KEY, LOG_KEY, SEAL_KEY), {})
            for each in history
            if each is not same and each.digest
        )
        self.update(history=(snapshot, *older)[:HISTORY_SIZE])

    def set_record(self, record: PruneRecord, *, essential: bool) -> None:
        """Puts the prune record into the newest history entry.

        Where there is none yet, an `essential` record gets an entry with no digest, which the first real one replaces.
        """
        if essential and not self.status.history:
            ready = self.status.condition(READY)
            self.add_to_history("", ready.reason if ready else "", 0, {})
        if history := self.status.history:
            newest = _with_keys(history[0], (RECORD_KEY, BASELINE_KEY), record.as_metadata())
            self.update(history=(newest, *history[1:]))

    def set_log(self, log: ChangeLog, *, always: bool) -> None:
        """Puts the change log into the newest history entry. Unless `always`, only where it adds to the history."""
        if history := self.status.history:
            keys = log.as_metadata() if always or log.adds_to(history) else {}
            self.update(history=(_with_keys(history[0], (LOG_KEY,), keys), *history[1:]))


def _with_keys(snapshot: Snapshot, old: tuple[str, ...], new: dict[str, str]) -> Snapshot:
    others = {key: value for key, value in (snapshot.metadata or {}).items() if key not in old}
    return msgspec.structs.replace(snapshot, metadata=(others | new) or None)


class KustomizationWriter:
    """Writes to one Kustomization, and never to another that has been created under its name.

    A status write replaces the whole status, so it must be based on what is stored. It first names the resourceVersion
    that is known. If that is outdated, a live read shows whether the edit was harmless, or whether the inventory is not
    the one that this reconciliation began with, as after a restore of etcd.
    """

    def __init__(self, client: Client, store: Store[Kustomization], ks: Kustomization) -> None:
        self._client = client
        self._store = store
        self._known = ks

    @property
    def latest(self) -> Kustomization:
        """The newest version known. Raises Gone."""
        ks = self._store.get(self._known.key)
        if ks is None or ks.metadata.uid != self._known.metadata.uid:
            raise Gone
        return ks

    async def save(self, status: KustomizationStatus) -> None:
        """Writes a status, unless it is stored already. Raises Superseded, InventoryTooLarge or NotSaved."""

        def operations(ks: Kustomization, is_fresh: bool) -> list[Json]:
            version, known = ks.metadata.resource_version, self._known
            rewound = version_number(version) < version_number(known.metadata.resource_version)
            if rewound or ks.status.inventory not in (known.status.inventory, status.inventory):
                raise Superseded
            if ks.status == status:
                return []
            write: Json = {"op": "add", "path": "/status", "value": status}
            return (
                [write] if is_fresh else [{"op": "test", "path": "/metadata/resourceVersion", "value": version}, write]
            )

        await self._patch(operations, "status")
        self._known = self._store.get(self._known.key) or self._known

    async def set_finalizer(self, present: bool) -> None:
        def operations(ks: Kustomization, _is_fresh: bool) -> list[Json]:
            finalizers = ks.metadata.finalizers
            if present and ks.is_deleting and FINALIZER not in finalizers:
                raise Gone
            if (FINALIZER in finalizers) == present:
                return []
            wanted = [*finalizers, FINALIZER] if present else [each for each in finalizers if each != FINALIZER]
            # The test keeps other controllers' finalizers from being lost.
            return [
                {"op": "test", "path": "/metadata/finalizers", "value": finalizers or None},
                {"op": "add", "path": "/metadata/finalizers", "value": wanted},
            ]

        await self._patch(operations)

    async def remove_annotation(self, name: str, value: str) -> None:
        path = pointer("metadata", "annotations", name)
        removal: list[Json] = [{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]
        await self._patch(lambda ks, _is_fresh: removal if ks.metadata.annotation(name) == value else [])

    async def _patch(self, operations_for: Callable[[Kustomization, bool], list[Json]], subresource: str = "") -> None:
        key, uid = self._known.key, self._known.metadata.uid
        try:
            for attempt in range(1, WRITE_ATTEMPTS + 1):
                if not (operations := operations_for(self.latest, attempt > 1)):
                    return
                try:
                    reply = await self._client.request(
                        "PATCH",
                        KUSTOMIZATIONS.path(*key, subresource),
                        params={"fieldManager": STATUS_MANAGER},
                        body=[{"op": "test", "path": "/metadata/uid", "value": uid}, *operations],
                        content_type=JSON_PATCH,
                    )
                    self._store.from_reply(reply)
                    return
                except ApiError as error:
                    # A failed test is a 422, and only a fresh read tells which one failed.
                    if error.code not in (409, 422) or attempt == WRITE_ATTEMPTS:
                        raise
                await self._store.refresh(key, self._client.request("GET", KUSTOMIZATIONS.path(*key)))
        except KubeError as error:
            if is_missing(error):
                raise Gone from error
            if isinstance(error, ApiError) and error.too_large and subresource:
                remedy = "split its objects over several Kustomizations"
                raise InventoryTooLarge(f"the inventory is too large to store ({error}); {remedy}") from error
            raise NotSaved(f"failed to update {subresource or 'metadata'}: {error}", transient=True) from error
