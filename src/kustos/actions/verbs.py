"""Reconcile, suspend, resume and approve. Each returns what happened, as words that follow the Kustomization's name."""

from collections.abc import Sequence

from kustos.actions.runs import ActionFailed, Runner
from kustos.api.extensions import APPROVE_PRUNE
from kustos.api.kustomization import Kustomization
from kustos.api.prune_record import approval_token, awaiting_approval
from kustos.api.refs import ObjectRef
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.summary import in_plan_mode


async def reconcile(runner: Runner, ks: Kustomization, *, with_source: bool = False, named: bool = True) -> str:
    """Asks for a reconciliation. A suspended Kustomization is an error only if the user `named` it."""
    if ks.spec.suspend and not in_plan_mode(ks):
        if named:
            raise ActionFailed(f"it is suspended; see {kustos_command('resume', ks.key)}")
        return "is suspended, and was left alone"
    if with_source:
        await runner.fetch_source(ks)
    return await runner.run(ks, {})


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


async def approve(runner: Runner, ks: Kustomization, held: Sequence[ObjectRef]) -> str:
    """Approves the deletion of exactly these objects, once."""
    approval = {APPROVE_PRUNE: approval_token(ks.metadata.uid, (ref.id for ref in held))}
    try:
        # A suspended Kustomization has no run to wait for.
        result = await runner.run(ks, {}, approval, wait=not ks.spec.suspend)
    except ActionFailed as failure:
        raise ActionFailed(f"approved, but {failure}") from None
    return f"approved, and {'goes ahead once it is resumed' if ks.spec.suspend else result}"
