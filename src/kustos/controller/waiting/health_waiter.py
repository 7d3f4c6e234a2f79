"""Reads objects as the tenant, keeps the health of each, and waits for that to change."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping

from msgspec.structs import replace

from kustos.api.clock import Clock
from kustos.api.meta import Json
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.apply.batch import for_each
from kustos.controller.cache.verified import VerifiedCache
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import Observation, ReconcileRequest
from kustos.controller.waiting.change_feed import ChangeFeed
from kustos.health import HealthRules, HealthStatus, State
from kustos.kube.errors import KubeError, NoSuchKind, has_code, is_outage
from kustos.kube.resource import Resource
from kustos.scheduler import WorkItem

WATCHED_POLL = 15.0
BLIND_POLL = 3.0
DEBOUNCE = 0.02
SHORTEST_REFRESH = 10.0

_PODS = Resource("", "v1", "Pod", "pods")
_STILL_HEALTHY = HealthStatus(State.CURRENT)
_UNREAD = Observation(HealthStatus(State.UNKNOWN, "the API server did not answer in time"), unread=True)

# Objects, with the API version to read each in.
Wanted = Mapping[ObjectRef, str]
Evaluator = Callable[[ObjectRef, Json], Awaitable[HealthStatus]]


class HealthWaiter:
    def __init__(
        self,
        work: WorkItem,
        cluster: ClusterConnection,
        evaluator: HealthRules | Evaluator,
        cache: VerifiedCache,
        concurrency: int,
        clock: Clock,
    ) -> None:
        self.observations: dict[ObjectRef, Observation] = {}
        self._work = work
        self._cluster = cluster
        self._evaluator = evaluator
        self._cache = cache
        self._concurrency = concurrency
        self._clock = clock

    def status(self, ref: ObjectRef) -> HealthStatus:
        return self.observations.get(ref, _UNREAD).status

    def describe(self, ref: ObjectRef) -> str:
        status = self.status(ref)
        return f"{ref} status: '{status.state}'" + (f": {status.message}" if status.message else "")

    def only_unread(self, refs: Iterable[ObjectRef]) -> bool:
        """Whether an outage is all that keeps these objects from counting as healthy."""
        found = (self.observations.get(ref, _UNREAD) for ref in refs)
        return all(each.unread or each.status.state is State.CURRENT for each in found)

    def unready(self, wanted: Wanted) -> list[str]:
        return [self.describe(ref) for ref in wanted if self.status(ref).state is not State.CURRENT]

    async def record(self, ref: ObjectRef, obj: Json) -> None:
        """Takes a reply that the tenant got anyway, which saves a read."""
        evaluator, metadata = self._evaluator, obj["metadata"]
        status = await (evaluator.assess_async(obj) if isinstance(evaluator, HealthRules) else evaluator(ref, obj))
        self._note(
            ref, Observation(status, metadata.get("resourceVersion", ""), OWNER_NAME in (metadata.get("labels") or ()))
        )

    async def refresh(self, wanted: Wanted, deadline: float) -> None:
        """Finds out the health of each object for which that is not known yet."""
        applied, unread = self._cluster.applied, []
        for ref in wanted:
            if ref in self.observations and not self.status(ref).pod_selector:
                continue
            observed = applied.observed(ref)
            if observed and self._cache.healthy_version(ref) == observed.resource_version:
                self._note(ref, Observation(_STILL_HEALTHY, observed.resource_version, labelled=True))
            else:
                unread.append(ref)
        if unread:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(max(deadline, self._clock.monotonic() + SHORTEST_REFRESH)):
                    await self._read_all(unread, wanted)

    async def wait(self, wanted: Wanted, settled: Callable[[], bool], deadline: float, *, interruptible: bool) -> bool:
        """Waits, with no worker, until `settled` is true. Returns False at the deadline."""
        await self.refresh(wanted, deadline)
        if settled():
            return True
        try:
            async with (
                self._work.release_worker(),
                ChangeFeed(
                    self._cluster, wanted, lambda ref: self.observations.get(ref, _UNREAD).resource_version
                ) as feed,
                asyncio.timeout_at(deadline),
                self._work.interruptible() if interruptible else contextlib.nullcontext(),
            ):
                await self._follow(wanted, settled, feed)
        except TimeoutError:
            return False
        return True

    async def _follow(self, wanted: Wanted, settled: Callable[[], bool], feed: ChangeFeed) -> None:
        now, discovery = self._clock.monotonic, self._cluster.client.discovery
        polled_at = now()
        while True:
            pending = {
                ref: discovery.known(ref.group, ref.kind, version) or discovery.known(ref.group, ref.kind)
                for ref, version in wanted.items()
                if self.status(ref).state is not State.CURRENT
            }
            watched = feed.cover(pending, {ref for ref in pending if self.observations.get(ref, _UNREAD).labelled})
            poll_at = polled_at + min((self._poll_after(ref, watched) for ref in pending), default=WATCHED_POLL)
            stale = await feed.next(poll_at - now())
            if now() >= poll_at or not stale:
                stale, polled_at = list({*stale, *pending}), now()
            await self._read_all(sorted(stale), wanted)
            if settled():
                return
            await asyncio.sleep(DEBOUNCE)

    def _poll_after(self, ref: ObjectRef, watched: bool) -> float:
        status = self.status(ref)
        # A failed read, a Pod's crash or the passing of time sends no event about the object itself.
        blind = not watched or status.state is State.UNKNOWN or status.pod_selector or status.recheck_after
        return BLIND_POLL if blind else WATCHED_POLL

    async def _read_all(self, refs: list[ObjectRef], wanted: Wanted) -> None:
        await for_each(refs, lambda ref: self._read(ref, wanted[ref]), self._concurrency)

    async def _read(self, ref: ObjectRef, version: str) -> None:
        client, evaluator = self._cluster.client, self._evaluator
        try:
            resource = client.discovery.known(*ref.group_kind, version) or await client.discovery.find(*ref.group_kind)
            brief = isinstance(evaluator, HealthRules) and not evaluator.needs_body(*ref.group_kind)
            obj = await client.find(resource, ref.key, metadata_only=brief)
            if obj is None:
                self._note(ref, Observation(HealthStatus(State.NOT_FOUND)))
                return
            await self.record(ref, {**obj, "apiVersion": resource.api_version, "kind": ref.kind})
        except NoSuchKind as error:
            self._note(ref, Observation(HealthStatus(State.NOT_FOUND, str(error))))
        except KubeError as error:
            self._note(ref, Observation(HealthStatus(State.UNKNOWN, str(error)), unread=is_outage(error)))
            if has_code(error, 404):
                with contextlib.suppress(KubeError):
                    await client.discovery.refresh()
        if selector := self.status(ref).pod_selector:
            with contextlib.suppress(KubeError):  # Without its Pods, the health of the workload itself stands.
                pods = await client.list_all(_PODS, ref.namespace, selector=selector)
                status = HealthRules.with_pods(self.status(ref), pods)
                self.observations[ref] = replace(self.observations[ref], status=status)

    def _note(self, ref: ObjectRef, observation: Observation) -> None:
        self.observations[ref] = observation
        self._cache.mark_healthy(
            ref, observation.resource_version if observation.status.state is State.CURRENT else None
        )


class Waiters:
    """Makes the waiters of a reconciliation."""

    def __init__(self, concurrency: int, clock: Clock) -> None:
        self.clock = clock
        self._concurrency = concurrency

    def for_health(self, request: ReconcileRequest, cluster: ClusterConnection, rules: HealthRules) -> HealthWaiter:
        """Returns a waiter that remembers healthy objects for later reconciliations."""
        return HealthWaiter(request.work, cluster, rules, request.state.verified, self._concurrency, self.clock)

    def evaluating(self, request: ReconcileRequest, cluster: ClusterConnection, evaluator: Evaluator) -> HealthWaiter:
        """Returns a waiter for some other question than health. It remembers nothing."""
        return HealthWaiter(request.work, cluster, evaluator, VerifiedCache(), self._concurrency, self.clock)

    async def until_gone(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        objects: Wanted,
        seconds: float,
        *,
        interruptible: bool = False,
    ) -> list[ObjectRef]:
        """Waits for objects that are being deleted, and returns those that are still there after `seconds`."""

        async def evaluate(_ref: ObjectRef, obj: Json) -> HealthStatus:
            # One that is not terminating has been created anew.
            return HealthStatus(State.TERMINATING if "deletionTimestamp" in obj["metadata"] else State.NOT_FOUND)

        def remaining() -> list[ObjectRef]:
            return [ref for ref in objects if waiter.status(ref).state is not State.NOT_FOUND]

        waiter = self.evaluating(request, cluster, evaluate)
        deadline = self.clock.monotonic() + seconds
        await waiter.wait(objects, lambda: not remaining(), deadline, interruptible=interruptible)
        return remaining()


async def locate(cluster: ClusterConnection, refs: list[ObjectRef], default_namespace: str) -> list[ObjectRef]:
    """Returns references from a spec with their kinds as the server spells them, and namespaces to fit their scope."""
    discovery, located = cluster.client.discovery, []
    if not all(discovery.known(ref.group, discovery.spelling_of(*ref.group_kind)) for ref in refs):
        with contextlib.suppress(KubeError):  # Reading the objects reports it.
            await discovery.refresh()
    for ref in refs:
        kind = discovery.spelling_of(*ref.group_kind)
        resource = discovery.known(ref.group, kind)
        namespace = (ref.namespace or default_namespace) if resource is None or resource.namespaced else ""
        located.append(ref._replace(kind=kind, namespace=namespace))
    return located
