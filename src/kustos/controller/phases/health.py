"""The health check that ends a reconciliation."""

from collections.abc import Callable

from kustos.api.meta import split_api_version
from kustos.api.names import READY, Reason
from kustos.api.refs import ObjectRef
from kustos.api.tracing import traced
from kustos.apply.change import Action, Change
from kustos.controller.cache.state import Wait
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import AT_ONCE, ChangeSet, DesiredState, Health, ReconcileRequest, Waiting
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.settings import Settings
from kustos.controller.waiting.health_waiter import Waiters, Wanted, locate
from kustos.health import HealthRules, State
from kustos.scheduler import Interrupted

HealthSelector = Callable[[ObjectRef], bool]


class HealthPhase:
    def __init__(self, waiters: Waiters, settings: Settings) -> None:
        self._waiters = waiters
        self._settings = settings

    async def targets(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        changes: ChangeSet,
        selectors: tuple[HealthSelector, ...],
    ) -> Wanted:
        """Returns the objects to check: the applied ones that a selector picks, and those of `spec.healthChecks`."""
        ks = request.kustomization
        wanted = {
            each.ref: each.desired.version
            for each in changes.entries
            if each.action is not Action.SKIPPED and any(selects(each.ref) for selects in selectors)
        }
        checks = () if ks.spec.wait else ks.spec.health_checks
        versions = [split_api_version(each.api_version or "apps/v1") for each in checks]
        refs = [
            ObjectRef(each.namespace, each.name, group, each.kind)
            for each, (group, _) in zip(checks, versions, strict=True)
        ]
        for ref, (_, version) in zip(await locate(cluster, refs, ks.key.namespace), versions, strict=True):
            wanted.setdefault(ref, version)
        return wanted

    @traced("health")
    async def wait(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        desired: DesiredState,
        changes: ChangeSet,
        rules: HealthRules,
        targets: Wanted,
        report: Reporter,
        *,
        pause_after: float,
    ) -> Health | Waiting:
        """Waits until the targets are healthy, one has failed, or `spec.timeout` is over.

        The wait is left after `pause_after` seconds, for a deferred deletion to be looked at again. It then goes on in
        the next reconciliation with the time that is left, as it does after any interruption that changes no object.
        """
        ks, deadlines, now = request.kustomization, request.state.deadlines, self._waiters.clock.monotonic
        wanted = {ref: version for ref, version in targets.items() if ref != ks.ref}  # It would wait for itself.
        self_deleting = {each.ref for each in changes.entries if is_job_with_ttl(each)}
        waiter = self._waiters.for_health(request, cluster, rules)
        waiter.observations.update(changes.health)

        def state(ref: ObjectRef) -> State:
            found = waiter.status(ref).state
            return State.CURRENT if found is State.NOT_FOUND and ref in self_deleting else found

        def settled() -> bool:
            states = set(map(state, wanted))
            return states <= {State.CURRENT, State.FAILED} or (self._settings.fail_fast and State.FAILED in states)

        if (ready := ks.status.condition(READY)) and ready.status != "Unknown":
            deadlines.clear(Wait.HEALTH)  # The interrupted wait has been overtaken by another verdict.
        started = now() - deadlines.waited(Wait.HEALTH, (desired.digest, ks.metadata.generation))
        deadline, in_time = started + ks.timeout, True
        await waiter.refresh(wanted, deadline)
        if not settled():
            await report.awaiting_health()
            pause_at = now() + pause_after
            try:
                in_time = await waiter.wait(wanted, settled, min(deadline, pause_at), interruptible=True)
            except Interrupted as cause:
                if str(cause):
                    message = f"Health checks canceled due to new reconciliation triggered by {cause}"
                    report.event(Reason.HEALTH_CHECK_CANCELED, message)
                raise
            if not in_time and pause_at < deadline:
                return Waiting(AT_ONCE)
        deadlines.clear(Wait.HEALTH)

        # What has failed comes first, since a long message is cut.
        unhealthy = [ref for ref in wanted if state(ref) is not State.CURRENT]
        unhealthy.sort(key=lambda ref: state(ref) is not State.FAILED)
        lead = "failed early due to stalled resources" if in_time else "timeout waiting for"
        return Health(
            now() - started,
            f"{lead}: [{', '.join(map(waiter.describe, unhealthy))}]" if unhealthy else "",
            inconclusive=waiter.only_unread(unhealthy),
        )


def is_job_with_ttl(change: Change) -> bool:
    is_job = change.ref.group_kind == ("batch", "Job")
    return is_job and "ttlSecondsAfterFinished" in (change.desired.decode().get("spec") or ())
