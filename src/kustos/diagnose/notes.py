"""What a Kustomization's Ready condition leaves out: its `kustos/` settings, and what they are doing."""

from collections.abc import Iterator
from datetime import UTC, datetime

from kustos.api import names
from kustos.api.change_log import change_log
from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import PREFIX, DriftMode, Extensions, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.names import Reason
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.findings import Note
from kustos.diagnose.in_charge import ignored_annotations, is_run_by_kustos
from kustos.diagnose.reader import Event
from kustos.diagnose.releases import failing_revision, pinned_condition, previous_healthy, running_revision
from kustos.diagnose.summary import deferred_condition, summarize

MOST_EVENTS_OF_A_REASON = 3

_ABOUT_THE_RENDER = (Reason.BUILD_WARNING, Reason.UNKNOWN_FIELD)
_EVENT_ADVICE = {
    Reason.DRIFT_CONTESTED: "Stop the other writer, or leave it the field with spec.ignore.",
    Reason.OWNERSHIP_CONFLICT: "Keep the object in only one of the Kustomizations.",
    Reason.BUILD_WARNING: "Correct the file or the variable that it names.",
    Reason.REVISION_NOT_KEPT: "The revision is applied all the same, but a rollback cannot return to it.",
    Reason.UNKNOWN_FIELD: "Correct or remove the field in the source.",
}


def notes_on(ks: Kustomization, events: list[Event]) -> list[Note]:
    return [*_on_revisions(ks), *_from_conditions(ks), *_from_events(ks, events), *_from_settings(ks)]


def _on_revisions(ks: Kustomization) -> Iterator[Note]:
    """Names the revisions that matter, where the Ready message names only the latest."""
    if pinned := pinned_condition(ks):
        yield Note(names.PINNED, pinned.message, warning=True)
    log, failing, running = change_log(ks), failing_revision(ks), running_revision(ks)
    lines = [f"Revision {failing} is failing."] if failing else []
    if running and (failing or running != ks.status.last_applied_revision):
        lines.append(f"What is in the cluster was introduced by revision {running}.")
    if failing and failing == running and (previous := previous_healthy(log)) and previous.kept:
        lines.append(f"To go back to revision {previous.revision}: {kustos_command('rollback', ks.key)}")
    if lines:
        yield Note("Revisions", "\n".join(lines))


def _from_conditions(ks: Kustomization) -> Iterator[Note]:
    if (drifted := ks.status.condition(names.DRIFTED)) and drifted.status == "True":
        yield Note(names.DRIFTED, drifted.message, warning=True)
    deferred = deferred_condition(ks)
    # A prune that awaits approval, or a deletion's wait, is the summary itself.
    if deferred and not ks.is_deleting and summarize(ks).reason != Reason.PRUNE_FAILED:
        yield Note(names.PRUNE_DEFERRED, deferred.message, warning=True)
    # In plan mode it is the summary itself.
    if (planned := ks.status.condition(names.PLANNED)) and summarize(ks).reason != planned.reason:
        yield Note(names.PLANNED, planned.message, warning=planned.status != "True")


def _from_events(ks: Kustomization, events: list[Event]) -> Iterator[Note]:
    # An Event outlives its cause. Status says which warnings the latest render gave, and one Event has all their lines.
    metadata = (ks.status.history[0].metadata if ks.status.history else None) or {}
    current = metadata.get(names.WARNINGS_KEY, "").split(",")
    for reason, advice in _EVENT_ADVICE.items():
        most = int(reason in current) if reason in _ABOUT_THE_RENDER else MOST_EVENTS_OF_A_REASON
        for event in [each for each in events if each.reason == reason][:most]:
            yield Note(reason, f"{event.message}\nLast seen {event.time}. {advice}", event.warning)


def _from_settings(ks: Kustomization) -> Iterator[Note]:
    try:
        extensions = extensions_of(ks)
    except InvalidAnnotation as error:
        if summarize(ks).reason != Reason.INVALID_ANNOTATION:
            yield Note(Reason.INVALID_ANNOTATION, f"{error}\nkustos stops on this; upstream ignores it.", warning=True)
        return
    if ignored := ignored_annotations(ks):
        message = (
            f"No effect: {', '.join(ignored)}. This Kustomization was last reconciled by a controller that ignores "
            "kustos/ annotations, such as Flux's own, so they protect and hold back nothing until kustos runs it."
        )
        yield Note("Another controller", message, warning=True)
        return
    doubt = "" if is_run_by_kustos(ks) else "\nThat holds only if kustos runs it, which its status does not show yet."
    for name, meaning in _meanings(ks, extensions):
        yield Note(PREFIX + name, meaning + doubt)


def _meanings(ks: Kustomization, extensions: Extensions) -> Iterator[tuple[str, str]]:
    if extensions.drift is DriftMode.WATCH:
        yield "drift", "watch: a drift is undone as it happens."
    if extensions.drift is DriftMode.REPORT:
        yield "drift", "report: a drift is reported, and left until the next revision."
    if extensions.plan:
        yield "plan", "Each revision is dry-run, and nothing is applied."
    if extensions.prune_limit:
        yield "prune-limit", f"A prune of more than {extensions.prune_limit} is held for approval."
    if extensions.protect:
        yield "protect", f"A prune of any {', '.join(kind for _, kind in extensions.protect)} is held for approval."
    if extensions.ignore_window:
        yield "ignore-window", f"Revision {extensions.ignore_window} does not wait for a window."
    if extensions.approve_prune:
        yield "approve-prune", "An approval has been given, and not used yet."
    if extensions.depends_on:
        yield "depends-on", f"Waits for {', '.join(str(each.ref) for each in extensions.depends_on)}."
    if extensions.wait_for:
        yield "wait-for", f"Checks the health of every {', '.join(kind for _, kind in extensions.wait_for)}."
    if extensions.windows:
        opening = extensions.windows.closed_until(datetime.now(UTC))
        yield "windows", f"Closed: new revisions wait until {opening:%Y-%m-%d %H:%M %Z}." if opening else "Open now."
    if extensions.keep_revisions is not None:
        yield "keep-revisions", f"The files of the last {extensions.keep_revisions} changes are kept for a rollback."
    if extensions.rollback:
        yield "rollback", "on-failure: a new render that fails is replaced by the last healthy one."
    if extensions.pin and not pinned_condition(ks):
        yield "pin", "A pin is set, and the controller has not applied it."
    if extensions.substitute:
        yield "substitute", "typed: a variable inside a quoted or block scalar stays a string."
    if extensions.limit_to_namespace:
        yield "limit-to-namespace", f"Confined to the namespace {ks.spec.target_namespace or ks.key.namespace}."
