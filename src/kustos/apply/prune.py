"""Deletes inventory entries, but only objects that are still ours and exactly as they were read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kustos.api.meta import Json, Key
from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE
from kustos.api.objects import Mark, marks_of
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.apply.commit import CONFLICT_ATTEMPTS
from kustos.apply.order import by_kind, sort_key
from kustos.apply.step import scoped
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, NoSuchKind, Unreachable
from kustos.kube.resource import Resource

# For each kind, in one prune.
MOST_TIME_OUTS = 8


class Candidate(NamedTuple):
    """A live object of ours that is no longer wanted."""

    id: str
    ref: ObjectRef
    resource: Resource
    uid: str
    resource_version: str
    terminating: bool
    # For a CRD, the group and kind that would go with it.
    defines: tuple[str, str] | None


@dataclass
class Pruning:
    """What became of each stale entry. One that is in none of these was already gone."""

    candidates: list[Candidate] = field(default_factory=list)
    deleted: list[Candidate] = field(default_factory=list)
    # Left alive and forgotten, with the reason.
    released: dict[ObjectRef, str] = field(default_factory=dict)
    # By inventory id. These stay in the inventory.
    failures: dict[str, tuple[str, Exception]] = field(default_factory=dict)


class Pruner:
    def __init__(self, client: TenantClient, owner: Key, concurrency: int) -> None:
        self.result = Pruning()
        self._client = client
        self._owner = owner
        self._concurrency = concurrency
        self._unreachable: Unreachable | None = None
        self._time_outs: dict[tuple[str, str], list[Unreachable]] = {}
        self._gone_kinds: set[tuple[str, str]] = set()

    async def examine(self, stale: Mapping[str, str], wanted_ids: Collection[str]) -> list[Candidate]:
        """Reads each stale entry (an id and its API version). Changes nothing."""

        # The server drops the namespace of a cluster-scoped object, so either side may spell it with one.
        unscoped = {f"_{each.partition('_')[2]}" for each in wanted_ids}

        async def examine_one(entry_id: str) -> None:
            try:
                ref = ObjectRef.parse(entry_id)
            except ValueError as error:
                self.result.failures[entry_id] = (str(error), error)
                return
            try:
                candidate = await self._read(entry_id, ref, stale[entry_id])
            except KubeError as error:
                await self._fail(entry_id, ref, "query", error)
                return
            if candidate and candidate.ref.id not in unscoped:
                self.result.candidates.append(candidate)

        await for_each(list(stale), examine_one, self._concurrency)
        self.result.candidates.sort(key=lambda each: sort_key(each.ref), reverse=True)
        return self.result.candidates

    async def delete(self, candidates: Collection[Candidate]) -> None:
        """A failure does not stop the others."""
        for batch in by_kind(candidates, lambda each: each.ref, reverse=True):
            await for_each(batch, self._delete, self._concurrency)
        self.result.deleted.sort(key=lambda each: sort_key(each.ref), reverse=True)

    async def _delete(self, first: Candidate) -> None:
        candidate: Candidate | None = first
        try:
            for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
                if candidate is None:
                    return
                self._require_hope(first.ref)
                try:
                    if not candidate.terminating:
                        await self._client.delete(
                            candidate.resource,
                            candidate.ref.key,
                            uid=candidate.uid,
                            resource_version=candidate.resource_version,
                        )
                except ApiError as error:
                    if error.code not in (404, 409) or not attempts_left:
                        raise
                    if not error.object_missing:
                        candidate = await self._read(first.id, first.ref, first.resource.version)
                        continue
                self.result.deleted.append(candidate)
                return
        except KubeError as error:
            await self._fail(first.id, first.ref, "delete", error)

    async def _read(self, entry_id: str, ref: ObjectRef, version: str) -> Candidate | None:
        if ref.group_kind in self._gone_kinds:
            return None
        self._require_hope(ref)
        discovery = self._client.discovery
        for refreshed in (False, True):
            try:
                resource = discovery.known(ref.group, ref.kind, version) or await discovery.find(ref.group, ref.kind)
                live = await self._client.find(resource, ref.key, metadata_only=ref.group_kind != CRD_KIND)
                break
            except NoSuchKind:
                self._gone_kinds.add(ref.group_kind)
                return None  # Its CRD is gone, and took its objects along.
            except ApiError as error:
                if error.code != 404 or refreshed:
                    raise
                await discovery.refresh()
        if live is None:
            return None
        ref = scoped(ref, resource)
        if reason := self._reason_to_release(live):
            self.result.released[ref] = reason
            return None
        metadata = live["metadata"]
        defines = (live["spec"]["group"], live["spec"]["names"]["kind"]) if ref.group_kind == CRD_KIND else None
        terminating = "deletionTimestamp" in metadata
        return Candidate(entry_id, ref, resource, metadata["uid"], metadata["resourceVersion"], terminating, defines)

    def _reason_to_release(self, live: Json) -> str:
        labels = live["metadata"].get("labels") or {}
        owner = Key(labels.get(OWNER_NAMESPACE, ""), labels.get(OWNER_NAME, ""))
        if owner != self._owner:
            return f"it now belongs to Kustomization {owner}" if owner.name else "it does not carry our labels"
        return "it has opted out of pruning" if marks_of(live) & (Mark.KEEP | Mark.IGNORE) else ""

    def _require_hope(self, ref: ObjectRef) -> None:
        """A silent server, or a silent webhook on one kind, would cost each remaining object its own time-out."""
        if self._unreachable:
            raise self._unreachable
        if len(time_outs := self._time_outs.get(ref.group_kind, [])) >= MOST_TIME_OUTS:
            raise time_outs[-1]

    async def _fail(self, entry_id: str, ref: ObjectRef, verb: str, error: KubeError) -> None:
        self.result.failures[entry_id] = (f"{ref} {verb} failed: {error}", error)
        time_outs = self._time_outs.setdefault(ref.group_kind, [])
        if not isinstance(error, Unreachable) or self._unreachable or error in time_outs:
            return
        if error.timed_out:
            time_outs.append(error)
        # The others are given up only if the server answers nothing else either.
        try:
            await self._client.discovery.refresh()
        except KubeError as failure:
            if isinstance(failure, Unreachable):
                self._unreachable = error
