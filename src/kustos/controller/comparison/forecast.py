"""What kustos would do to one Kustomization now: the controller's own render, dry-run, prune decision and health."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from kustos.api.errors import ReconcileError
from kustos.api.extensions import Extensions, extensions_of
from kustos.api.masking import Masker
from kustos.api.refs import ObjectRef
from kustos.apply.change import Action, Change
from kustos.apply.dry_run import DryRun, Invalid
from kustos.apply.plan import Plan, plan
from kustos.apply.recreate import objection_to_deleting
from kustos.controller.claims.lookahead import ClaimLookahead
from kustos.controller.comparison.findings import Applied, Baseline
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest, SourceRevision, Waiting
from kustos.controller.phases.dependencies import READY_EXPR_VARIABLES
from kustos.controller.phases.health import HealthPhase, is_job_with_ttl
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.reconciler.policy import health_selectors_for, transforms_for
from kustos.controller.reporting.inventory import inventory_of
from kustos.controller.settings import Settings
from kustos.controller.waiting.health_waiter import Waiters
from kustos.credentials import Credentials
from kustos.health import EvaluationError, Expression, HealthRules, HealthStatus, State
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.prune.decision import PruneDecision
from kustos.prune.gather import FactFinder, Gathered
from kustos.prune.rules import decide
from kustos.prune.stale import Stale, StaleReader, candidate_of


class Prune(NamedTuple):
    gathered: Gathered
    decision: PruneDecision


class Unhealthy(NamedTuple):
    status: HealthStatus
    resource_version: str


class UnmetExpression(NamedTuple):
    """A `readyExpr` that does not hold. `problem` is empty where it is merely false."""

    source: str
    problem: str


@dataclass
class Forecast:
    """It holds as much as was found out before `error`. Nothing in it is masked."""

    revision: SourceRevision | None = None
    desired: DesiredState | None = None
    error: ReconcileError | KubeError | None = None
    plan: Plan | None = None
    dry_run_seconds: float = 0.0
    refusals: dict[ObjectRef, Invalid] = field(default_factory=dict)
    # Of every object that the server would accept, changed or not.
    changes: list[Change] = field(default_factory=list)
    live: dict[str, Applied] = field(default_factory=dict)
    prune: Prune | None = None
    unhealthy: Mapping[ObjectRef, Unhealthy] = field(default_factory=dict)
    unmet: Sequence[UnmetExpression] = ()
    # Given a baseline: the decision about what upstream has pruned since, and why kustos would not have recreated
    # each object that upstream has.
    past_prune: Prune | None = None
    not_recreated: Mapping[ObjectRef, str] = field(default_factory=dict)

    @property
    def masker(self) -> Masker:
        return self.desired.masker if self.desired else Masker()

    def note(self, ref: ObjectRef, result: DryRun | Invalid) -> None:
        if isinstance(result, Invalid):
            self.refusals[ref] = result
            return
        change, live, _ = result
        self.changes.append(change)
        if live and change.resource:
            candidate = candidate_of(ref.id, ref, change.resource, live)
            self.live[ref.id] = Applied(change.desired.version, change.desired.digest, candidate)


@dataclass(frozen=True)
class Forecaster:
    client: Client
    source: SourcePhase
    render: RenderPhase
    prune: PrunePhase
    health: HealthPhase
    finder: FactFinder
    lookahead: ClaimLookahead
    clusters: Clusters
    credentials: Credentials
    waiters: Waiters
    settings: Settings

    async def forecast(self, request: ReconcileRequest, baseline: Baseline | None) -> Forecast | Waiting:
        """Goes the path of a commit without waiting for any gate. Returns a wait while the artifact is downloaded."""
        forecast = Forecast()
        try:
            if request.kustomization.is_deleting:
                await self._finalization(request, forecast)
            elif waiting := await self._reconciliation(request, baseline, forecast):
                return waiting
        except (ReconcileError, KubeError) as error:
            forecast.error = error
        return forecast

    async def _finalization(self, request: ReconcileRequest, forecast: Forecast) -> None:
        async with self.clusters.connect(request.kustomization) as cluster:
            forecast.prune = Prune(*await self.prune.inspect(request, cluster, None, {}))

    async def _reconciliation(
        self, request: ReconcileRequest, baseline: Baseline | None, forecast: Forecast
    ) -> Waiting | None:
        ks = request.kustomization
        forecast.revision = revision = await self.source.resolve(request)
        extensions = extensions_of(ks)
        rules = await HealthRules.compile(ks.spec.health_check_exprs)
        self.credentials.check(ks)
        forecast.unmet = await self._unmet_expressions(request)
        desired = await self.render.build(request, revision)
        if isinstance(desired, Waiting):
            return desired
        forecast.desired = desired
        async with self.clusters.connect(ks) as cluster:
            for transform in transforms_for(ks, extensions):
                forecast.desired = desired = await transform(desired, cluster)
            options = self.settings.apply_options(ks, desired.masker)
            started = self.waiters.clock.monotonic()
            forecast.plan = planned = await plan(cluster.client, desired.objects, options, forecast.note)
            forecast.dry_run_seconds = self.waiters.clock.monotonic() - started
            if planned.errors:
                return None
            forecast.prune = Prune(*await self.prune.inspect(request, cluster, revision, planned.listed))
            forecast.unhealthy = await self._unhealthy(request, cluster, extensions, rules, forecast.changes)
            if baseline and baseline.generation == ks.metadata.generation:
                forecast.past_prune = await self._past_prune(request, cluster, revision, planned, baseline)
                forecast.not_recreated = await self._not_recreated(request, cluster, forecast, baseline)
        return None

    async def _unmet_expressions(self, request: ReconcileRequest) -> list[UnmetExpression]:
        ks, unmet = request.kustomization, []
        for dependency, key in zip(ks.spec.depends_on, ks.dependency_keys, strict=True):
            if not dependency.ready_expr:
                continue
            expression = await Expression.compile(dependency.ready_expr, READY_EXPR_VARIABLES)
            if (other := await self.client.find(KUSTOMIZATIONS, key)) is None:
                continue
            values = {"self": await self.client.get(KUSTOMIZATIONS, ks.key), "dep": other}
            try:
                if not await expression.evaluate_async(values):
                    unmet.append(UnmetExpression(expression.source, ""))
            except EvaluationError as error:
                unmet.append(UnmetExpression(expression.source, str(error)))
        return unmet

    async def _unhealthy(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        extensions: Extensions,
        rules: HealthRules,
        changes: Sequence[Change],
    ) -> dict[ObjectRef, Unhealthy]:
        """Looks once at each object of the health check. One that would be changed first has no health yet."""
        ks = request.kustomization
        targets = await self.health.targets(request, cluster, ChangeSet(changes), health_selectors_for(ks, extensions))
        left_out = {ks.ref, *(each.ref for each in changes if each.action.mutates)}
        wanted = {ref: version for ref, version in targets.items() if ref not in left_out}
        waiter = self.waiters.for_health(request, cluster, rules)
        await waiter.refresh(wanted, self.waiters.clock.monotonic() + ks.timeout)
        self_deleting = {each.ref for each in changes if is_job_with_ttl(each)}
        return {
            ref: Unhealthy(status, seen.resource_version if (seen := waiter.observations.get(ref)) else "")
            for ref in wanted
            if (status := waiter.status(ref)).state is not State.CURRENT
            and not (status.state is State.NOT_FOUND and ref in self_deleting)
        }

    async def _past_prune(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        revision: SourceRevision,
        planned: Plan,
        baseline: Baseline,
    ) -> Prune | None:
        """Decides about the objects that have left the inventory since the baseline, as if none were deleted yet.

        Nobody can be sure to look before upstream deletes, so a deleted object is taken as it was last seen.
        """
        ks = request.kustomization
        staying = ks.status.versions.keys() | {ref.id for ref in planned.listed}
        left = {entry: each.version for entry, each in baseline.objects.items() if entry not in staying}
        if not left:
            return None
        now = await StaleReader(cluster.client, self.settings.concurrent_ssa).read(left)
        intact = {each.entry: each for each in now.candidates if not each.terminating}
        candidates = [
            intact.get(entry) or replace(baseline.objects[entry].live, resource_version="")
            for entry in left
            if entry not in now.unreadable
        ]
        inventory = inventory_of({entry: each.version for entry, each in baseline.objects.items()})
        status = msgspec.structs.replace(ks.status, inventory=inventory, last_applied_revision=baseline.revision)
        gathered = await self.finder.gather(
            msgspec.structs.replace(ks, status=status),
            cluster.client,
            self.lookahead,
            planned.listed,
            artifact=revision.artifact,
            stale=Stale(candidates, now.bindings, now.unreadable),
        )
        return Prune(gathered, decide(gathered.facts))

    async def _not_recreated(
        self, request: ReconcileRequest, cluster: ClusterConnection, forecast: Forecast, baseline: Baseline
    ) -> dict[ObjectRef, str]:
        """Returns kustos's objection to each object that has got a new UID along with new content."""
        objections = {}
        for change in forecast.changes if request.kustomization.spec.force else ():
            old, new = baseline.objects.get(change.ref.id), forecast.live.get(change.ref.id)
            if not (old and new and change.resource and change.action is Action.UNCHANGED):
                continue
            if old.live.uid != new.live.uid and old.digest != new.digest:
                with contextlib.suppress(KubeError):
                    live = await cluster.client.get(change.resource, change.ref.key)
                    objections[change.ref] = await objection_to_deleting(
                        cluster.client, change.ref, change.desired, live
                    )
        return {ref: objection for ref, objection in objections.items() if objection}
