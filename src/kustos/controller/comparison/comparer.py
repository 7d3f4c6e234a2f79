"""The comparison: a forecast, held against upstream's verdict, its inventory and the live objects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import PIN, extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.names import Reason
from kustos.api.prune_record import deferred_entries
from kustos.api.refs import ObjectRef
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.comparison import rows
from kustos.controller.comparison.deletions import past_prune_findings, prune_findings, unknown_claims
from kustos.controller.comparison.evidence import Build, Evidence, Inputs
from kustos.controller.comparison.findings import Baseline, Category, Comparison, Effect, Finding, TryAgain
from kustos.controller.comparison.forecast import Forecast, Forecaster
from kustos.controller.comparison.health import health_findings
from kustos.controller.comparison.objects import inventory_findings, object_findings
from kustos.controller.comparison.upstream import Standing, failure_reason, standing_of
from kustos.controller.model import ReconcileRequest, Waiting
from kustos.controller.settings import Settings
from kustos.kube.errors import KubeError

RETRY_AFTER = 0.5

_FAILS_NEXT = "upstream is going to fail alike"
_STRICT = "variable not set (strict mode)"
_STRICT_ADVICE = "; since Flux 2.9 that is an error, unless --feature-gates=StrictPostBuildSubstitutions=false"


@dataclass(frozen=True)
class Comparer:
    forecaster: Forecaster
    evidence: Evidence
    kustomizations: KustomizationCache
    settings: Settings

    async def compare(self, request: ReconcileRequest, baseline: Baseline | None = None) -> Comparison | TryAgain:
        """Compares one Kustomization. With a `baseline`, what upstream has deleted since then is judged too."""
        ks = request.kustomization
        if ks.spec.suspend:
            note = Finding(Category.NOTE, "it is suspended, so it was not compared")
            return Comparison(ks.key, findings=[note], suspended=True)
        if ks.metadata.annotation(PIN) and not ks.is_deleting:
            message = f"under {PIN}, kustos would apply a kept revision, and upstream applies the source's"
            return Comparison(ks.key, findings=[Finding(Category.UNCHECKED, message)])
        forecast = await self.forecaster.forecast(request, baseline)
        if isinstance(forecast, Waiting):
            return TryAgain(forecast.requeue.delay)
        if cause := unknown_claims(forecast.prune) or unknown_claims(forecast.past_prune):
            return TryAgain(RETRY_AFTER, cause)
        revision = forecast.revision.name if forecast.revision else ""
        case = _Case(ks, forecast, standing_of(ks, revision), self.settings)
        findings = list(case.findings())
        if any(each.category is Category.DIFFERENCE or each.provisional for each in findings):
            case = await self._with_evidence(case)
            findings = list(map(case.with_doubt, case.findings()))
        if baseline and case.standing.has_applied:
            findings += self._past_findings(forecast, baseline)
        if findings and (cause := await self.evidence.why_outdated(ks, forecast.revision)):
            return TryAgain(RETRY_AFTER, cause)
        mask = forecast.masker.mask
        findings = [replace(each, message=mask(each.message)) for each in (*findings, *_notes(ks, forecast))]
        objects = len(forecast.desired.objects if forecast.desired else ks.status.entries)
        complete = forecast.prune and case.standing.has_applied
        seen = Baseline(ks.metadata.generation, revision, forecast.live) if complete else None
        return Comparison(ks.key, revision, objects, findings, baseline=seen)

    async def _with_evidence(self, case: "_Case") -> "_Case":
        ks, desired = case.ks, case.forecast.desired
        if case.standing is Standing.BEHIND:
            return case
        if desired and case.standing.has_applied:
            case = replace(case, build=await self.evidence.build(ks, desired))
        try:
            return case if case.build.is_upstreams else replace(case, inputs=await self.evidence.changed_inputs(ks))
        except KubeError:
            return case

    def _past_findings(self, forecast: Forecast, baseline: Baseline) -> Iterator[Finding]:
        if forecast.past_prune:
            yield from past_prune_findings(forecast.past_prune, baseline, self.kustomizations, self.evidence.sources)
        for ref, objection in forecast.not_recreated.items():
            message = f"upstream has recreated it, but {objection}"
            yield Finding(Category.DIFFERENCE, message, Effect.FAIL, ref, row="force-protected", past=True)


@dataclass(frozen=True)
class _Case:
    """All that is known about one Kustomization. The findings are a function of it."""

    ks: Kustomization
    forecast: Forecast
    standing: Standing
    settings: Settings
    build: Build = Build()  # noqa: RUF009
    inputs: Inputs = Inputs()  # noqa: RUF009

    @property
    def _ahead(self) -> str:
        """What upstream has yet to reach. Empty where it has an outcome for these very inputs."""
        if self.ks.is_deleting:
            return "upstream has not finished deleting the Kustomization"
        if self.standing is Standing.BEHIND:
            return "upstream has not finished this revision and spec"
        return f"upstream has not seen the last change of {self.inputs.newer}" if self.inputs.newer else ""

    @property
    def _tenant(self) -> str:
        return self.ks.user(self.settings.default_service_account)

    def findings(self) -> Iterator[Finding]:
        ks, forecast, ahead = self.ks, self.forecast, self._ahead
        if forecast.error:
            yield from self._failure(forecast.error)
            return
        for ref, refusal in sorted(forecast.refusals.items()):
            yield from self._failure(refusal, ref)
        if forecast.prune is None:
            return
        if forecast.dry_run_seconds > ks.timeout:
            message = "its dry-run took longer than spec.timeout, so kustos fails it if a webhook is what slows it down"
            yield Finding(Category.UNCHECKED, message, row="slow-apply")
        for _, unreadable in sorted(forecast.prune.gathered.stale.unreadable.items()):
            yield Finding(Category.UNCHECKED, unreadable.message)
        reason = failure_reason(ks)
        if self.standing is Standing.FAILED and not ahead:
            yield self._success(reason)
            ahead = "upstream does this too, once it succeeds"
        yield from object_findings(ks, forecast, self.build, ahead=ahead)
        # After a prune that failed or was deferred, the inventory has more than the render.
        unpruned = reason == Reason.PRUNE_FAILED or deferred_entries(ks)
        yield from prune_findings(forecast.prune, ahead=ahead or ("upstream has yet to prune it" if unpruned else ""))
        if ahead:
            return
        if not unpruned:
            yield from inventory_findings(ks, forecast)
        if reason == Reason.HEALTH_CHECK_FAILED:
            if not forecast.unhealthy and forecast.plan and not forecast.plan.changes:
                yield self._success(reason)
        elif not reason:
            yield from health_findings(ks, forecast, self._tenant)

    def with_doubt(self, finding: Finding) -> Finding:
        """Marks a difference as provisional where its cause may have come about unseen since upstream last looked."""
        if finding.category is not Category.DIFFERENCE or finding.row:
            return finding
        if self.inputs.absent:
            doubt = f"{self.inputs.absent} may have been deleted"
        elif self.build.used_remote_bases and not self.build.is_upstreams:
            doubt = "a remote base may have changed"
        elif self.build.is_upstreams and finding.effect is Effect.CHANGE:
            doubt = "both build the same object, so a webhook or a default may have changed"
        else:
            return finding
        message = f"{finding.message}; {doubt} since upstream looked, so try again after `flux reconcile`"
        return replace(finding, message=message, provisional=True)

    def _success(self, reason: str) -> Finding:
        message = f"upstream's last try ended in {reason}, and kustos would succeed"
        if reason == Reason.BUILD_FAILED:
            return Finding(Category.DIFFERENCE, message, Effect.SUCCEED, provisional=True)
        # The cause was in the cluster, which may have changed since.
        message += "; `flux reconcile` shows whether upstream now does too"
        return Finding(Category.UNCHECKED, message, Effect.SUCCEED, provisional=True)

    def _failure(self, error: Exception, ref: ObjectRef | None = None) -> Iterator[Finding]:
        ks, message = self.ks, self.forecast.masker.mask(str(error))
        row, ahead = rows.row_of(message), self._ahead
        fails_too = bool(failure_reason(ks)) and not self.standing.has_applied
        alike = f"{message}; upstream fails too, with {failure_reason(ks)}"
        shared = Finding(Category.NOTE, alike, Effect.FAIL, ref, row=row.id if row and row.conclusive else "")
        if isinstance(error, InvalidAnnotation) and failure_reason(ks) != Reason.INVALID_ANNOTATION:
            yield Finding(Category.DIFFERENCE, f"{message}; upstream ignores it", Effect.FAIL)
        elif row and (self.standing.has_applied or (row.conclusive and self.standing is Standing.BEHIND)):
            yield Finding(Category.DIFFERENCE, message, Effect.FAIL, ref, row=row.id)
        elif not row and self._is_out_of_reach(error, message):
            yield Finding(Category.UNCHECKED, message, ref=ref)
        elif rows.is_missing_input(message):
            yield shared if fails_too else Finding(Category.PENDING, f"{message}; {_FAILS_NEXT}", Effect.FAIL)
        elif self.standing is Standing.FAILED:
            yield shared
        elif ahead:
            message += f"; {ahead}, so it is not known whether it fails too"
            yield Finding(Category.UNCHECKED, message, Effect.FAIL, ref)
        elif ref and self.build.is_upstreams and not self._tenant and rows.is_denied_by_policy(message):
            message += "; upstream sends the same object, so the policy is new or goes by who asks"
            yield Finding(Category.UNCHECKED, message, ref=ref)
        elif ref and self.build.is_upstreams:
            yield Finding(Category.DRIFT, f"{message}; upstream sends the same object", Effect.FAIL, ref)
        else:
            message += _STRICT_ADVICE if _STRICT in message else ""
            yield Finding(Category.DIFFERENCE, message, Effect.FAIL, ref, provisional=ref is not None)

    def _is_out_of_reach(self, error: Exception, message: str) -> bool:
        decryption = self.ks.spec.decryption
        has_own_keys = bool(decryption and decryption.secret_ref) or bool(self.settings.credentials.age_secret)
        return getattr(error, "transient", False) or rows.is_out_of_reach(
            message, tenant=self._tenant, has_own_keys=has_own_keys
        )


def _notes(ks: Kustomization, forecast: Forecast) -> Iterator[Finding]:
    if annotations := extension_settings(ks):
        yield Finding(Category.NOTE, f"kustos obeys {', '.join(sorted(annotations))}, which upstream ignores")
    for warning in forecast.desired.warnings if forecast.desired else ():
        row = rows.row_of(f"build failed: {warning}") if "was dropped" not in warning else None
        yield Finding(Category.NOTE, f"kustos would warn: {warning}", row=row.id if row else "")
