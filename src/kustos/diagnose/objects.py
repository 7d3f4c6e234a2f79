"""The live health of a Kustomization's objects, by the rules that the controller uses."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from kustos.api import names
from kustos.api.errors import InvalidExpression
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key, split_api_version
from kustos.api.refs import ObjectRef
from kustos.diagnose.reader import Reader, as_kustomization
from kustos.diagnose.summary import Phase, Summary, summarize
from kustos.health import HealthRules, HealthStatus, State, workloads
from kustos.health.view import View
from kustos.kube.errors import KubeError, NoSuchKind
from kustos.kube.resource import Resource

PODS = Resource("", "v1", "Pod", "pods")
KUSTOMIZATION_KIND = (names.GROUP, names.KIND)
CONCURRENT_READS = 16
WORTH_A_LIST = 20
REMOTE_TIMEOUT = 10.0

HAVE_PODS = {("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")} | {("batch", "Job")}
# The kinds that take time to become healthy.
SLOW_KINDS = (
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
    ("batch", "Job"),
    KUSTOMIZATION_KIND,
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
)


@dataclass(frozen=True, slots=True)
class Observed:
    ref: ObjectRef
    health: HealthStatus
    # Kept only where the object is unhealthy, to look for the cause.
    obj: Json | None = None
    # For a Kustomization. kstatus calls one that has failed InProgress, because it is being retried.
    summary: Summary | None = None
    # For a workload.
    pod_selector: str = ""

    @property
    def healthy(self) -> bool:
        return self.health.state is State.CURRENT

    @property
    def unreadable(self) -> bool:
        """Whether the user could not read it, which says nothing about its health."""
        return self.health.state is State.UNKNOWN and self.obj is None


class ObjectRow(msgspec.Struct, frozen=True):
    """What may be shown of an object: never its content."""

    group: str
    kind: str
    namespace: str
    name: str
    state: str
    message: str

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef(self.namespace, self.name, self.group, self.kind)

    @classmethod
    def of(cls, observed: Observed) -> "ObjectRow":
        ref, verdict = observed.ref, observed.health
        if (summary := observed.summary) and summary.phase is not Phase.READY:
            return cls(ref.group, ref.kind, ref.namespace, ref.name, summary.phase, summary.message)
        return cls(ref.group, ref.kind, ref.namespace, ref.name, verdict.state, verdict.message)


def inventory_of(ks: Kustomization) -> dict[ObjectRef, str]:
    """Returns the inventory's objects, each with its API version."""
    try:
        return {ObjectRef.parse(entry.id): entry.v for entry in ks.status.entries}
    except ValueError as error:
        raise KubeError(f"Kustomization {ks.key}: {error}") from error


def health_checks_of(ks: Kustomization) -> dict[ObjectRef, str]:
    checks = {}
    for check in ks.spec.health_checks:
        group, version = split_api_version(check.api_version or "apps/v1")
        checks[ObjectRef(check.namespace or ks.key.namespace, check.name, group, check.kind)] = version
    return checks


async def labelled_workloads(reader: Reader, ks: Kustomization) -> dict[ObjectRef, str]:
    """Returns the workloads that have the owner labels.

    Upstream adds to the inventory only when a reconciliation ends, so until then only labels tell what it waits for.
    """
    found: dict[ObjectRef, str] = {}
    with contextlib.suppress(KubeError):
        target = await reader.target_of(ks)
        await target.cluster.discovery.refresh()
        for group, kind in SLOW_KINDS:
            if resource := target.cluster.discovery.known(group, kind):
                owned = await target.select(resource, ks.spec.target_namespace, selector=_owned(ks), metadata_only=True)
                found |= {ObjectRef.of(obj): resource.version for obj in owned}
    return found


def _owned(ks: Kustomization) -> str:
    return f"{names.OWNER_NAME}={ks.key.name},{names.OWNER_NAMESPACE}={ks.key.namespace}"


async def observe(reader: Reader, ks: Kustomization, wanted: Mapping[ObjectRef, str]) -> list[Observed]:
    """Reads the objects' health, sorted by kind and name.

    An object that cannot be read is Unknown, with the cause as its message.
    """
    if not wanted:
        return []
    try:
        target = await reader.target_of(ks)
        if target is not reader:
            async with asyncio.timeout(REMOTE_TIMEOUT):
                await target.cluster.discovery.refresh()
    except (KubeError, TimeoutError) as error:
        found = _all(wanted, State.UNKNOWN, f"in a remote cluster: {str(error) or 'no answer'}")
    else:
        kinds: dict[tuple[str, str, str], list[ObjectRef]] = defaultdict(list)
        for ref, version in wanted.items():
            kinds[ref.group, ref.kind, version].append(ref)
        health = _HealthReader(target, ks)
        batches = await asyncio.gather(*(health.of_kind(refs, kind[2]) for kind, refs in kinds.items()))
        found = [each for batch in batches for each in batch]
    return sorted(found, key=lambda each: (each.ref.kind, each.ref.key))


class _HealthReader:
    def __init__(self, reader: Reader, ks: Kustomization) -> None:
        self._reader = reader
        self._owned = _owned(ks)
        self._slots = asyncio.Semaphore(CONCURRENT_READS)
        try:
            self._rules = HealthRules(ks.spec.health_check_exprs)
        except InvalidExpression:  # The Kustomization's own status reports it.
            self._rules = HealthRules()

    async def of_kind(self, refs: list[ObjectRef], version: str) -> list[Observed]:
        discovery, (group, kind) = self._reader.cluster.discovery, refs[0].group_kind
        try:
            preferred = await discovery.find(group, kind)
        except NoSuchKind as error:
            return _all(refs, State.NOT_FOUND, str(error))
        except KubeError as error:
            return _all(refs, State.UNKNOWN, str(error))
        resource = discovery.known(group, kind, version) or preferred
        if not resource.namespaced:
            refs = [ref._replace(namespace="") for ref in refs]
        metadata_only = not self._rules.needs_body(group, kind)
        listed = await self._owned_objects(resource, refs, metadata_only) if len(refs) >= WORTH_A_LIST else {}
        return await asyncio.gather(*(self._one(resource, ref, listed.get(ref.key), metadata_only) for ref in refs))

    async def _owned_objects(self, resource: Resource, refs: list[ObjectRef], metadata_only: bool) -> dict[Key, Json]:
        namespaces = {ref.namespace for ref in refs}
        namespace = namespaces.pop() if len(namespaces) == 1 else ""
        try:
            found = await self._reader.select(resource, namespace, selector=self._owned, metadata_only=metadata_only)
        except KubeError:  # The user may still be allowed to get them one by one.
            return {}
        return {ObjectRef.of(obj).key: obj for obj in found}

    async def _one(self, resource: Resource, ref: ObjectRef, obj: Json | None, metadata_only: bool) -> Observed:
        if obj is None:
            try:
                async with self._slots:
                    obj = await self._reader.find(resource, ref.key, metadata_only=metadata_only)
            except KubeError as error:
                return Observed(ref, HealthStatus(State.UNKNOWN, str(error)))
        if obj is None:
            return Observed(ref, HealthStatus(State.NOT_FOUND, "it does not exist"))
        verdict = self._rules.assess(obj)
        if verdict.pod_selector:
            verdict = self._rules.with_pods(verdict, await pods_of(self._reader, ref.namespace, verdict.pod_selector))
        summary = None
        if ref.group_kind == KUSTOMIZATION_KIND:
            with contextlib.suppress(KubeError):
                summary = summarize(as_kustomization(obj))
        selector = workloads.pod_selector(View(obj)) if ref.group_kind in HAVE_PODS else ""
        return Observed(ref, verdict, None if verdict.state is State.CURRENT else obj, summary, selector)


async def pods_of(reader: Reader, namespace: str, selector: str) -> list[Json]:
    """Pods only add detail, so a user who may not list them gets none."""
    try:
        return await reader.select(PODS, namespace, selector=selector)
    except KubeError:
        return []


def _all(refs: Iterable[ObjectRef], state: State, message: str) -> list[Observed]:
    return [Observed(ref, HealthStatus(state, message)) for ref in refs]
