"""The path of a commit: source, dependencies, render, apply, prune, health."""

import contextlib
import hashlib
from collections.abc import AsyncIterator

import structlog

from kustos.api.errors import describe
from kustos.api.extensions import DriftMode, extensions_of
from kustos.api.names import PLANNED, Reason
from kustos.apply.confine import confine, home_namespace
from kustos.apply.step import Action, Step
from kustos.controller import logs, metrics
from kustos.controller.dependencies import require_dependencies, require_objects
from kustos.controller.drift_report import only_reports, report_drift, withdraw_drift_report
from kustos.controller.finalize import finalize
from kustos.controller.health_check import check_health, require_awaited_kinds
from kustos.controller.observer import Observer
from kustos.controller.outcomes import Gone, Postponed
from kustos.controller.pruning import prune
from kustos.controller.report import back_off, report_failure, report_success
from kustos.controller.revision import read_source, render_revision, require_window
from kustos.controller.rollout import Rollout
from kustos.controller.run import Run
from kustos.controller.services import Services
from kustos.controller.suspended import while_suspended
from kustos.controller.targets import Target
from kustos.health import HealthRules
from kustos.kube.errors import KubeError
from kustos.scheduler import PARK, Interrupted, Next, Priority, Turn

_log = structlog.get_logger()


async def _reconcile(run: Run) -> None:
    ks = run.ks
    rules = HealthRules(ks.spec.health_check_exprs)
    run.services.credentials.check(ks)

    await read_source(run)
    await require_window(run)
    await require_dependencies(run)
    await require_objects(run, rules)

    run.attempting = True
    objects = await render_revision(run)
    async with run.target() as target:
        if run.extensions.limit_to_namespace:
            objects = await confine(target.client, objects, home_namespace(ks))
            # The limit changes what is applied, so turning it on must not pass for a drift.
            run.render_digest = f"sha256:{hashlib.sha256(f'confined {run.render_digest}'.encode()).hexdigest()}"
        await require_awaited_kinds(run, target, objects)
        observer = Observer(run, target, rules)
        async with _without_corrections(run):
            rollout, only_look = Rollout(run, target, observer), only_reports(run)
            await rollout.apply(objects, only_look=only_look)
            report_drift(run, [step for step in rollout.steps if only_look and step.action.mutates])
            _warn_of_rivals(run, target, rollout.steps)
            await prune(run, target, rollout.steps, enabled=ks.spec.prune)
        run.memo.observing = True
        await check_health(run, target, observer, rollout.steps)


async def perform(services: Services, turn: Turn) -> Next:
    """The scheduler's unit of work: a key in, the time of the next run out."""
    ks, memo = services.catalog.get(turn.key), services.memos.get(turn.key)
    if ks is None or memo is None:
        return PARK
    metrics.observe_queue_wait(turn.waited)
    services.wakeups.cancel(turn.key)
    run = Run(services, turn, ks, memo)
    if run.requested:
        memo.verify_due = 0.0  # Also for the next run, should this one end before it applies.
    with logs.run_context(turn.key.name, turn.key.namespace), metrics.run_in_progress():
        try:
            following, result = await _attempt(run)
        except Gone:
            return PARK
        except Postponed as postponed:
            return postponed.following
        except Interrupted:
            following, result = Next(0, Priority.CHANGE), "requeue"
        except KubeError as error:
            _log.error("failed to update status", error=run.masker.mask(describe(error)))
            following, result = back_off(run), "error"
        finally:
            memo.observing = False
    if services.memos.get(turn.key) is memo:
        metrics.record_run(turn.key.name, turn.key.namespace, run.elapsed, result)
    return following


async def _attempt(run: Run) -> tuple[Next, str]:
    """Returns the next run, and the result as controller-runtime's metrics name it."""
    ks = run.ks
    try:
        if ks.metadata.deletion_timestamp:
            return await finalize(run), "success"
        await run.status.set_finalizer(True)
        run.extensions = extensions_of(ks)
        if not run.extensions.plan:
            run.status.remove(PLANNED)
        withdraw_drift_report(run)
        if ks.spec.suspend:
            return await while_suspended(run), "success"
        await _reconcile(run)
    except (Gone, Postponed, Interrupted):
        raise
    except Exception as error:
        following = await report_failure(run, error)
        return following, "error" if following == PARK or run.memo.quick_retries else "requeue_after"
    return await report_success(run), "requeue_after"


@contextlib.asynccontextmanager
async def _without_corrections(run: Run) -> AsyncIterator[None]:
    guards = run.services.guards
    if run.extensions.drift is DriftMode.WATCH:
        async with guards.post(run.ks, run.memo, run.masker).lock:
            yield
    else:
        await guards.dismiss(run.ks.key)
        yield


def _warn_of_rivals(run: Run, target: Target, steps: list[Step]) -> None:
    """Names objects that another Kustomization applies too, as opposed to those that it is handing over."""
    services, me, lines = run.services, run.ks.key, []
    for step in steps:
        for key in services.catalog.claimants_of(target.cluster, step.ref.id):
            other, memo = services.catalog.get(key), services.memos.get(key)
            if key == me or other is None or step.action is Action.SKIPPED or services.may_let_go(other):
                continue
            if memo is None or ((verified := memo.verified.get(step.ref)) and not verified.skipped):
                lines.append(f"{step.ref} is applied by both Kustomization {me} and Kustomization {key}")
    run.warn(Reason.OWNERSHIP_CONFLICT, lines)
