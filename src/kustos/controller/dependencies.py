"""`dependsOn`, and `kustos/depends-on` for objects of any kind."""

import asyncio
import contextlib

import msgspec

from kustos.api.errors import DependencyNotReady
from kustos.api.kustomization import Dependency, Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import READY
from kustos.api.refs import ObjectRef
from kustos.controller.catalog import Catalog
from kustos.controller.observer import Observer, locate
from kustos.controller.outcomes import Postponed
from kustos.controller.report import report_failure
from kustos.controller.run import Run
from kustos.health import EvaluationError, Expression, HealthRules, State, Verdict
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.scheduler import Next, Priority

# For this long a Ready Kustomization stays so, while its dependency gets through the same commit.
QUIET_WAIT = 10.0
_VARIABLES = ("self", "dep")


async def require_dependencies(run: Run) -> None:
    ks, services = run.ks, run.services
    for reference, key in zip(ks.spec.depends_on, ks.dependency_keys, strict=True):
        # Subscribed before the check, so that no change can fall between the two.
        services.wakeups.wait(ks.key, [key], run.turn.priority, any_change=bool(reference.ready_expr))
        problem = await _problem_with(run, reference, key)
        if not problem:
            continue
        services.scheduler.schedule.promote(key, run.turn.priority)
        if cycle := cycle_through(services.catalog, ks.key):
            raise DependencyNotReady(f"{problem}; dependency cycle: {' -> '.join(map(str, cycle))}")
        dependency = services.catalog.get(key)
        ready = dependency and dependency.status.condition(READY)
        if ks.is_ready and ready and ready.status != "False" and not run.requested:
            remaining = QUIET_WAIT - run.memo.age_of("dependency", run.memo.revision)
            if remaining > 0:
                raise Postponed(Next(remaining, run.turn.priority))
        raise DependencyNotReady(problem)
    services.wakeups.cancel(ks.key)
    run.memo.close("dependency")


async def _problem_with(run: Run, reference: Dependency, key: Key) -> str:
    services = run.services
    expression = Expression(reference.ready_expr, _VARIABLES) if reference.ready_expr else None
    dependency = services.catalog.get(key)
    if expression or dependency is None or run.requested or not services.catalog_watcher.trusted:
        try:
            body = await services.client.request("GET", KUSTOMIZATIONS.path(*key))
        except ApiError as error:
            if error.transient:
                raise
            return f"dependency '{key}' not found: {error}"
        dependency = services.catalog.store.from_reply(body)
        if expression:
            values = {"self": await services.client.get(KUSTOMIZATIONS, run.ks.key), "dep": msgspec.json.decode(body)}
            try:
                if not expression.evaluate(values):
                    return f"dependency '{key}' is not ready according to readyExpr eval"
            except EvaluationError as error:
                return f"dependency '{key}': {error}"
            if not run.settings.additive_dependency_check:
                return ""
    return _builtin_problem(run, dependency)


def _builtin_problem(run: Run, dependency: Kustomization) -> str:
    if not dependency.is_ready:
        return f"dependency '{dependency.key}' is not ready"
    if dependency.source_key == run.ks.source_key and dependency.status.last_applied_revision != run.artifact.revision:
        return f"dependency '{dependency.key}' revision is not up to date"
    return ""


def cycle_through(catalog: Catalog, start: Key) -> list[Key]:
    """The shortest, beginning and ending with `start`. Empty if there is none."""
    reached_from: dict[Key, Key] = {}
    frontier = [start]
    for key in frontier:
        ks = catalog.get(key)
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


async def require_objects(run: Run, rules: HealthRules) -> None:
    """Reports what is missing, waits for it with no slot, and then starts the run afresh."""
    requirements = run.extensions.depends_on
    if not requirements:
        return
    expressions = [Expression(each.ready_expr, _VARIABLES) if each.ready_expr else None for each in requirements]
    own = await run.services.client.get(KUSTOMIZATIONS, run.ks.key) if any(expressions) else {}
    async with run.target() as target:
        if not all(target.client.discovery.known(*each.ref.group_kind) for each in requirements):
            with contextlib.suppress(KubeError):  # Reading the objects reports it.
                await target.client.discovery.refresh()  # For their scopes.
        refs = [locate(target, each.ref, run.ks.metadata.namespace) for each in requirements]
        wanted = {ref: each.version for ref, each in zip(refs, requirements, strict=True)}

        def judge(ref: ObjectRef, obj: Json) -> Verdict | None:
            verdicts = [
                _evaluate(expression, own, obj) if expression else rules.assess(obj)
                for each, expression in zip(refs, expressions, strict=True)
                if each == ref
            ]
            return next((each for each in verdicts if each.state is not State.CURRENT), verdicts[0])

        def unready() -> list[str]:
            return [observer.describe(ref) for ref in wanted if observer.verdict(ref).state is not State.CURRENT]

        observer = Observer(run, target, rules, judge)
        deadline = asyncio.get_running_loop().time() + run.ks.timeout
        await observer.look(wanted, deadline)
        if not (reported := unready()):
            return
        await report_failure(run, DependencyNotReady(f"dependencies are not ready: [{', '.join(reported)}]"))
        run.memo.observing = True
        await observer.wait(wanted, lambda: unready() != reported, deadline, interruptible=True)
        raise Postponed(Next(0 if not unready() else 1, Priority.CHANGE))


def _evaluate(expression: Expression, own: Json, obj: Json) -> Verdict:
    try:
        if expression.evaluate({"self": own, "dep": obj}):
            return Verdict(State.CURRENT)
    except EvaluationError as error:
        # The cause can quote a value.
        return Verdict(State.IN_PROGRESS, "its readyExpr has no answer" if obj["kind"] == "Secret" else str(error))
    return Verdict(State.IN_PROGRESS, "its readyExpr is false")
