"""`kustos/limit-to-namespace`: nothing outside one namespace, now or through a Kustomization applied from here."""

from collections.abc import Sequence

from kustos.api.errors import ApplyFailed
from kustos.api.extensions import LIMIT_TO_NAMESPACE
from kustos.api.names import GROUP, KIND
from kustos.api.objects import DesiredObject, Mark
from kustos.api.pointer import pointer
from kustos.api.refs import ObjectRef
from kustos.kube.client import TenantClient
from kustos.kube.discovery import Discovery
from kustos.kube.errors import NoSuchKind

_CONFINING_FIELDS = (pointer("metadata", "annotations", LIMIT_TO_NAMESPACE, ""), "/spec/targetNamespace/")


async def confine(client: TenantClient, objects: Sequence[DesiredObject], namespace: str) -> list[DesiredObject]:
    """Gives this namespace to the objects that have none. Raises ApplyFailed naming all that lie outside."""
    confined: dict[ObjectRef, DesiredObject] = {}
    refusals = []
    scopes: dict[tuple[str, str], str] = {}
    for each in objects:
        ref = each.ref
        if ref.group_kind not in scopes:
            scopes[ref.group_kind] = await _objection_to_kind(client.discovery, ref.group, ref.kind)
        try:
            if scopes[ref.group_kind]:
                raise ValueError(scopes[ref.group_kind])
            inside = confine_object(each, namespace)
            if confined.setdefault(inside.ref, inside) is not inside:
                raise ValueError("it is there twice, with the namespace and without")
            if ref.group_kind == (GROUP, KIND) and each.marks & Mark.IF_NOT_PRESENT:
                await _require_confined_already(client, inside)
        except ValueError as objection:
            refusals.append(f"{ref} is refused: {objection}")
    if refusals:
        raise ApplyFailed("\n".join([f"{LIMIT_TO_NAMESPACE} allows only namespace {namespace!r}", *refusals]))
    return list(confined.values())


async def _require_confined_already(client: TenantClient, nested: DesiredObject) -> None:
    live = await client.find(await client.discovery.find(GROUP, KIND), nested.ref.key)
    if live is None:
        return
    limited = (live["metadata"].get("annotations") or {}).get(LIMIT_TO_NAMESPACE) == "true"
    if not limited or live.get("spec", {}).get("targetNamespace") not in (None, "", nested.ref.namespace):
        raise ValueError("it exists without the limit, and IfNotPresent would leave it so")


async def _objection_to_kind(discovery: Discovery, group: str, kind: str) -> str:
    try:
        return "" if (await discovery.find(group, kind)).namespaced else "it is cluster-scoped"
    except NoSuchKind as error:
        return str(error)


def confine_object(desired: DesiredObject, namespace: str) -> DesiredObject:
    """Returns a namespaced object as it is applied under the limit. Raises ValueError if the limit refuses it."""
    ref = desired.ref
    if ref.namespace not in ("", namespace):
        raise ValueError("it is in another namespace")
    nested = ref.group_kind == (GROUP, KIND)
    if ref.namespace and not nested:
        return desired
    obj = desired.decode()
    obj["metadata"]["namespace"] = namespace
    if not nested:
        return DesiredObject.of(obj, desired.ignored_paths)
    spec = obj.get("spec")
    if isinstance(spec, dict) and (spec.get("targetNamespace") or namespace) != namespace:
        raise ValueError(f"its targetNamespace is {spec['targetNamespace']!r}")
    annotations = obj["metadata"]["annotations"] = obj["metadata"].get("annotations") or {}
    if not isinstance(annotations, dict):
        raise ValueError("its annotations are not a mapping")
    if annotations.setdefault(LIMIT_TO_NAMESPACE, "true") != "true":
        raise ValueError("it turns the limit off")
    # An ignore rule must not keep the limit off a Kustomization that already exists.
    ignored = (path for path in desired.ignored_paths if not any(f.startswith(f"{path}/") for f in _CONFINING_FIELDS))
    return DesiredObject.of(obj, ignored)
