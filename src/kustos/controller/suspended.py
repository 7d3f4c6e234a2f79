"""A suspended Kustomization: left alone, or with `kustos/plan` dry-run at each revision."""

from collections import Counter

import structlog

from kustos.api.errors import ApplyFailed, ReconcileError
from kustos.api.names import PLANNED, READY, RECONCILING, STALLED, Reason
from kustos.apply.confine import confine, home_namespace
from kustos.apply.plan import plan
from kustos.apply.step import Action
from kustos.controller.holds import find_holds
from kustos.controller.pruning import exceeded_limit
from kustos.controller.report import acknowledge, after_interval, failure_message
from kustos.controller.revision import read_source, render_revision
from kustos.controller.run import Run
from kustos.kube.errors import KubeError
from kustos.scheduler import PARK, Next

_log = structlog.get_logger()


async def while_suspended(run: Run) -> Next:
    ks, status = run.ks, run.status
    ready = ks.status.condition(READY)
    if ready and (ready.status == "Unknown" or ready.reason == Reason.INVALID_ANNOTATION):
        status.remove(RECONCILING, STALLED)
        status.set(READY, False, Reason.SUSPENDED, "Reconciliation was suspended before it had finished")
    if status.draft.holds(READY):
        status.update(observed_generation=ks.metadata.generation)
    if not run.extensions.plan:
        await acknowledge(run)
        _log.info("Reconciliation is suspended for this object")
        return PARK

    try:
        succeeded, reason, message = True, Reason.PLAN_SUCCEEDED, await _plan(run)
    except (ReconcileError, KubeError) as error:
        succeeded, reason, message = False, Reason.PLAN_FAILED, failure_message(run, error)
    status.set(PLANNED, succeeded, reason, message)
    await acknowledge(run)
    before = ks.status.condition(PLANNED)
    if status.draft.condition(PLANNED) != before:
        _log.info(message.partition("\n")[0])
        # With no revision attached: a plan must not set a commit's status.
        run.services.recorder.emit(ks, severity="info" if succeeded else "error", reason=reason, message=message)
    return after_interval(run) if succeeded or not ks.retry_interval else Next(ks.retry_interval)


async def _plan(run: Run) -> str:
    ks = run.ks
    await read_source(run)
    objects = await render_revision(run)
    async with run.target() as target:
        if run.extensions.limit_to_namespace:
            objects = await confine(target.client, objects, home_namespace(ks))
        prunable = run.status.inventory if ks.spec.prune else {}
        result = await plan(target.client, objects, run.settings.apply_options(ks), owner=ks.key, prunable=prunable)
    if result.errors:
        raise ApplyFailed("\n".join([f"Revision {run.artifact.revision} would fail:", *result.errors]))
    holds = await find_holds(run, result.prunes, [each.ref for each in objects]) if result.prunes else {}
    lines = [f"{each.ref} would be deleted" for each in result.prunes if each.ref not in holds]
    counts = Counter(each.step.action for each in result.changes)
    headline = (
        f"Plan for revision {run.artifact.revision}: {counts[Action.CREATED]} to create, "
        f"{counts[Action.CONFIGURED] + counts[Action.RECREATED]} to change, {len(lines)} to prune"
    )
    if limit := exceeded_limit(run, len(lines)):
        headline += f"; the prune would be held, since the prune limit is {limit}"
    lines += (f"{ref} would be kept: {hold.reason}" for ref, hold in holds.items())
    lines += (f"{each.step.ref} would be {each.step.action}" for each in result.changes)
    return run.masker.mask("\n".join([headline, *lines]))
