"""One run's draft of a Kustomization's status, and the writes of status and metadata.

No write names a resourceVersion, so none can conflict with a stale read. Each tests the UID instead.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from kustos.api.duration import format_duration
from kustos.api.kustomization import Inventory, InventoryEntry, Kustomization, Snapshot
from kustos.api.meta import Condition, Json, timestamp
from kustos.api.names import FINALIZER, READY, RECONCILING, STALLED, STATUS_MANAGER
from kustos.controller.outcomes import Gone
from kustos.controller.store import Store
from kustos.kube.client import JSON_PATCH, Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS

LONGEST_MESSAGE = 20_000  # bytes; the CRD allows 32,768
KEPT_END = 1000
HISTORY_SIZE = 5
WRITE_ATTEMPTS = 4

_CONDITION_ORDER = {STALLED: 0, RECONCILING: 1, READY: 2}


class NotSaved(KubeError):
    """A write to the Kustomization itself failed. Its manifests are not at fault, so it is retried early."""


def fit(message: str) -> str:
    """Keeps the beginning, where the cause is, and the very end: the server quotes a bad value before it says why."""
    encoded = message.encode(errors="replace")
    if len(encoded) <= LONGEST_MESSAGE:
        return encoded.decode()
    start, end = (part.decode(errors="ignore") for part in (encoded[: LONGEST_MESSAGE - KEPT_END], encoded[-KEPT_END:]))
    return f"{start}... ({len(encoded) - LONGEST_MESSAGE} more bytes cut) ...{end}"


class Status:
    def __init__(self, client: Client, store: Store[Kustomization], ks: Kustomization) -> None:
        self.draft = ks.status
        self._client = client
        self._store = store
        self._ks = ks

    @property
    def latest(self) -> Kustomization:
        """The newest version known of the run's Kustomization."""
        ks = self._store.get(self._ks.key)
        if ks is None or ks.metadata.uid != self._ks.metadata.uid:
            raise Gone
        return ks

    @property
    def inventory(self) -> dict[str, str]:
        """API versions by id. A copy."""
        return {entry.id: entry.v for entry in self.draft.entries}

    def set_inventory(self, versions: dict[str, str]) -> None:
        self.update(inventory=Inventory(tuple(InventoryEntry(*entry) for entry in versions.items())))

    def update(self, **fields: Any) -> None:
        self.draft = msgspec.structs.replace(self.draft, **fields)

    def set(self, name: str, value: bool | None, reason: str, message: str) -> None:
        """A value of None is Unknown."""
        state = "Unknown" if value is None else str(value), str(reason), fit(message)
        generation, old = self._ks.metadata.generation, self.draft.condition(name)
        if old and (old.status, old.reason, old.message) == state and old.observed_generation == generation:
            return
        conditions = [each for each in self.draft.conditions if each.type != name]
        conditions.append(Condition(name, *state, timestamp(), generation))
        conditions.sort(key=lambda each: (_CONDITION_ORDER.get(each.type, len(_CONDITION_ORDER)), each.type))
        self.update(conditions=tuple(conditions))

    def remove(self, *names: str) -> None:
        self.update(conditions=tuple(each for each in self.draft.conditions if each.type not in names))

    def record(self, digest: str, reason: str, seconds: float, metadata: dict[str, str]) -> None:
        """Adds to the history, where runs with the same render and result share an entry."""
        history, now = self.draft.history, timestamp()
        same = next((each for each in history if (each.digest, each.last_reconciled_status) == (digest, reason)), None)
        first, total = (same.first_reconciled, same.total_reconciliations) if same else (now, 0)
        snapshot = Snapshot(digest, first, now, format_duration(seconds), str(reason), total + 1, metadata)
        self.update(history=(snapshot, *(each for each in history if each is not same))[:HISTORY_SIZE])

    async def save(self) -> None:
        if self.draft != self.latest.status:
            await self._patch(lambda _: [{"op": "add", "path": "/status", "value": self.draft}], "status")

    async def set_finalizer(self, present: bool) -> None:
        def patch(ks: Kustomization) -> list[Json]:
            finalizers = ks.metadata.finalizers
            if present and ks.metadata.deletion_timestamp and FINALIZER not in finalizers:
                raise Gone
            if (FINALIZER in finalizers) == present:
                return []
            wanted = [*finalizers, FINALIZER] if present else [each for each in finalizers if each != FINALIZER]
            # The test keeps other controllers' finalizers from being lost.
            return [
                {"op": "test", "path": "/metadata/finalizers", "value": finalizers or None},
                {"op": "add", "path": "/metadata/finalizers", "value": wanted},
            ]

        await self._patch(patch)

    async def remove_annotation(self, name: str, value: str) -> None:
        path = f"/metadata/annotations/{name.replace('/', '~1')}"
        removal: list[Json] = [{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]
        await self._patch(lambda ks: removal if ks.metadata.annotation(name) == value else [])

    async def _patch(self, operations_for: Callable[[Kustomization], list[Json]], subresource: str = "") -> None:
        key, uid = self._ks.key, self._ks.metadata.uid
        try:
            for attempts_left in reversed(range(WRITE_ATTEMPTS)):
                if not (operations := operations_for(self.latest)):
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
                    if error.code not in (409, 422) or not attempts_left:
                        raise
                self._store.from_reply(await self._client.request("GET", KUSTOMIZATIONS.path(*key)))
        except KubeError as error:
            if isinstance(error, ApiError) and error.object_missing:
                raise Gone from error
            raise NotSaved(f"failed to update {subresource or 'metadata'}: {error}") from error
