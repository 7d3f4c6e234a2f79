"""`spec.dependsOn`."""

from collections.abc import Callable

import msgspec

from kustos.api.extensions import is_pinned
from kustos.api.kustomization import Dependency, Kustomization
from kustos.api.meta import Key
from kustos.api.names import READY, Reason
from kustos.api.tracing import traced
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.state import Wait
from kustos.controller.cache.wakeups import WakeOn
from kustos.controller.model import ReconcileRequest, SourceRevision, Waiting
from kustos.controller.settings import Settings
from kustos.health import EvaluationError, Expression
from kustos.kube.client import Client
from kustos.kube.errors import ApiError
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.scheduler import NO_REQUEUE, Requeue, Scheduler

# For this long a Ready Kustomization stays so, while its dependency gets through the same commit.
QUIET_WAIT = 10.0
READY_EXPR_VARIABLES = ("self", "dep")


class DependencyGate:
    def __init__(
        self,
        client: Client,
        kustomizations: KustomizationCache,
        is_cache_trusted: Callable[[], bool],
        scheduler: Scheduler,
        settings: Settings,
    ) -> None:
        self._client = client
        self._kustomizations = kustomizations
        self._is_cache_trusted = is_cache_trusted
        self._scheduler = scheduler
        self._settings = settings

    @traced("dependencies")
    async def __call__(self, request: ReconcileRequest, revision: SourceRevision) -> Waiting | None:
        """Returns a wait for the first dependency that is not ready, which ends as soon as that one changes."""
        ks, priority = request.kustomization, request.work.priority
        for reference, key in zip(ks.spec.depends_on, ks.dependency_keys, strict=True):
            seen = self._kustomizations.get(key)
            if not (problem := await self._problem_with(request, revision, reference, key)):
                continue
            self._scheduler.schedule.promote(key, priority)
            wake_on = WakeOn({key: seen}, priority, any_change=bool(reference.ready_expr))
            if cycle := cycle_through(self._kustomizations, ks.key):
                problem += f"; dependency cycle: {' -> '.join(map(str, cycle))}"
            elif (remaining := self._quiet_for(request, revision, key)) > 0:
                return Waiting(Requeue(remaining, priority), wake_on=wake_on)
            delay = self._settings.requeue_dependency
            return Waiting(
                Requeue(delay) if delay > 0 else NO_REQUEUE, Reason.DEPENDENCY_NOT_READY, problem, wake_on=wake_on
            )
        request.state.deadlines.clear(Wait.DEPENDENCY)
        return None

    def _quiet_for(self, request: ReconcileRequest, revision: SourceRevision, key: Key) -> float:
        """Returns for how much longer the wait need not show, since the dependency is merely at work."""
        dependency = self._kustomizations.get(key)
        ready = dependency and dependency.status.condition(READY)
        if request.kustomization.is_ready and ready and ready.status != "False" and not request.forced:
            return QUIET_WAIT - request.state.deadlines.waited(
                Wait.DEPENDENCY, revision.artifact.digest + revision.name
            )
        return 0

    async def _problem_with(
        self, request: ReconcileRequest, revision: SourceRevision, reference: Dependency, key: Key
    ) -> str:
        expression = (
            await Expression.compile(reference.ready_expr, READY_EXPR_VARIABLES) if reference.ready_expr else None
        )
        dependency = self._kustomizations.get(key)
        if expression or dependency is None or request.forced or not self._is_cache_trusted():
            try:
                body = await self._client.request("GET", KUSTOMIZATIONS.path(*key))
            except ApiError as error:
                if error.transient:
                    raise
                return f"dependency '{key}' not found: {error}"
            dependency = self._kustomizations.store.from_reply(body)
            if expression:
                values = {"self": await self._client.get(KUSTOMIZATIONS, request.key), "dep": msgspec.json.decode(body)}
                try:
                    if not await expression.evaluate_async(values):
                        return f"dependency '{key}' is not ready according to readyExpr eval"
                except EvaluationError as error:
                    return f"dependency '{key}': {error}"
                if not self._settings.additive_dependency_check:
                    return ""
        return _builtin_problem(request.kustomization, revision, dependency)


def _builtin_problem(ks: Kustomization, revision: SourceRevision, dependency: Kustomization) -> str:
    if not dependency.is_ready:
        return f"dependency '{dependency.key}' is not ready"
    if is_pinned(dependency):
        return ""
    if dependency.source_key == ks.source_key and dependency.status.last_applied_revision != revision.name:
        return f"dependency '{dependency.key}' revision is not up to date"
    return ""


def cycle_through(kustomizations: KustomizationCache, start: Key) -> list[Key]:
    """Returns the shortest cycle of dependencies that begins and ends with `start`. Empty if there is none."""
    reached_from: dict[Key, Key] = {}
    frontier = [start]
    for key in frontier:
        ks = kustomizations.get(key)
        for dependency in ks.dependency_keys if ks else ():
            if dependency == start:
                cycle = [start, key]
                while cycle[-1] != start:
                    cycle.append(reached_from[cycle[-1]])
                return cycle[::-1]
            if dependency not in reached_from:
                reached_from[dependency] = key
                frontier.append(dependency)
    return []
