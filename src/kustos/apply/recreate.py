"""Whether `force` may delete an object in order to create it again.

Upstream deletes first and finds out afterwards whether the new object is valid. Here a dry-run create comes first.
The old object still exists during that dry-run, so a quota or a uniqueness check can refuse the new one merely because
of it. To tell such a refusal from a typo, the old object's own content is tried too: it is known to be valid, so if it
is refused in the same way, the change is not the cause.
"""

import re
from decimal import Decimal

from kustos.api.meta import Json, Key
from kustos.api.names import FIELD_MANAGER, GROUP
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.contents import container_of, opted_out_contents
from kustos.apply.ownership import as_applied
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource

# Recreating one of these destroys data or other objects.
_PRECIOUS = {("", "PersistentVolumeClaim"), ("", "PersistentVolume"), NAMESPACE_KIND, CRD_KIND}
_IMMUTABLE = re.compile(r"is\simmutable|immutable\sfield")
_QUOTA = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")
_QUANTITY = re.compile(r"([0-9.]+(?:e[+-]?[0-9]+)?)([numkMGTPE]?|[KMGTPE]i)")
_SCALES = {"n": -3, "u": -2, "m": -1, "": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}


def is_forced(desired: DesiredObject, live: Json, refusal: ApiError, *, spec_force: bool) -> bool:
    """Whether upstream would answer this refusal by recreating the object."""
    wanted = spec_force or (desired.marks | marks_of(live)) & Mark.FORCE
    return bool(wanted) and (refusal.code == 422 or bool(_IMMUTABLE.search(str(refusal))))


async def objection_to_deleting(
    client: TenantClient, ref: ObjectRef, desired: DesiredObject, live: Json, *, rolling_back: bool = False
) -> str:
    """Returns why the old object must stay, whatever the new one is like. Empty if it may go."""
    if rolling_back and ref.group_kind in _PRECIOUS:
        return "it is not recreated, since it may hold data, which a rollback never deletes"
    marks = desired.marks | marks_of(live)
    if marks & Mark.NO_FORCE and not desired.marks & Mark.FORCE:
        return f"it is not recreated, since it is marked {GROUP}/force: disabled"
    if not marks & Mark.FORCE and (marks & Mark.KEEP or ref.group_kind in _PRECIOUS):
        subject = "an object that has opted out of pruning" if marks & Mark.KEEP else f"a {ref.kind}"
        return f"{subject} is recreated only when it is itself annotated {GROUP}/force: enabled"
    if container := container_of(ref, live):
        await client.discovery.refresh()
        if contents := await opted_out_contents(client, container):
            return f"it is not recreated, since that would delete {contents[0]}, which has opted out of pruning"
    return ""


async def refusal_as_new(
    client: TenantClient, resource: Resource, desired: DesiredObject, live: Json
) -> ApiError | None:
    """Returns the refusal that the new object would meet once the old one is gone. None if there would be none."""
    key = Key(live["metadata"].get("namespace", ""), live["metadata"]["name"])
    refusal = await _try_to_create(client, resource, key, _without_own_addresses(desired.decode(), live))
    # Validation, which answers 422, looks at no other object. A webhook may answer with any code.
    if refusal is None or refusal.code >= 500 or (refusal.code == 422 and "admission webhook" not in str(refusal)):
        return refusal
    if not await client.may("create", resource, Key(key.namespace, "")):
        return refusal
    old = as_applied(live, desired.decode())
    control = await _try_to_create(client, resource, key, _without_own_addresses(old, live))
    if _QUOTA.search(str(refusal)):
        return None if _fits_quota_alone(str(refusal), str(control)) else refusal
    if str(control) != str(refusal):
        return refusal
    try:
        # A policy that has come to forbid both versions would refuse this update too.
        await client.dry_run_apply(resource, key, old, manager=FIELD_MANAGER)
    except ApiError:
        return refusal
    return None


async def _try_to_create(client: TenantClient, resource: Resource, key: Key, obj: Json) -> ApiError | None:
    try:
        await client.dry_run_create(resource, key.namespace, obj)
    except ApiError as error:
        # The server validates and admits before it looks for an object of that name.
        return None if error.reason == "AlreadyExists" else error
    return None


def _without_own_addresses(obj: Json, live: Json) -> Json:
    """Leaves out a Service's address and node ports, which are taken only until it is deleted."""
    if (obj["apiVersion"], obj["kind"]) != ("v1", "Service") or not obj.get("spec"):
        return obj
    spec, live_spec = dict(obj["spec"]), live["spec"]
    held = {port.get("nodePort") for port in live_spec.get("ports") or ()} | {live_spec.get("healthCheckNodePort")}
    spec["ports"] = [
        {name: value for name, value in port.items() if name != "nodePort" or value not in held}
        for port in spec.get("ports") or ()
    ]
    if spec.get("healthCheckNodePort") in held:
        spec.pop("healthCheckNodePort", None)
    for field in ("clusterIP", "clusterIPs"):
        if spec.get(field) == live_spec.get(field) and spec.get(field) not in ("None", ["None"]):
            spec.pop(field, None)
    return obj | {"spec": spec}


def _fits_quota_alone(refusal: str, control: str) -> bool:
    """Whether the quota has room for the new object once the old one, whose refusal is `control`, has given up its."""
    new, old = _QUOTA.search(refusal), _QUOTA.search(control)
    assert new
    requested, used, limited = map(_amounts, new.groups())
    # Only a refusal tells how much the old object takes.
    freed = _amounts(old[1]) if old else {}
    return all(used[name] - freed.get(name, 0) + requested[name] <= limited[name] for name in requested)


def _amounts(text: str) -> dict[str, Decimal]:
    amounts = {}
    for name, _, quantity in (each.partition("=") for each in text.split(",")):
        if match := _QUANTITY.fullmatch(quantity):
            base = Decimal(1024 if match[2].endswith("i") else 1000)
            amounts[name] = Decimal(match[1]) * base ** _SCALES[match[2][:1]]
    return amounts
