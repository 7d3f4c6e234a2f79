"""The page's buttons: which are offered, what each will do, and the call of the command's own code."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec

from kustos.actions import verbs
from kustos.actions.runs import ActionFailed, Runner
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.prune_record import approval_token, awaiting_approval
from kustos.diagnose.access import Access
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.reader import Reader
from kustos.diagnose.sources import read_source
from kustos.diagnose.summary import in_plan_mode, short_revision
from kustos.health.view import View

WAIT_SECONDS = 60.0


class Order(msgspec.Struct, frozen=True):
    """What a browser asks for."""

    namespace: str
    name: str
    uid: str
    # The revision to roll back to, if not the previous healthy one.
    to: str = ""
    # The fingerprint of the preview that the user has agreed to.
    confirmed: str = ""


class Preview(msgspec.Struct, frozen=True):
    """What an action will do."""

    summary: str
    lines: list[str]
    # It changes whenever the action would do something else.
    fingerprint: str


@dataclass(frozen=True)
class Plan:
    perform: Callable[[], Awaitable[str]]
    # None for an action that needs no confirmation.
    preview: Preview | None = None


def offered(ks: Kustomization) -> dict[str, str]:
    """Returns the actions that fit the Kustomization's state, each with the command that does the same."""
    fitting = {
        "reconcile": not ks.spec.suspend or in_plan_mode(ks),
        "suspend": not ks.spec.suspend,
        "resume": ks.spec.suspend and not in_plan_mode(ks),
        "approve": bool(awaiting_approval(ks)),
    }
    return {verb: kustos_command(verb, ks.key) for verb, fits in fitting.items() if fits}


async def act(access: Access, verb: str, order: Order) -> Json:
    """Returns the action's `result`, or its `preview` if that very one has not been confirmed. Raises ActionFailed."""
    ks = await Reader(access).kustomization(Key(order.namespace, order.name))
    if ks is None or ks.metadata.uid != order.uid:
        raise ActionFailed("this Kustomization has been deleted since it was shown")
    plan = await PLANNERS[verb](Runner(access, WAIT_SECONDS), ks, order)
    if plan.preview and plan.preview.fingerprint != order.confirmed:
        return {"preview": plan.preview}
    return {"result": f"{ks.key} {await plan.perform()}"}


async def _reconcile(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    return Plan(lambda: verbs.reconcile(runner, ks))


async def _suspend(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    return Plan(lambda: verbs.suspend(runner, ks))


async def _resume(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    latest = View(await read_source(Reader(runner.access), *ks.source_key) or {}).text("status.artifact.revision")
    prunes = ", and what the source no longer has is deleted" if ks.spec.prune else ""
    summary = f"Reconciliation starts again. Edits made by hand are undone{prunes}."
    lines = [
        f"Last applied: {ks.status.last_applied_revision or 'nothing'}",
        f"The source is at: {latest or 'nothing'}",
    ]
    return Plan(lambda: verbs.resume(runner, ks), Preview(summary, list(map(short_revision, lines)), f"at {latest}"))


async def _approve(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    held = verbs.held_objects(ks)
    summary = "This object will be deleted:" if len(held) == 1 else f"These {len(held)} objects will be deleted:"
    preview = Preview(summary, sorted(map(str, held)), approval_token(ks.metadata.uid, (ref.id for ref in held)))
    return Plan(lambda: verbs.approve(runner, ks, held), preview)


PLANNERS: dict[str, Callable[[Runner, Kustomization, Order], Awaitable[Plan]]] = {
    "reconcile": _reconcile,
    "suspend": _suspend,
    "resume": _resume,
    "approve": _approve,
}
