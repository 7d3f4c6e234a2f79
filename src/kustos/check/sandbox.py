"""The API server of one rehearsal, and the work that a cluster's own controllers would do on it."""

import asyncio
import contextlib
import itertools
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from pathlib import Path

from kustos.api.meta import Json, Key, split_api_version
from kustos.api.names import FIELD_MANAGER
from kustos.api.refs import CRD_KIND, RBAC_GROUP, ObjectRef
from kustos.check.fields import value_at
from kustos.kube.client import Cluster
from kustos.kube.errors import ApiError
from kustos.kube.kubeconfig import load_config
from kustos.kube.resource import CONFIG_MAPS, NAMESPACES, Resource
from kustos.localcluster.crds import schemaless_crd
from kustos.localcluster.errors import LocalClusterError
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.process import Will
from kustos.localcluster.programs import ensure_api_server

FLUX_NAMESPACE = "flux-system"
# Flux's installation makes these two accounts cluster administrators.
FLUX_ACCOUNTS = ("kustomize-controller", "helm-controller")
ADMISSION_GROUP = "admissionregistration.k8s.io"
VALIDATING, MUTATING = "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"

_PLUGINS_OFF = (
    # No webhook is called.
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionWebhook",
    # These consult objects that a cluster may have from elsewhere, or wait for a controller.
    "DefaultIngressClass",
    "DefaultStorageClass",
    "PersistentVolumeClaimResize",
    "Priority",
    "RuntimeClass",
    "ServiceAccount",
)
_FLAGS = (
    f"--disable-admission-plugins={','.join(_PLUGINS_OFF)}",
    f"--runtime-config={ADMISSION_GROUP}/v1beta1=true",
    # Newer versions of Kubernetes have these, and clusters turn them on early.
    f"--feature-gates={MUTATING}=true,HPAScaleToZero=true,ImageVolume=true",
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
)
_OWN = "kustos-check"
_PATIENCE = 120
_CLUSTER_ROLES = Resource(RBAC_GROUP, "v1", "ClusterRole", "clusterroles", namespaced=False)


@contextlib.contextmanager
def control_plane() -> Iterator[ControlPlane]:
    """Runs an API server whose data is removed however this process ends."""
    apiserver = ensure_api_server()  # The flags and the verdicts both depend on its version.
    folder = tempfile.mkdtemp(prefix="kustos-check-")
    cleanup = Will('rm -rf "$1"', folder)
    try:
        with ControlPlane(Path(folder), controller_manager=False, apiserver=apiserver, apiserver_flags=_FLAGS) as plane:
            yield plane
    finally:
        cleanup.execute()


@contextlib.asynccontextmanager
async def open_sandbox(plane: ControlPlane) -> AsyncIterator["Sandbox"]:
    async with Cluster(load_config(plane.kubeconfig)) as cluster:
        await cluster.discovery.refresh()
        sandbox = Sandbox(cluster)
        accounts = [{"kind": "ServiceAccount", "namespace": FLUX_NAMESPACE, "name": each} for each in FLUX_ACCOUNTS]
        await sandbox.store(_binding("ClusterRoleBinding", _OWN, "ClusterRole", "cluster-admin", accounts))
        await sandbox.settle({(RBAC_GROUP, "ClusterRole")})
        yield sandbox


class Sandbox:
    """Its own requests are an administrator's, to which the repository's policies do not apply."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._client = cluster.client
        self._serial = itertools.count()

    async def store(self, obj: Json, manager: str = _OWN) -> None:
        """Writes an object, in a form that cannot make the server call anything."""
        ref = ObjectRef.of(obj)
        resource = await self.cluster.discovery.find(*ref.group_kind, split_api_version(obj["apiVersion"])[1])
        if ref.group_kind == ("apiregistration.k8s.io", "APIService"):
            return
        if ref.group_kind == CRD_KIND and isinstance(obj.get("spec"), dict):
            obj = obj | {"spec": {name: value for name, value in obj["spec"].items() if name != "conversion"}}
        elif ref.group == ADMISSION_GROUP and ref.kind in (VALIDATING, MUTATING) and manager != _OWN:
            exemption = {"name": _OWN, "expression": "request.userInfo.username != 'admin'"}
            conditions = [exemption, *(obj["spec"].get("matchConditions") or ())]
            obj = obj | {"spec": obj["spec"] | {"matchConditions": conditions}}
        stored = await self._client.apply(resource, ref.key, obj, manager=manager)
        if ref.group_kind == ("", "PersistentVolumeClaim"):
            # Only a bound claim may grow.
            status = {"phase": "Bound", "capacity": stored["spec"]["resources"]["requests"]}
            await self._client.patch(resource, ref.key, {"status": status}, manager=_OWN, subresource="status")

    async def ensure_namespace(self, name: str) -> None:
        """Stands in for a Namespace that is missing or was refused, so that its objects can be checked all the same."""
        with contextlib.suppress(ApiError):  # It exists, or no namespace can have that name.
            await self._client.create(NAMESPACES, "", _manifest("v1", "Namespace", name))

    async def store_as_flux(self, obj: Json) -> None:
        await self.store(obj, FIELD_MANAGER)

    async def remove(self, ref: ObjectRef) -> None:
        resource = self.cluster.discovery.known(*ref.group_kind)
        if resource and (ref.namespace or not resource.namespaced) and await self._client.find(resource, ref.key):
            await self._client.request("DELETE", resource.path(*ref.key))

    async def settle(self, written: Collection[tuple[str, str]]) -> None:
        """Waits until what was written of these kinds is in force.

        The server learns of CRDs, rights and policies from watches, which keep their order. So one more of each is
        written, and once that takes effect the others have.
        """
        name = f"{_OWN}-{next(self._serial)}"
        waits = [self._settle_kinds(name)] if CRD_KIND in written else []
        waits += [self._settle_rights(name)] if any(group == RBAC_GROUP for group, _ in written) else []
        for kind in (VALIDATING, MUTATING):
            if (ADMISSION_GROUP, kind) in written or (ADMISSION_GROUP, f"{kind}Binding") in written:
                waits.append(self._settle_policies(f"{name}-{kind.lower()}", kind))
        await asyncio.gather(*waits)

    async def _settle_kinds(self, name: str) -> None:
        group = f"{name}.kustos.invalid"
        await self.store(schemaless_crd("Marker", group))

        async def is_served() -> bool:
            await self.cluster.discovery.refresh()
            return self.cluster.discovery.known(group, "Marker") is not None

        await _until(is_served, "the CRDs")

    async def _settle_rights(self, name: str) -> None:
        await self._aggregate_roles()
        verbs = {"Role": "get", "ClusterRole": "list"}
        for kind, verb in verbs.items():
            rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]}]
            await self.store(_manifest(f"{RBAC_GROUP}/v1", kind, name, rules=rules))
            await self.store(_binding(f"{kind}Binding", name, kind, name, [{"kind": "User", "name": name}]))

        async def is_allowed() -> bool:
            user = self.cluster.tenant(name)
            return all([await user.may(verb, CONFIG_MAPS, Key("default", "")) for verb in verbs.values()])

        await _until(is_allowed, "the roles")

    async def _aggregate_roles(self) -> None:
        """Fills in roles such as `admin` and `edit`, which are the sums of others."""
        roles = await self._client.list_all(_CLUSTER_ROLES)

        def parts(role: Json) -> list[Json]:
            selectors = value_at(role, ("aggregationRule", "clusterRoleSelectors")) or ()
            return [each for each in roles if any(_selects(s, each["metadata"].get("labels") or {}) for s in selectors)]

        for role in (each for each in roles if each.get("aggregationRule")):
            reached = [role]
            for each in reached:
                reached += [part for part in parts(each) if part not in reached]
            rules = [rule for each in reached if not each.get("aggregationRule") for rule in each.get("rules") or ()]
            if rules != (role.get("rules") or []):
                key = Key("", role["metadata"]["name"])
                await self._client.patch(_CLUSTER_ROLES, key, {"rules": rules}, manager=_OWN)

    async def _settle_policies(self, name: str, kind: str) -> None:
        resource = await self.cluster.discovery.find(ADMISSION_GROUP, kind)
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
        spec: Json = {"matchConstraints": {"resourceRules": [rule | {"resourceNames": [name]}]}}
        binding: Json = {"policyName": name}
        if kind == VALIDATING:
            spec["validations"], binding["validationActions"] = [{"expression": "false"}], ["Deny"]
        else:
            failing = {"expression": '[JSONPatch{op: "remove", path: "/nothing"}]'}
            spec |= {"mutations": [{"patchType": "JSONPatch", "jsonPatch": failing}], "reinvocationPolicy": "Never"}
        await self.store(_manifest(resource.api_version, kind, name, spec=spec))
        await self.store(_manifest(resource.api_version, f"{kind}Binding", name, spec=binding))

        async def is_refused() -> bool:
            try:
                await self._client.create(CONFIG_MAPS, "default", _manifest("v1", "ConfigMap", name), dry_run=True)
            except ApiError:
                return True
            return False

        await _until(is_refused, "the admission policies")


async def _until(holds: Callable[[], Awaitable[bool]], subject: str) -> None:
    try:
        async with asyncio.timeout(_PATIENCE):
            while not await holds():
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise LocalClusterError(f"{subject} did not take effect on the local API server in {_PATIENCE}s") from None


def _selects(selector: Json, labels: dict[str, str]) -> bool:
    def holds(term: Json) -> bool:
        present = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return present == (term["operator"] in ("In", "Exists"))

    exact: Json = selector.get("matchLabels") or {}
    return exact.items() <= labels.items() and all(map(holds, selector.get("matchExpressions") or ()))


def _manifest(api_version: str, kind: str, name: str, **body: object) -> Json:
    """Returns a manifest in the namespace `default`, which the server drops from a cluster-scoped object."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, **body}


def _binding(kind: str, name: str, role_kind: str, role: str, subjects: list[Json]) -> Json:
    reference = {"apiGroup": RBAC_GROUP, "kind": role_kind, "name": role}
    return _manifest(f"{RBAC_GROUP}/v1", kind, name, roleRef=reference, subjects=subjects)
