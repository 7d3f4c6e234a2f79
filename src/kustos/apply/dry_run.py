"""Finds out, by dry-run, what applying an object would do. Nothing here changes the cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kustos.api.errors import ApplyFailed
from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.api.previous_values import with_previous_values
from kustos.api.refs import ObjectRef
from kustos.apply.change import Action, ApplyOptions, Change, scoped
from kustos.apply.compare import body_keeping_ignored, has_drifted
from kustos.apply.ownership import overruled_managers, takeover_patch
from kustos.apply.recreate import is_forced, objection_to_deleting, refusal_as_new
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, NoSuchKind, Unreachable, is_outage
from kustos.kube.resource import Resource


class DryRun(NamedTuple):
    change: Change
    live: Json | None = None
    # The object as the server says it would be.
    merged: Json | None = None


class Invalid(ApplyFailed):
    """The server would refuse this one object. `refusal` is its answer, if it was asked."""

    def __init__(self, message: str, refusal: KubeError | None = None) -> None:
        # Any other error is one of discovery, such as an API group that does not answer.
        unjudged = is_outage(refusal) or not isinstance(refusal, ApiError | NoSuchKind | None)
        super().__init__(message, transient=bool(refusal and refusal.transient), inconclusive=unjudged)
        self.refusal = refusal


async def dry_run(client: TenantClient, desired: DesiredObject, options: ApplyOptions) -> DryRun:
    """Returns the change that an apply would make.

    Raises Invalid, or Unreachable where asking about further objects is pointless.
    """
    ref = desired.ref
    if desired.marks & Mark.IGNORE:
        return DryRun(Change(desired, scoped(ref, client.discovery.known(*ref.group_kind)), Action.SKIPPED))
    try:
        resource = await client.discovery.find(ref.group, ref.kind, desired.version)
        ref = scoped(ref, resource)
        try:
            return await _dry_run(client, desired, resource, options)
        except ApiError as error:
            if error.code != 404 or error.object_missing:
                raise
        # The kind has gone or moved since the last discovery.
        await client.discovery.refresh()
        resource = await client.discovery.find(ref.group, ref.kind, desired.version)
        return await _dry_run(client, desired, resource, options)
    except Unreachable:
        raise
    except KubeError as error:
        raise Invalid(_describe(ref, error), error) from error


def all_invalid(failures: Sequence[Invalid], unchecked: int = 0) -> ApplyFailed:
    """Makes one error for a whole stage, with a line for each object. It is transient only if every refusal is."""
    lines = sorted(map(str, failures))
    if unchecked:
        lines.append(f"{unchecked} more objects were not checked, since the server is slow to refuse")
    return ApplyFailed(
        "\n".join(lines),
        transient=all(each.transient for each in failures),
        inconclusive=all(each.inconclusive for each in failures),
    )


async def _dry_run(client: TenantClient, desired: DesiredObject, resource: Resource, options: ApplyOptions) -> DryRun:
    ref = scoped(desired.ref, resource)
    if resource.namespaced and not ref.namespace:
        raise Invalid(f"{ref} namespace not specified: set metadata.namespace or spec.targetNamespace")
    change = Change(desired, ref, Action.CONFIGURED, resource)
    if desired.marks & Mark.IF_NOT_PRESENT and (live := await client.find(resource, ref.key)):
        terminating = "deletionTimestamp" in live["metadata"] and not marks_of(live) & Mark.IGNORE
        return DryRun(Change(desired, ref, Action.SKIPPED, terminating=terminating), live)
    try:
        merged = await client.dry_run_apply(resource, ref.key, desired.body, manager=FIELD_MANAGER)
    except ApiError as refusal:
        return await _after_refusal(client, change, options, refusal)
    # A dry-run that would create has no resourceVersion, which saves the GET.
    if not merged["metadata"].get("resourceVersion"):
        action = Action.SKIPPED if marks_of(merged) & Mark.IGNORE else Action.CREATED
        return DryRun(replace(change, action=action), None, merged)
    return _compare(change, await _read(client, resource, ref), merged, options)


def _compare(change: Change, live: Json | None, merged: Json, options: ApplyOptions) -> DryRun:
    """Decides what to send for an object that exists. `change.body`, if set, is what the dry-run sent."""
    desired = change.desired
    if marks_of(live or merged) & Mark.IGNORE:
        return DryRun(Change(desired, change.ref, Action.SKIPPED), live)
    change = replace(change, terminating="deletionTimestamp" in (live or merged)["metadata"])
    if live is None:
        return DryRun(change, None, merged)
    managers = options.override_managers
    takes_over = not (desired.marks | marks_of(live)) & Mark.MERGE and bool(takeover_patch(live, managers, desired))
    if "" in desired.ignored_paths or not (takes_over or has_drifted(live, merged, desired.ignored_paths)):
        return DryRun(replace(change, action=Action.UNCHANGED, body=None), live, merged)
    body = change.body
    if desired.ignored_paths and body is None:
        body = body_keeping_ignored(desired, live, merged, managers if takes_over else None)
    overrules = overruled_managers(live, merged, managers)
    return DryRun(replace(change, body=body, takes_over=takes_over, overrules=overrules), live, merged)


async def _after_refusal(client: TenantClient, change: Change, options: ApplyOptions, refusal: ApiError) -> DryRun:
    """Lets the refusal stand, unless the object has opted out, an ignored field caused it, or `force` gets round it."""
    desired, ref, resource = change.desired, change.ref, change.resource
    assert resource
    live = None if refusal.transient or refusal.code == 404 else await _read(client, resource, ref)
    if live is None:
        raise refusal
    if marks_of(live) & Mark.IGNORE or ("" in desired.ignored_paths and refusal.code != 403):
        return _compare(change, live, live, options)
    if desired.ignored_paths:
        body = body_keeping_ignored(desired, live, desired.decode(), options.override_managers)
        try:
            merged = await client.dry_run_apply(resource, ref.key, body, manager=FIELD_MANAGER)
            return _compare(replace(change, body=body), live, merged, options)
        except ApiError as error:
            refusal = error
    if "deletionTimestamp" in live["metadata"]:
        # Its replacement will be judged as a new object.
        return DryRun(replace(change, action=Action.UNCHANGED, terminating=True), live)
    mask = with_previous_values(options.masker, live, desired.decode()).mask
    if not is_forced(desired, live, refusal, spec_force=options.force):
        raise Invalid(mask(_describe(ref, refusal)), refusal)
    if objection := await objection_to_deleting(client, ref, desired, live, rolling_back=options.rolling_back):
        raise Invalid(f"{mask(_describe(ref, refusal))}; {objection}", refusal)
    if as_new := await refusal_as_new(client, resource, desired, live):
        raise Invalid(f"{mask(_describe(ref, as_new))}; it is not recreated, since it is not valid as new", as_new)
    return DryRun(replace(change, action=Action.RECREATED, live_uid=live["metadata"]["uid"]), live)


async def _read(client: TenantClient, resource: Resource, ref: ObjectRef) -> Json | None:
    try:
        return await client.find(resource, ref.key)
    except ApiError as error:
        if error.code == 403:  # Upstream applies what a tenant may patch but not get.
            return None
        raise


def _describe(ref: ObjectRef, error: KubeError) -> str:
    if not isinstance(error, ApiError):
        return f"{ref} dry-run failed: {error}"
    if error.code == 404:
        return f"{ref} not found: {error}"
    return f"{ref} dry-run failed{f' ({error.reason})' if error.reason else ''}: {error}"
