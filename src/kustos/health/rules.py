"""Chooses between a Kustomization's own health expressions and kstatus."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

from kustos.api.errors import InvalidExpression
from kustos.api.kustomization import CustomHealthCheck
from kustos.health import kstatus, workloads
from kustos.health.cel_process import in_turn
from kustos.health.expression import EvaluationError, Expression
from kustos.health.status import HealthStatus, State, failed, in_progress
from kustos.health.view import View

# A Deployment is absent on purpose: only its own progress deadline fails it.
_FAILED_BY_PODS = {("apps", "StatefulSet"), ("apps", "ReplicaSet")}
_MAX_PODS_NAMED = 3


class HealthRules:
    """The health rules of one Kustomization. Raises InvalidExpression for a bad `healthCheckExprs`.

    With expressions, the constructor and `assess` wait for another process. In an event loop, use `compile` and
    `assess_async`.
    """

    def __init__(self, exprs: Sequence[CustomHealthCheck] = ()) -> None:
        self._custom: dict[tuple[str, str], _CustomRule] = {}
        for index, check in enumerate(exprs):
            group, kind = check.api_version.rpartition("/")[0], check.kind or ""
            where = f"healthCheckExprs[{index}]"
            if (group, kind) in self._custom:
                raise InvalidExpression(f"{where}: duplicate custom health check for {kind or '*'}.{group or 'core'}")
            self._custom[group, kind] = _CustomRule(check, where)

    @classmethod
    async def compile(cls, exprs: Sequence[CustomHealthCheck] = ()) -> Self:
        """Builds the rules without blocking the event loop."""
        return await in_turn(lambda: cls(exprs)) if exprs else cls()

    def needs_body(self, group: str, kind: str) -> bool:
        """Whether `assess` reads more of such an object than its metadata."""
        return self._rule(group, kind) is not None or not kstatus.metadata_decides(group, kind)

    async def assess_async(self, obj: dict[str, Any]) -> HealthStatus:
        """Assesses without blocking the event loop. It suspends only for an object that has a CEL rule."""
        view = View(obj)
        if self._rule(view.group, view.kind):
            return await in_turn(lambda: self.assess(obj))
        return self.assess(obj)

    def assess(self, obj: dict[str, Any]) -> HealthStatus:
        """Gives the object's health, by the CEL rule for its kind or else by kstatus."""
        view = View(obj)
        if rule := self._rule(view.group, view.kind):
            return rule.assess(view)
        status = kstatus.assess(view)
        if status.state is State.IN_PROGRESS and (view.group, view.kind) in _FAILED_BY_PODS:
            return replace(status, pod_selector=workloads.pod_selector(view) or None)
        return status

    @staticmethod
    def with_pods(status: HealthStatus, pods: Iterable[dict[str, Any]]) -> HealthStatus:
        """Fails a status that has a `pod_selector` if one of the selected Pods is crash-looping."""
        failures = []
        for pod in pods:
            view = View({**pod, "apiVersion": "v1", "kind": "Pod"})  # The items of a list don't say what they are.
            own = kstatus.assess(view)
            # An unschedulable Pod may only be waiting for the autoscaler.
            if own.state is State.FAILED and not view.condition("PodScheduled", "False"):
                failures.append(f"Pod {view.text('metadata.name')}: {own.message}")
        if not failures:
            return status
        more = [f"and {len(failures) - _MAX_PODS_NAMED} more"] if len(failures) > _MAX_PODS_NAMED else []
        return replace(failed("; ".join(failures[:_MAX_PODS_NAMED] + more)), pod_selector=status.pod_selector)

    def _rule(self, group: str, kind: str) -> "_CustomRule | None":
        return self._custom.get((group, kind)) or self._custom.get((group, ""))


class _CustomRule:
    """One entry of `healthCheckExprs`: the first of its expressions to be true gives the state."""

    def __init__(self, check: CustomHealthCheck, where: str) -> None:
        if not check.current:
            raise InvalidExpression(f"{where}: the expression 'current' is not specified")
        self._steps: list[tuple[str, State, Expression]] = []
        for name, state, source in (
            ("inProgress", State.IN_PROGRESS, check.in_progress),
            ("failed", State.FAILED, check.failed),
            ("current", State.CURRENT, check.current),
        ):
            try:
                if source:
                    self._steps.append((name, state, Expression(source)))
            except InvalidExpression as error:
                raise InvalidExpression(f"{where}.{name}: {error}") from None

    def assess(self, view: View) -> HealthStatus:
        # As in Flux, a generation written as a string is left to the expressions, since it may be a hash.
        if lag := view.generation_lag(view.get("status.observedGeneration")):
            return in_progress(lag)
        for name, state, expression in self._steps:
            try:
                if expression.evaluate(view.obj):
                    return HealthStatus(state, f"the '{name}' expression is true")
            except EvaluationError as error:
                if (view.group, view.kind) == ("", "Secret"):  # The cause can quote a value.
                    return HealthStatus(State.UNKNOWN, f"failed to evaluate the CEL expression '{expression.source}'")
                return HealthStatus(State.UNKNOWN, str(error))
        return in_progress("the 'current' expression is false")
