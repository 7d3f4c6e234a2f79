"""Finds out, by dry-run, what applying an object would do. Nothing here changes the cluster."""

import re
from typing import NamedTuple

from kustos.api.errors import ApplyFailed
from kustos.api.meta import Json
from kustos.api.names import FIELD_MANAGER, GROUP
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.drift import body_keeping_ignored, has_drifted
from kustos.apply.ownership import overruled_managers, takeover_patch
from kustos.apply.step import Action, ApplyOptions, Step, scoped
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, Unreachable
from kustos.kube.resource import Resource

# Recreating one of these destroys data or other objects.
_PRECIOUS = {("", "PersistentVolumeClaim"), ("", "PersistentVolume"), NAMESPACE_KIND, CRD_KIND}
_IMMUTABLE = re.compile(r"is\simmutable|immutable\sfield")


class Inspection(NamedTuple):
    step: Step
    live: Json | None = None
    # The object as the server says it would be.
    merged: Json | None = None


class Invalid(ApplyFailed):
    """The server would refuse this one object."""


async def inspect(client: TenantClient, desired: DesiredObject, options: ApplyOptions) -> Inspection:
    """Raises Invalid, or Unreachable where asking about further objects is pointless."""
    ref = desired.ref
    try:
        if desired.marks & Mark.IGNORE:
            ref = scoped(ref, client.discovery.known(ref.group, ref.kind))
            return Inspection(Step(desired, ref, Action.SKIPPED))
        resource = await client.discovery.find(ref.group, ref.kind, desired.version)
        ref = scoped(ref, resource)
        try:
            return await _inspect(client, desired, resource, options)
        except ApiError as error:
            if error.code != 404 or error.object_missing:
                raise
        # The kind has gone or moved since the last discovery.
        await client.discovery.refresh()
        resource = await client.discovery.find(ref.group, ref.kind, desired.version)
        return await _inspect(client, desired, resource, options)
    except Unreachable:
        raise
    except KubeError as error:
        raise Invalid(_refusal(ref, error)) from error


async def _inspect(
    client: TenantClient, desired: DesiredObject, resource: Resource, options: ApplyOptions
) -> Inspection:
    ref = scoped(desired.ref, resource)
    if resource.namespaced and not ref.namespace:
        raise Invalid(f"{ref} namespace not specified: set metadata.namespace or spec.targetNamespace")
    if desired.marks & Mark.IF_NOT_PRESENT and (live := await client.find(resource, ref.key)):
        return Inspection(Step(desired, ref, Action.SKIPPED), live)
    try:
        merged = await client.apply(resource, ref.key, desired.body, manager=FIELD_MANAGER, dry_run=True)
    except ApiError as refusal:
        return await _after_refusal(client, Step(desired, ref, Action.RECREATED, resource), options, refusal)
    # A dry-run that would create has no resourceVersion, which saves the GET.
    live = await _read(client, resource, ref) if merged["metadata"].get("resourceVersion") else None
    if marks_of(live or merged) & Mark.IGNORE:
        return Inspection(Step(desired, ref, Action.SKIPPED), live)
    if live is None:
        action = Action.CONFIGURED if merged["metadata"].get("resourceVersion") else Action.CREATED
        return Inspection(Step(desired, ref, action, resource), None, merged)

    managers = options.override_managers
    takes_over = not (desired.marks | marks_of(live)) & Mark.MERGE and bool(takeover_patch(live, managers))
    if "" in desired.ignored_paths or not (takes_over or has_drifted(live, merged, desired.ignored_paths)):
        return Inspection(Step(desired, ref, Action.UNCHANGED), live, merged)
    body = None
    if desired.ignored_paths:
        body = body_keeping_ignored(desired, live, merged, managers if takes_over else None)
    overrules = overruled_managers(live, merged, managers)
    return Inspection(
        Step(desired, ref, Action.CONFIGURED, resource, body, takes_over, overrules=overrules), live, merged
    )


async def _read(client: TenantClient, resource: Resource, ref: ObjectRef) -> Json | None:
    try:
        return await client.find(resource, ref.key)
    except ApiError as error:
        if error.code == 403:  # Upstream applies what a tenant may patch but not get.
            return None
        raise


async def _after_refusal(client: TenantClient, step: Step, options: ApplyOptions, refusal: ApiError) -> Inspection:
    """The refusal stands, unless the live object has opted out or may be recreated."""
    desired, ref, resource = step.desired, step.ref, step.resource
    assert resource
    live = None if refusal.transient or refusal.code == 404 else await _read(client, resource, ref)
    if live is None:
        raise refusal
    if marks_of(live) & Mark.IGNORE:
        return Inspection(Step(desired, ref, Action.SKIPPED), live)
    marked = (desired.marks | marks_of(live)) & Mark.FORCE
    if not (marked or options.force) or not (refusal.code == 422 or _IMMUTABLE.search(str(refusal))):
        raise refusal
    if ref.group_kind in _PRECIOUS and not marked:
        advice = f"a {ref.kind} is recreated only when it is itself annotated {GROUP}/force: enabled"
        raise Invalid(f"{_refusal(ref, refusal)}; {advice}") from refusal
    try:
        # The server validates before it looks for a namesake, so AlreadyExists vouches for the object.
        await client.create(resource, ref.namespace, _as_new(desired, live), dry_run=True)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise Invalid(f"{_refusal(ref, error)}; it is not recreated, since it is not valid as new") from error
    return Inspection(Step(desired, ref, Action.RECREATED, resource, live_uid=live["metadata"]["uid"]), live)


def _as_new(desired: DesiredObject, live: Json) -> Json:
    """A Service's own address and node ports are taken only until it is deleted."""
    obj = desired.decode()
    if desired.ref.group_kind == ("", "Service") and (spec := obj.get("spec")):
        held = {port.get("nodePort") for port in live["spec"].get("ports") or ()}
        for port in spec.get("ports") or ():
            if port.get("nodePort") in held:
                port.pop("nodePort", None)
        for field in ("clusterIP", "clusterIPs"):
            if spec.get(field) == live["spec"].get(field) and spec.get(field) not in ("None", ["None"]):
                spec.pop(field, None)
    return obj


def _refusal(ref: ObjectRef, error: KubeError) -> str:
    if not isinstance(error, ApiError):
        return f"{ref} dry-run failed: {error}"
    if error.code == 404:
        return f"{ref} not found: {error}"
    return f"{ref} dry-run failed{f' ({error.reason})' if error.reason else ''}: {error}"


def all_invalid(failures: list[Invalid]) -> ApplyFailed:
    """One error for a whole stage, a line for each object."""
    lines = sorted(map(str, failures))
    error = ApplyFailed("\n".join(lines))
    # Worth an early retry only if every refusal is.
    lasting = (each for each in failures if not (isinstance(each.__cause__, KubeError) and each.__cause__.transient))
    error.__cause__ = next(lasting, failures[0]).__cause__
    return error
