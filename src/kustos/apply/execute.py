"""Carries out a change that a dry-run has validated."""

import asyncio
import contextlib
from collections.abc import Callable

from kustos.api.backoff import backoff
from kustos.api.errors import ApplyFailed
from kustos.api.masking import Masker
from kustos.api.meta import Json, Key
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.api.previous_values import with_previous_values
from kustos.apply.change import Action, ApplyOptions, Change
from kustos.apply.ownership import migration_patch, takeover_patch
from kustos.apply.writer import Writer
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, has_code, is_outage
from kustos.kube.resource import Resource

CONFLICT_ATTEMPTS = 5
# A quota or a webhook learns of a deletion from a watch, and so may refuse the replacement for a moment.
_RECREATION_ATTEMPTS = 7
_TOO_LARGE = "; the object is too large for the API server to store, so split it or move data out of it"


async def execute(writer: Writer, change: Change, options: ApplyOptions) -> Json:
    """Applies one object, and returns it as it now is. For a recreation, the old object must be gone by now."""
    assert change.resource

    def take_over(live: Json) -> list[Json]:
        return takeover_patch(live, options.override_managers, change.desired)

    try:
        if change.takes_over:
            await _patch_metadata(writer, change.resource, change.ref.key, take_over)
        for attempt in range(_RECREATION_ATTEMPTS if change.action is Action.RECREATED else 0):
            try:
                return await writer.apply(change)
            except ApiError:
                await asyncio.sleep(backoff(attempt, 0.25, 5))
        return await writer.apply(change)
    except KubeError as error:
        remedy = _TOO_LARGE if isinstance(error, ApiError) and error.too_large else ""
        cause = await masked_refusal(
            writer.reader, change.resource, change.ref.key, error, options.masker, change.desired
        )
        raise ApplyFailed(
            f"{change.ref} apply failed: {cause}{remedy}", transient=error.transient, inconclusive=is_outage(error)
        ) from error


async def masked_refusal(
    client: TenantClient, resource: Resource, key: Key, error: KubeError, masker: Masker, desired: DesiredObject | None
) -> str:
    """Returns the text of a refused write, without the earlier secrets that it may quote from the live object."""
    live = None
    if isinstance(error, ApiError) and not error.transient and (masker.partial or resource.kind == "Secret"):
        with contextlib.suppress(KubeError):
            live = await client.find(resource, key)
    return with_previous_values(masker, live, desired.decode() if desired else None).mask(str(error))


async def delete_for_recreation(writer: Writer, change: Change) -> None:
    """Deletes the very object that the dry-run saw, unless it has opted out since."""
    assert change.resource
    try:
        await _delete_as_inspected(writer, change.resource, change)
    except KubeError as error:
        message = f"{change.ref} immutable field detected, failed to delete object: {error}"
        raise ApplyFailed(message, transient=error.transient, inconclusive=is_outage(error)) from error


async def needs_migration(client: TenantClient, desired: DesiredObject) -> bool:
    """Whether the live object's managed fields are recorded under another API version than the desired one."""
    if desired.marks & (Mark.IGNORE | Mark.IF_NOT_PRESENT):
        return False
    try:
        resource = await client.discovery.find(*desired.ref.group_kind, desired.version)
        live = await client.find(resource, desired.ref.key, metadata_only=True)
    except KubeError:
        return False  # The dry-run that follows reports it.
    return bool(live and not marks_of(live) & Mark.IGNORE and migration_patch(live, resource.api_version))


async def migrate_api_version(writer: Writer, desired: DesiredObject) -> None:
    """Records the live object's managed fields under the desired API version."""
    try:
        resource = await writer.reader.discovery.find(*desired.ref.group_kind, desired.version)
        version = resource.api_version
        await _patch_metadata(writer, resource, desired.ref.key, lambda live: migration_patch(live, version))
    except KubeError as error:
        message = f"{desired.ref} failed to migrate API version: {error}"
        raise ApplyFailed(message, transient=error.transient, inconclusive=is_outage(error)) from error


async def _patch_metadata(
    writer: Writer, resource: Resource, key: Key, patch_for: Callable[[Json], list[Json]]
) -> None:
    """Patches the version that was just read, and no later one, since the patch replaces managedFields whole."""
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        live = await writer.reader.find(resource, key, metadata_only=True)
        if live is None or marks_of(live) & Mark.IGNORE or not (patch := patch_for(live)):
            return
        unchanged = {"op": "test", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
        try:
            await writer.patch(resource, key, [unchanged, *patch])
            return
        except ApiError as error:
            if not has_code(error, 409, 422) or not attempts_left:
                raise


async def _delete_as_inspected(writer: Writer, resource: Resource, change: Change) -> None:
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        live = await writer.reader.find(resource, change.ref.key, metadata_only=True)
        if live is None:
            return
        if live["metadata"]["uid"] != change.live_uid or marks_of(live) & (Mark.IGNORE | Mark.NO_FORCE):
            raise ApplyFailed(f"{change.ref} is not recreated: it was replaced or opted out since its dry-run")
        try:
            version = live["metadata"]["resourceVersion"]
            await writer.delete(resource, change.ref.key, uid=change.live_uid, resource_version=version)
            return
        except ApiError as error:
            if not error.object_missing and (error.code != 409 or not attempts_left):
                raise
