"""The page's buttons: which are offered, what each will do, and the call of the command's own code."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec

from kustos.actions import pins, verbs
from kustos.actions.history import Builder, diff_between
from kustos.actions.runs import ActionFailed, Runner
from kustos.api.change_log import Via, change_log
from kustos.api.extensions import PIN, is_pinned
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.prune_record import approval_token, awaiting_approval
from kustos.diagnose.access import Access
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.reader import Reader
from kustos.diagnose.sources import source_revision
from kustos.diagnose.summary import in_plan_mode, short_revision
from kustos.diff.changes import Change
from kustos.ui.changes import ChangeId, diff_lines, diff_of_change

WAIT_SECONDS = 60.0


class Order(msgspec.Struct, frozen=True):
    """What a browser asks for."""

    namespace: str
    name: str
    uid: str
    # The id of the kept revision to roll back to, if not the previous healthy one.
    to: str | None = None
    # For a diff.
    change: ChangeId = ChangeId("", "")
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
        "rollback": False,
        "unpin": is_pinned(ks),
    }
    with contextlib.suppress(ActionFailed):
        fitting["rollback"] = bool(pins.rollback_target(ks))
    return {verb: kustos_command(verb, ks.key) for verb, fits in fitting.items() if fits}


async def act(access: Access, verb: str, order: Order) -> Json:
    """Returns the action's `result`, or its `preview` if that very one has not been confirmed. Raises ActionFailed."""
    ks = await _subject(access, order)
    plan = await PLANNERS[verb](Runner(access, WAIT_SECONDS), ks, order)
    if plan.preview and plan.preview.fingerprint != order.confirmed:
        return {"preview": plan.preview}
    return {"result": f"{ks.key} {await plan.perform()}"}


async def show_diff(access: Access, order: Order) -> Json:
    return {"lines": await diff_of_change(access.local.client, await _subject(access, order), order.change)}


async def _subject(access: Access, order: Order) -> Kustomization:
    ks = await Reader(access).kustomization(Key(order.namespace, order.name))
    if ks is None or ks.metadata.uid != order.uid:
        raise ActionFailed("this Kustomization has been deleted since it was shown")
    return ks


async def _reconcile(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    return Plan(lambda: verbs.reconcile(runner, ks))


async def _suspend(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    return Plan(lambda: verbs.suspend(runner, ks))


async def _resume(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    latest = await source_revision(Reader(runner.access), ks)
    prunes = ", and what the source no longer has is deleted" if ks.spec.prune else ""
    summary = f"Reconciliation starts again. Edits made by hand are undone{prunes}."
    lines = [
        f"Last applied: {ks.status.last_applied_revision or 'nothing'}",
        f"The source is at: {latest or 'an unknown revision'}",
    ]
    if is_pinned(ks):
        lines.append("It is pinned, so it applies the pinned revision and not the source's.")
    return Plan(lambda: verbs.resume(runner, ks), Preview(summary, list(map(short_revision, lines)), f"at {latest}"))


async def _approve(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    held = verbs.held_objects(ks)
    summary = "This object will be deleted:" if len(held) == 1 else f"These {len(held)} objects will be deleted:"
    preview = Preview(summary, sorted(map(str, held)), approval_token(ks.metadata.uid, (ref.id for ref in held)))
    return Plan(lambda: verbs.approve(runner, ks, held), preview)


async def _rollback(runner: Runner, ks: Kustomization, order: Order) -> Plan:
    target, present = pins.rollback_target(ks, order.to), change_log(ks).present
    summary = f"It will be pinned to {target.revision}, of {target.time}, until it is unpinned."
    summary += "".join(f" {each[0].upper()}{each[1:]}." for each in pins.rollback_warnings(ks, target))
    lines = await _if_possible(pins.rollback_diff(runner.access.local.client, ks, target, Builder()))
    preview = Preview(summary, lines, f"{present and present.digest} to {target.kept}")
    return Plan(lambda: pins.rollback(runner, ks, target), preview)


async def _unpin(runner: Runner, ks: Kustomization, _: Order) -> Plan:
    log, latest = change_log(ks), await source_revision(Reader(runner.access), ks)
    summary, lines = f"It will follow its source again, and apply {latest or 'what that has'}.", []
    left = next((each for each in log.entries if each.via is Via.SOURCE), None)
    if left and log.present:
        client = runner.access.local.client
        lines = await _if_possible(diff_between(client, ks, [log.present], left, Builder(), rolling_back=False))
        if left.revision != latest:
            summary += f" The diff goes only as far as {left.revision}, since no later revision has been built."
    return Plan(lambda: pins.unpin(runner, ks), Preview(summary, lines, f"{ks.metadata.annotation(PIN)} to {latest}"))


async def _if_possible(diff: Awaitable[list[Change]]) -> list[str]:
    # The controller may well be able to build what this user or this machine cannot.
    try:
        return diff_lines(await diff)
    except ActionFailed as failure:
        return [f"The diff cannot be shown: {failure}"]


PLANNERS: dict[str, Callable[[Runner, Kustomization, Order], Awaitable[Plan]]] = {
    "reconcile": _reconcile,
    "suspend": _suspend,
    "resume": _resume,
    "approve": _approve,
    "rollback": _rollback,
    "unpin": _unpin,
}
