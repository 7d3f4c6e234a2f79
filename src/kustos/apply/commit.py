"""Carries out a validated step."""

from collections.abc import Callable

from kustos.api.errors import ApplyFailed
from kustos.api.meta import Json, Key
from kustos.api.names import FIELD_MANAGER
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.apply.ownership import migration_patch, takeover_patch
from kustos.apply.step import ApplyOptions, Step
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import Resource

CONFLICT_ATTEMPTS = 5


async def commit(client: TenantClient, step: Step, options: ApplyOptions) -> Json:
    """Returns the object as it now is. For a recreation, the old object must be gone by now."""
    resource, key = step.resource, step.ref.key
    assert resource
    try:
        if step.takes_over:
            await _patch_metadata(client, resource, key, lambda live: takeover_patch(live, options.override_managers))
        return await client.apply(resource, key, step.body or step.desired.body, manager=FIELD_MANAGER)
    except KubeError as error:
        raise ApplyFailed(f"{step.ref} apply failed: {error}") from error


async def delete_for_recreation(client: TenantClient, step: Step) -> None:
    assert step.resource
    try:
        await _delete_as_inspected(client, step.resource, step)
    except KubeError as error:
        raise ApplyFailed(f"{step.ref} immutable field detected, failed to delete object: {error}") from error


async def migrate_api_version(client: TenantClient, desired: DesiredObject) -> None:
    if desired.marks & (Mark.IGNORE | Mark.IF_NOT_PRESENT):
        return
    try:
        resource = await client.discovery.find(desired.ref.group, desired.ref.kind, desired.version)
    except KubeError:
        return  # The dry-run that follows reports it.
    try:
        await _patch_metadata(
            client, resource, desired.ref.key, lambda live: migration_patch(live, resource.api_version)
        )
    except KubeError as error:
        raise ApplyFailed(f"{desired.ref} failed to migrate API version: {error}") from error


async def _patch_metadata(
    client: TenantClient, resource: Resource, key: Key, patch_for: Callable[[Json], list[Json]]
) -> None:
    """The patch replaces managedFields whole, so it must not land on a later version."""
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        live = await client.find(resource, key, metadata_only=True)
        if live is None or marks_of(live) & Mark.IGNORE or not (patch := patch_for(live)):
            return
        unchanged = {"op": "test", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]}
        try:
            await client.patch(resource, key, [unchanged, *patch], manager=FIELD_MANAGER)
            return
        except ApiError as error:
            if error.code not in (409, 422) or not attempts_left:
                raise


async def _delete_as_inspected(client: TenantClient, resource: Resource, step: Step) -> None:
    for attempts_left in reversed(range(CONFLICT_ATTEMPTS)):
        live = await client.find(resource, step.ref.key, metadata_only=True)
        if live is None:
            return
        if live["metadata"]["uid"] != step.live_uid or marks_of(live) & Mark.IGNORE:
            raise ApplyFailed(f"{step.ref} is not recreated: it was replaced or opted out since its dry-run")
        try:
            version = live["metadata"]["resourceVersion"]
            await client.delete(resource, step.ref.key, uid=step.live_uid, resource_version=version)
            return
        except ApiError as error:
            if not error.object_missing and (error.code != 409 or not attempts_left):
                raise
