"""Reads objects as the tenant, keeps a verdict on each, and waits for the verdicts to change."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from kustos.api.meta import Json
from kustos.api.names import OWNER_NAME
from kustos.api.refs import ObjectRef
from kustos.apply.batch import for_each
from kustos.controller.run import Run
from kustos.controller.signals import Signals
from kustos.controller.targets import Target
from kustos.health import HealthRules, State, Verdict
from kustos.kube.errors import ApiError, KubeError, NoSuchKind
from kustos.kube.resource import Resource

WATCHED_POLL = 15.0
BLIND_POLL = 3.0
DEBOUNCE = 0.02
SHORTEST_LOOK = 10.0

_PODS = Resource("", "v1", "Pod", "pods")
_STILL_HEALTHY = Verdict(State.CURRENT)
_UNREAD = Verdict(State.UNKNOWN, "the API server did not answer in time")

# Objects, with the API version to read each in.
Wanted = Mapping[ObjectRef, str]
Judge = Callable[[ObjectRef, Json], Verdict | None]


class Observer:
    def __init__(self, run: Run, target: Target, rules: HealthRules, judge: Judge | None = None) -> None:
        """`judge` overrules `rules` where it has an opinion. Its verdicts are not remembered between runs."""
        self._run = run
        self._target = target
        self._rules = rules
        self._judge = judge
        self._healthy = {} if judge else run.memo.healthy
        self._verdicts: dict[ObjectRef, Verdict] = {}
        self._read_at: dict[ObjectRef, str] = {}
        self._labelled: set[ObjectRef] = set()

    def verdict(self, ref: ObjectRef) -> Verdict:
        return self._verdicts.get(ref, _UNREAD)

    def describe(self, ref: ObjectRef) -> str:
        verdict = self.verdict(ref)
        return f"{ref} status: '{verdict.state}'" + (f": {verdict.message}" if verdict.message else "")

    def saw(self, ref: ObjectRef, obj: Json) -> None:
        """Takes a reply that the tenant got anyway, which saves a read."""
        verdict = (self._judge and self._judge(ref, obj)) or self._rules.assess(obj)
        self._note(ref, verdict, obj["metadata"].get("resourceVersion", ""))
        if OWNER_NAME in (obj["metadata"].get("labels") or ()):
            self._labelled.add(ref)

    async def look(self, wanted: Wanted, deadline: float) -> None:
        """Gets a verdict on each object that has none yet."""
        live, unread = self._target.live, []
        for ref in wanted:
            if ref in self._verdicts and not self._verdicts[ref].pod_selector:
                continue
            seen = live.seen(ref) if live else None
            if seen and self._healthy.get(ref) == seen.resource_version:
                self._note(ref, _STILL_HEALTHY, seen.resource_version)
                self._labelled.add(ref)
            else:
                unread.append(ref)
        if not unread:
            return
        try:
            async with asyncio.timeout_at(max(deadline, asyncio.get_running_loop().time() + SHORTEST_LOOK)):
                await self._read_all(unread, wanted)
        except TimeoutError:
            return

    async def wait(self, wanted: Wanted, settled: Callable[[], bool], deadline: float, *, interruptible: bool) -> bool:
        """False at the deadline. Holds no slot meanwhile."""
        await self.look(wanted, deadline)
        if settled():
            return True
        turn = self._run.turn
        try:
            async with (
                turn.aside(),
                Signals(self._target, wanted, self._read_at) as signals,
                asyncio.timeout_at(deadline),
            ):
                if interruptible:
                    async with turn.interruptible():
                        await self._follow(wanted, settled, signals)
                else:
                    await self._follow(wanted, settled, signals)
        except TimeoutError:
            return False
        return True

    async def _follow(self, wanted: Wanted, settled: Callable[[], bool], signals: Signals) -> None:
        loop, discovery = asyncio.get_running_loop(), self._target.client.discovery
        polled_at = loop.time()
        while True:
            pending = {
                ref: discovery.known(ref.group, ref.kind, version) or discovery.known(ref.group, ref.kind)
                for ref, version in wanted.items()
                if self.verdict(ref).state is not State.CURRENT
            }
            watched = signals.cover(pending, self._labelled)
            poll_at = polled_at + min((self._poll_after(ref, watched) for ref in pending), default=WATCHED_POLL)
            stale = await signals.next(poll_at - loop.time())
            if loop.time() >= poll_at or not stale:
                stale, polled_at = list({*stale, *pending}), loop.time()
            await self._read_all(sorted(stale), wanted)
            if settled():
                return
            await asyncio.sleep(DEBOUNCE)

    def _poll_after(self, ref: ObjectRef, watched: bool) -> float:
        verdict = self.verdict(ref)
        # A failed read, a Pod's crash or the passing of time sends no event about the object itself.
        blind = not watched or verdict.state is State.UNKNOWN or verdict.pod_selector or verdict.recheck_after
        return BLIND_POLL if blind else WATCHED_POLL

    async def _read_all(self, refs: list[ObjectRef], wanted: Wanted) -> None:
        await for_each(refs, lambda ref: self._read(ref, wanted[ref]), self._run.settings.concurrent_ssa)

    async def _read(self, ref: ObjectRef, version: str) -> None:
        client = self._target.client
        try:
            discovery = client.discovery
            resource = discovery.known(ref.group, ref.kind, version) or await discovery.find(ref.group, ref.kind)
            brief = not (self._judge or self._rules.needs_body(ref.group, ref.kind))
            obj = await client.find(resource, ref.key, metadata_only=brief)
            if obj is None:
                self._note(ref, Verdict(State.NOT_FOUND))
                return
            self.saw(ref, {**obj, "apiVersion": resource.api_version, "kind": ref.kind})
        except NoSuchKind as error:
            self._note(ref, Verdict(State.NOT_FOUND, str(error)))
        except KubeError as error:
            self._note(ref, Verdict(State.UNKNOWN, str(error)))
            if isinstance(error, ApiError) and error.code == 404:
                with contextlib.suppress(KubeError):
                    await client.discovery.refresh()
        if selector := self.verdict(ref).pod_selector:
            with contextlib.suppress(KubeError):  # Without its Pods, the verdict on the workload itself stands.
                pods = await client.list_all(_PODS, ref.namespace, selector=selector)
                self._verdicts[ref] = self._rules.with_pods(self.verdict(ref), pods)

    def _note(self, ref: ObjectRef, verdict: Verdict, resource_version: str = "") -> None:
        self._verdicts[ref], self._read_at[ref] = verdict, resource_version
        self._labelled.discard(ref)  # What is gone can come back without the label that the shared watch selects.
        if verdict.state is State.CURRENT:
            self._healthy[ref] = resource_version
        else:
            self._healthy.pop(ref, None)


async def wait_until_gone(run: Run, target: Target, doomed: Mapping[ObjectRef, tuple[str, str]]) -> list[ObjectRef]:
    """Takes each object's API version and UID, and returns those still there at the run's timeout."""

    def judge(ref: ObjectRef, obj: Json) -> Verdict:
        return Verdict(State.TERMINATING if obj["metadata"].get("uid") == doomed[ref][1] else State.NOT_FOUND)

    def remaining() -> list[ObjectRef]:
        return [ref for ref in doomed if observer.verdict(ref).state is not State.NOT_FOUND]

    observer = Observer(run, target, HealthRules(), judge)
    deadline = asyncio.get_running_loop().time() + run.ks.timeout
    wanted = {ref: version for ref, (version, _) in doomed.items()}
    await observer.wait(wanted, lambda: not remaining(), deadline, interruptible=False)
    return remaining()


def locate(target: Target, ref: ObjectRef, default_namespace: str) -> ObjectRef:
    """A reference from a spec, with the namespace that its kind's scope calls for."""
    resource = target.client.discovery.known(ref.group, ref.kind)
    namespaced = resource is None or resource.namespaced
    return ref._replace(namespace=(ref.namespace or default_namespace) if namespaced else "")
