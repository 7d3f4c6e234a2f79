"""Reconcile, suspend, resume and approve. Each returns what happened, as words that follow the Kustomization's name."""

from collections.abc import Sequence

from kustos.actions.runs import ActionFailed, Runner
from kustos.api.change_log import change_log
from kustos.api.extensions import APPROVE_PRUNE, IGNORE_WINDOW, PREFIX
from kustos.api.kustomization import Kustomization
from kustos.api.prune_record import KEEP_PREFIX, approval_token, awaiting_approval
from kustos.api.refs import ObjectRef
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.reader import Reader
from kustos.diagnose.sources import source_revision
from kustos.diagnose.summary import in_plan_mode


async def reconcile(
    runner: Runner, ks: Kustomization, *, with_source: bool = False, ignore_window: bool = False, named: bool = True
) -> str:
    """Asks for a reconciliation. A suspended Kustomization is an error only if the user `named` it."""
    if ks.spec.suspend and not in_plan_mode(ks):
        if named:
            raise ActionFailed(f"it is suspended; see {kustos_command('resume', ks.key)}")
        return "is suspended, and was left alone"
    if with_source:
        await runner.fetch_source(ks)
    exemption = {IGNORE_WINDOW: await _source_revision(runner, ks)} if ignore_window and _has_windows(ks) else {}
    return await runner.run(ks, {}, exemption, must_apply=True)


def _has_windows(ks: Kustomization) -> bool:
    return ks.metadata.annotation(f"{PREFIX}windows") is not None


async def _source_revision(runner: Runner, ks: Kustomization) -> str:
    """Returns the source's revision. For a user who may not read the source, the last that the controller has seen."""
    if revision := await source_revision(Reader(runner.access), ks) or change_log(ks).source:
        return revision
    raise ActionFailed("its source's revision is not known, so there is none to let through")


async def suspend(runner: Runner, ks: Kustomization) -> str:
    if ks.spec.suspend:
        return "was suspended already"
    await runner.edit(ks, {"suspend": True})
    return "suspended"


async def resume(runner: Runner, ks: Kustomization, *, named: bool = True) -> str:
    """Ends a suspension. Plan mode is an error only if the user `named` the Kustomization."""
    if not ks.spec.suspend:
        return "was not suspended"
    # Upstream's controller knows no plan mode, and would apply.
    if in_plan_mode(ks):
        if named:
            raise ActionFailed("it is in plan mode; to apply, remove the annotation kustos/plan first")
        return "is in plan mode, and was left alone"
    try:
        return f"resumed, and {await runner.run(ks, {'suspend': None})}"
    except ActionFailed as failure:
        raise ActionFailed(f"resumed, but {failure}") from None


def held_objects(ks: Kustomization) -> list[ObjectRef]:
    """Returns what an approval would delete. Raises ActionFailed if that is nothing."""
    if held := awaiting_approval(ks):
        return held
    raise ActionFailed(f"Kustomization {ks.key} holds no prune, so there is nothing to approve")


async def approve(runner: Runner, ks: Kustomization, held: Sequence[ObjectRef], *, keep: bool = False) -> str:
    """Approves the deletion of exactly these objects, once. With `keep`, they only leave the inventory."""
    approval = {
        APPROVE_PRUNE: (KEEP_PREFIX if keep else "") + approval_token(ks.metadata.uid, (ref.id for ref in held))
    }
    try:
        # A suspended Kustomization has no reconciliation to wait for.
        result = await runner.run(ks, {}, approval, wait=not ks.spec.suspend)
    except ActionFailed as failure:
        raise ActionFailed(f"approved, but {failure}") from None
    return f"approved, and {'goes ahead once it is resumed' if ks.spec.suspend else result}"
