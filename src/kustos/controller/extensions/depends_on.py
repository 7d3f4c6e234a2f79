"""`kustos/depends-on`: waits for objects of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass

from kustos.api.extensions import Requirement
from kustos.api.meta import Json
from kustos.api.names import Reason
from kustos.api.refs import ObjectRef
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.model import AT_ONCE, ReconcileRequest, SourceRevision, Waiting
from kustos.controller.phases.dependencies import READY_EXPR_VARIABLES
from kustos.controller.waiting.health_waiter import Waiters, locate
from kustos.health import EvaluationError, Expression, HealthRules, HealthStatus, State
from kustos.kube.client import Client
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.scheduler import Priority, Requeue


@dataclass(frozen=True)
class ObjectGate:
    requirements: Sequence[Requirement]
    rules: HealthRules
    client: Client
    clusters: Clusters
    waiters: Waiters

    async def __call__(self, request: ReconcileRequest, revision: SourceRevision) -> Waiting | None:
        """Returns a wait that names the objects which are not ready, and that ends as soon as that list changes."""
        ks, requirements = request.kustomization, self.requirements
        expressions = [
            await Expression.compile(each.ready_expr, READY_EXPR_VARIABLES) if each.ready_expr else None
            for each in requirements
        ]
        own = await self.client.get(KUSTOMIZATIONS, ks.key) if any(expressions) else {}
        deadline = self.waiters.clock.monotonic() + ks.timeout

        async def evaluate(ref: ObjectRef, obj: Json) -> HealthStatus:
            statuses = [
                await (_evaluate(expression, own, obj) if expression else self.rules.assess_async(obj))
                for each, expression in zip(refs, expressions, strict=True)
                if each == ref
            ]
            return next((each for each in statuses if each.state is not State.CURRENT), statuses[0])

        async with self.clusters.connect(ks, request.work) as cluster:
            refs = await locate(cluster, [each.ref for each in requirements], ks.key.namespace)
            wanted = {ref: each.version for ref, each in zip(refs, requirements, strict=True)}
            first = self.waiters.evaluating(request, cluster, evaluate)
            await first.refresh(wanted, deadline)
        if not (reported := first.unready(wanted)):
            return None

        async def until_changed() -> Requeue:
            async with self.clusters.connect(ks, request.work) as cluster:
                waiter = self.waiters.evaluating(request, cluster, evaluate)
                waiter.observations.update(first.observations)
                await waiter.wait(wanted, lambda: waiter.unready(wanted) != reported, deadline, interruptible=True)
            return Requeue(1, Priority.CHANGE) if waiter.unready(wanted) else AT_ONCE

        message = f"dependencies are not ready: [{', '.join(reported)}]"
        return Waiting(AT_ONCE, Reason.DEPENDENCY_NOT_READY, message, until=until_changed)


async def _evaluate(expression: Expression, own: Json, obj: Json) -> HealthStatus:
    try:
        if await expression.evaluate_async({"self": own, "dep": obj}):
            return HealthStatus(State.CURRENT)
    except EvaluationError as error:
        # The cause can quote a value.
        return HealthStatus(State.IN_PROGRESS, "its readyExpr has no answer" if obj["kind"] == "Secret" else str(error))
    return HealthStatus(State.IN_PROGRESS, "its readyExpr is false")
