"""Follows sources, dependencies and unhealthy objects from a Kustomization down to the root causes."""

import contextlib

from kustos.api import names
from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import NO_EXTENSIONS, Extensions, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import Reason
from kustos.api.prune_record import awaiting_approval
from kustos.diagnose import advice
from kustos.diagnose.dependencies import unmet_dependencies, unmet_requirement
from kustos.diagnose.findings import Explanation, Finding, Lead, Note, ref_of
from kustos.diagnose.in_charge import ignored_annotations
from kustos.diagnose.notes import notes_on
from kustos.diagnose.objects import ObjectRow, Observed, health_checks_of, inventory_of, labelled_workloads, observe
from kustos.diagnose.reader import Event, Reader
from kustos.diagnose.sources import source_problem
from kustos.diagnose.summary import Phase, deferred_condition, in_plan_mode, summarize
from kustos.diagnose.unhealthy import leads_from
from kustos.health import State
from kustos.kube.errors import KubeError

MOST_NAMED = 5

_NO_CONTROLLER = (
    "If this lasts, check that the controller runs, and that its --watch-label-selector and namespaces take this "
    "Kustomization in: kubectl get pods -A -l app=kustomize-controller"
)


async def explain(
    reader: Reader, ks: Kustomization, objects: list[Observed] | None = None, events: list[Event] | None = None
) -> Explanation:
    """Explains a Kustomization's state. A caller that has read the inventory's objects or the events hands them in."""
    chain = await chain_from(reader, ks)
    if events is None:
        events = []
        with contextlib.suppress(KubeError):
            events = await reader.events(ks.key.namespace, ks.metadata.uid)
    notes = notes_on(ks, events)
    if chain[0].state == Phase.READY:
        objects = await observe(reader, ks, inventory_of(ks)) if objects is None else objects
        notes[:0] = _on_unhealthy(objects)
    named = {finding.subject for finding in chain}
    source = await source_problem(reader, *ks.source_key)
    if source and source.subject not in named:
        title = f"Source {source.subject} is {source.state}"
        notes.insert(0, Note(title, f"{source.message}\n{source.advice}", warning=source.state != State.UNKNOWN))
    return Explanation(chain, [finding for finding in chain if finding.advice], notes)


async def chain_from(reader: Reader, ks: Kustomization) -> list[Finding]:
    """Returns the findings that lead from a Kustomization to its root causes.

    It loops and does not recurse, since dependencies can be of any depth.
    """
    chain: list[Finding] = []
    examined: dict[Key, int] = {}
    advised: set[str] = set()
    path: list[Key | None] = []
    pending: list[tuple[Lead | Kustomization, int]] = [(ks, 0)]
    while pending:
        item, depth = pending.pop()
        del path[depth:]
        if isinstance(item, Lead):
            lead = item
        elif item.key in examined:
            first = examined[item.key]
            lead = _again(item, path[first:] if path[first : first + 1] == [item.key] else [])
        else:
            examined[item.key] = depth
            lead = await _examine(reader, item)
        path.append(None if isinstance(item, Lead) else item.key)
        finding = lead.finding
        finding.depth = depth
        if lead.behind or finding.subject in advised:
            finding.advice = ""
        if finding.advice:
            advised.add(finding.subject)
        chain.append(finding)
        pending += [(each, depth + 1) for each in reversed(lead.behind)]
    return chain


def _again(ks: Kustomization, cycle: list[Key | None]) -> Lead:
    if not cycle:
        return Lead(Finding.about(ref_of(ks), summarize(ks).phase, "explained above"))
    members = " -> ".join(str(key) for key in [*cycle, ks.key] if key)
    text = "They wait for each other for ever. Remove one of these dependencies, or the health check that closes it."
    return Lead(Finding.about(ref_of(ks), summarize(ks).phase, f"a cycle: {members}", text, reason="Cycle"))


async def _examine(reader: Reader, ks: Kustomization) -> Lead:
    summary = summarize(ks)
    lead = Lead(Finding.about(ref_of(ks), summary.phase, summary.message, reason=summary.reason))
    finding = lead.finding
    if summary.phase is Phase.READY:
        return lead
    if summary.reason == Reason.PRUNE_FAILED and (held := awaiting_approval(ks)):
        finding.message += "".join(f"\n{ref}" for ref in held if str(ref) not in summary.message)
        approve = advice.kustos_command("approve", ks.key)
        finding.advice = (
            f"If these deletions are meant, approve them: {approve}\nIf not, restore them in the source, or add --keep."
        )
    elif summary.phase is Phase.SUSPENDED:
        finding.advice = _for_suspended(ks, summary.reason, summary.message)
    elif summary.phase is Phase.DELETING:
        await _while_deleting(reader, ks, lead)
    elif summary.reason == Reason.DEPENDENCY_NOT_READY:
        await _while_waiting(reader, ks, lead)
    elif summary.phase is Phase.PROGRESSING or summary.reason == Reason.HEALTH_CHECK_FAILED:
        await _while_checking(reader, ks, lead)
    else:
        finding.advice = advice.for_failure(ks, summary.reason, summary.message)
        # A missing path is the Kustomization's own fault, whatever state the source is in.
        about_source = summary.reason == Reason.ARTIFACT_FAILED and "path not found" not in summary.message
        if about_source and (problem := await source_problem(reader, *ks.source_key)):
            lead.behind.append(Lead(problem))
    return lead


def _for_suspended(ks: Kustomization, reason: str, message: str) -> str:
    resume = advice.kustos_command("resume", ks.key)
    if not in_plan_mode(ks):
        return f"Resume it: {resume}"
    if reason == Reason.PLAN_FAILED:
        return advice.for_failure(ks, reason, message)
    return f"It is in plan mode. To apply, remove the annotation kustos/plan, then: {resume}"


async def _while_deleting(reader: Reader, ks: Kustomization, lead: Lead) -> None:
    others = [name for name in ks.metadata.finalizers if name != names.FINALIZER]
    if names.FINALIZER not in ks.metadata.finalizers:
        lead.finding.advice = f"It waits for the finalizers {', '.join(others)}. Check that their controllers run."
        return
    if deferral := deferred_condition(ks):
        lead.finding.message += f"\n{deferral.message}"
        lead.finding.advice = "Each line says what ends its wait. To leave the objects in place instead, suspend it."
        return
    lead.finding.advice = f"The controller has yet to delete its objects; its log says why not. {_NO_CONTROLLER}"
    objects = await observe(reader, ks, inventory_of(ks))
    lead.behind = await leads_from(reader, ks, [each for each in objects if each.health.state is State.TERMINATING])


async def _while_waiting(reader: Reader, ks: Kustomization, lead: Lead) -> None:
    lead.behind = await unmet_dependencies(reader, ks)
    for requirement in _extensions(ks).depends_on:
        lead.behind += await unmet_requirement(reader, ks, requirement)
    if "forbidden" in lead.finding.message:  # The user can read what the tenant cannot.
        lead.finding.advice = advice.for_failure(ks, lead.finding.reason, lead.finding.message)
    else:
        retry = advice.kustos_command("reconcile", ks.key)
        lead.finding.advice = f"Its dependencies are ready now, so the next try should pass. To hurry it: {retry}"
        lead.finding.passing = True


async def _while_checking(reader: Reader, ks: Kustomization, lead: Lead) -> None:
    finding = lead.finding
    if not finding.reason:
        finding.advice, finding.passing = _NO_CONTROLLER, True
        return
    inventory, extensions = inventory_of(ks), _extensions(ks)
    if ks.spec.wait and finding.state == Phase.PROGRESSING:
        inventory = await labelled_workloads(reader, ks) | inventory
    awaited = inventory if ks.spec.wait else health_checks_of(ks)
    awaited = awaited | {ref: version for ref, version in inventory.items() if extensions.waits_for(ref)}
    awaited.pop(ref_of(ks), None)
    unhealthy = [each for each in await observe(reader, ks, awaited) if not each.healthy]
    # The inventory also has objects that are never waited for, so those that the failure names are preferred.
    blamed = [each for each in unhealthy if f"{each.ref} status" in finding.message]
    readable = [each for each in unhealthy if not each.unreadable]
    lead.behind = await leads_from(reader, ks, blamed or readable or unhealthy)
    finding.passing = True
    if finding.state == Phase.FAILED:
        finding.advice = f"Its objects are healthy now. Check again: {advice.kustos_command('reconcile', ks.key)}"
    else:
        finding.advice = "A reconciliation is under way. Wait for it to end."


def _extensions(ks: Kustomization) -> Extensions:
    try:
        return NO_EXTENSIONS if ignored_annotations(ks) else extensions_of(ks)
    except InvalidAnnotation:  # A note reports it.
        return NO_EXTENSIONS


def _on_unhealthy(objects: list[Observed]) -> list[Note]:
    unhealthy = [ObjectRow.of(each) for each in objects if each.health.state not in (State.CURRENT, State.UNKNOWN)]
    if not unhealthy:
        return []
    lines = [f"{each.ref} is {each.state}: {each.message}" for each in unhealthy[:MOST_NAMED]]
    if len(unhealthy) > MOST_NAMED:
        lines.append(f"and {len(unhealthy) - MOST_NAMED} more")
    lines.append("Ready covers only what spec.wait or a health check names, as of the last reconciliation.")
    return [Note("Unhealthy objects", "\n".join(lines), warning=True)]
