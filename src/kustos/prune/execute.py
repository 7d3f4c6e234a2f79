"""Deletes what the decision allows, and only objects that are still as the decision saw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.names import GROUP, OWNER_NAME, OWNER_NAMESPACE
from kustos.api.pointer import pointer
from kustos.api.refs import RBAC_GROUP
from kustos.apply.batch import for_each
from kustos.apply.execute import CONFLICT_ATTEMPTS, masked_refusal
from kustos.apply.order import by_kind, sort_key
from kustos.apply.writer import Writer
from kustos.kube.errors import ApiError, KubeError
from kustos.prune.facts import Candidate, PruneFacts
from kustos.prune.failures import Failure, Failures
from kustos.prune.rules import is_released
from kustos.prune.stale import candidate_of, read_object


@dataclass(frozen=True)
class Deletions:
    deleted: Sequence[Candidate] = ()
    # By inventory id.
    failures: Mapping[str, Failure] = field(default_factory=dict)


async def delete(
    writer: Writer, candidates: Sequence[Candidate], facts: PruneFacts, masker: Masker, concurrency: int
) -> Deletions:
    """Deletes kind by kind, in the reverse of the order of applying. A failure does not stop the others."""
    failures, deleted = Failures(writer.reader), list[Candidate]()

    async def delete_one(candidate: Candidate) -> None:
        try:
            failures.require_hope(candidate.ref)
            if gone := await _delete_if_still_ours(writer, candidate, facts):
                deleted.append(gone)
        except KubeError as error:
            assert candidate.resource
            cause = await masked_refusal(writer.reader, candidate.resource, candidate.ref.key, error, masker, None)
            await failures.add(candidate.entry, candidate.ref, "delete", error, cause)

    # The roles and bindings that allow these very deletes go last.
    last = {ref for ref in facts.own_rights if ref.group == RBAC_GROUP}
    for is_last in (False, True):
        part = [each for each in candidates if (each.ref in last) is is_last]
        for batch in by_kind(part, lambda each: each.ref, reverse=True):
            await for_each(batch, delete_one, concurrency)
    return Deletions(sorted(deleted, key=lambda each: sort_key(each.ref), reverse=True), failures.by_entry)


async def relabel(writer: Writer, candidate: Candidate, new_owner: Key) -> None:
    """Puts another Kustomization's owner labels on an object that is still ours."""
    assert candidate.resource and candidate.owner
    operations = [{"op": "test", "path": "/metadata/uid", "value": candidate.uid}]
    for label, old, new in zip((OWNER_NAMESPACE, OWNER_NAME), candidate.owner, new_owner, strict=True):
        path = pointer("metadata", "labels", label)
        operations += {"op": "test", "path": path, "value": old}, {"op": "add", "path": path, "value": new}
    await writer.patch(candidate.resource, candidate.ref.key, list(operations))


async def opt_out(writer: Writer, candidates: Sequence[Candidate], concurrency: int) -> None:
    """Labels objects with `prune: disabled`. The next apply of such an object removes the label again."""

    async def label(candidate: Candidate) -> None:
        assert candidate.resource
        operations = [
            {"op": "test", "path": "/metadata/uid", "value": candidate.uid},
            {"op": "add", "path": pointer("metadata", "labels", f"{GROUP}/prune"), "value": "disabled"},
        ]
        await writer.patch(candidate.resource, candidate.ref.key, list(operations))

    await for_each(candidates, label, concurrency)


async def _delete_if_still_ours(writer: Writer, candidate: Candidate, facts: PruneFacts) -> Candidate | None:
    """Returns what was deleted. An object that has changed since it was read is judged again."""
    resource, key = candidate.resource, candidate.ref.key
    assert resource
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        if candidate.terminating:
            break
        try:
            await writer.delete(resource, key, uid=candidate.uid, resource_version=candidate.resource_version)
            break
        except ApiError as error:
            if error.object_missing:
                break
            if error.code != 409 or not attempts_left:
                raise
        live = await read_object(writer.reader, resource, key)
        if live is None:
            return None
        candidate = candidate_of(candidate.entry, candidate.ref, resource, live)
        if is_released(candidate, facts):
            return None
    return candidate
