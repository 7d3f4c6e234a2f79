"""The health check that ends a run."""

import asyncio

from kustos.api.duration import format_duration
from kustos.api.errors import HealthCheckFailed, UnknownAwaitedKind
from kustos.api.extensions import PREFIX
from kustos.api.meta import split_api_version
from kustos.api.names import GROUP, HEALTHY, KIND, READY, Reason
from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.apply.step import Action, Step
from kustos.controller.observer import Observer, locate
from kustos.controller.run import Run
from kustos.controller.targets import Target
from kustos.health import State
from kustos.scheduler import Interrupted

_WAIT = "health wait"


async def require_awaited_kinds(run: Run, target: Target, objects: list[DesiredObject]) -> None:
    """A misspelt kind in `kustos/wait-for` would check nothing, and pass."""
    discovery = target.client.discovery
    for group, kind in run.extensions.wait_for:
        for fresh in (False, True):
            if fresh:
                await discovery.refresh()
            groups = discovery.groups_with(kind)
            if group in groups or (groups and group is None):
                break
        else:
            if not any(each[1] == kind and group in (None, each[0]) for each in map(_kind_brought_by, objects)):
                name = f"{kind}.{group}" if group else kind
                raise UnknownAwaitedKind(f"annotation {PREFIX}wait-for names {name}, a kind that the cluster lacks")


def _kind_brought_by(desired: DesiredObject) -> tuple[str, str]:
    if desired.ref.group_kind != CRD_KIND:
        return desired.ref.group_kind
    spec = desired.decode().get("spec") or {}
    return spec.get("group", ""), (spec.get("names") or {}).get("kind", "")


async def check_health(run: Run, target: Target, observer: Observer, steps: list[Step]) -> None:
    ks, status, loop = run.ks, run.status, asyncio.get_running_loop()
    wanted = _checked_objects(run, target, steps)
    if not wanted:
        status.remove(HEALTHY)
        return
    wanted.pop(ObjectRef(*ks.key, GROUP, KIND), None)  # It would wait for itself.
    self_deleting = {step.ref for step in steps if _is_job_with_ttl(step)}

    def state(ref: ObjectRef) -> State:
        found = observer.verdict(ref).state
        return State.CURRENT if found is State.NOT_FOUND and ref in self_deleting else found

    def settled() -> bool:
        states = set(map(state, wanted))
        return states <= {State.CURRENT, State.FAILED} or (run.settings.fail_fast and State.FAILED in states)

    # Interruptions that leave the render as it was must not put the verdict off for ever.
    if (ready := ks.status.condition(READY)) and ready.status != "Unknown":
        run.memo.close(_WAIT)  # The interrupted wait has been overtaken by another verdict.
    started = loop.time() - run.memo.age_of(_WAIT, (run.render_digest, ks.metadata.generation))
    deadline, in_time = started + ks.timeout, True
    await observer.look(wanted, deadline)
    if not settled():
        run.mark_progress("Running health checks")
        status.set(HEALTHY, None, Reason.PROGRESSING, run.progress_message("Running health checks"))
        await status.save()
        try:
            in_time = await observer.wait(wanted, settled, deadline, interruptible=True)
        except Interrupted as cause:
            if str(cause):
                message = f"Health checks canceled due to new reconciliation triggered by {cause}"
                run.event(Reason.HEALTH_CHECK_CANCELED, message)
            raise
    run.memo.close(_WAIT)

    took = format_duration(loop.time() - started)
    # What has failed comes first, since a long message is cut.
    unhealthy = sorted(
        (ref for ref in wanted if state(ref) is not State.CURRENT), key=lambda ref: state(ref) is not State.FAILED
    )
    if unhealthy:
        cause_text = "failed early due to stalled resources" if in_time else "timeout waiting for"
        message = run.masker.mask(f"{cause_text}: [{', '.join(map(observer.describe, unhealthy))}]")
        status.set(HEALTHY, False, Reason.HEALTH_CHECK_FAILED, message)
        raise HealthCheckFailed(f"health check failed after {took}: {message}")
    message = f"Health check passed in {took}"
    status.set(HEALTHY, True, Reason.SUCCEEDED, message)
    if not ks.status.holds(HEALTHY) or (run.is_new_revision and run.mutated):
        run.event(Reason.PROGRESSING, message)


def _checked_objects(run: Run, target: Target, steps: list[Step]) -> dict[ObjectRef, str]:
    spec = run.ks.spec
    wanted = {
        step.ref: step.desired.version
        for step in steps
        if step.action is not Action.SKIPPED and (spec.wait or run.extensions.waits_for(step.ref))
    }
    for check in () if spec.wait else spec.health_checks:
        group, version = split_api_version(check.api_version or "apps/v1")
        ref = ObjectRef(check.namespace, check.name, group, check.kind)
        wanted.setdefault(locate(target, ref, run.ks.metadata.namespace), version)
    return wanted


def _is_job_with_ttl(step: Step) -> bool:
    return step.ref.group_kind == ("batch", "Job") and "ttlSecondsAfterFinished" in (
        step.desired.decode().get("spec") or ()
    )
