"""From the source to the objects of its current revision."""

from datetime import UTC, datetime

import structlog

from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactError, ArtifactMissing, BuildFailed
from kustos.api.names import GROUP, KIND, READY, RECONCILING, STALLED, Reason
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.artifacts import Unpacked
from kustos.controller.inputs import render_inputs
from kustos.controller.outcomes import Postponed
from kustos.controller.report import acknowledge
from kustos.controller.run import Run
from kustos.controller.sources import revision_of, source_name
from kustos.render import Rendered
from kustos.scheduler import Interrupted, Next, Priority

RENDER_PATIENCE = 1.0
# A download or build may go on for this long once it is outdated, and twice as long each time in a row.
OUTDATED_GRACE = 2.0
PARENT_WAIT = 30.0
REMEMBERED_REVISIONS = 8

_log = structlog.get_logger()


async def read_source(run: Run) -> None:
    run.memo.revision = None
    source = await run.services.sources.read(run.ks, live=run.requested)
    run.memo.revision = revision_of(source)
    run.turn.absorb(source_name(*run.ks.source_key))
    if source.status.artifact is None:
        delay = format_duration(run.settings.requeue_dependency)
        raise ArtifactMissing(f"Source artifact not found, retrying in {delay}")
    run.source_uid, run.artifact = source.metadata.uid, source.status.artifact


async def require_window(run: Run) -> None:
    """`kustos/windows`. What was Ready stays so while the next revision waits."""
    windows, now = run.extensions.windows, datetime.now(UTC)
    until = windows.closed_until(now) if windows and run.is_new_revision else None
    if until is None:
        return
    ks, status = run.ks, run.status
    message = f"Revision {run.artifact.revision} waits for the next window, at {until.isoformat()}"
    if ks.is_ready:
        message = f"Applied revision: {ks.status.last_applied_revision}. {message}"
    status.remove(RECONCILING, STALLED)
    status.set(READY, ks.is_ready, Reason.OUTSIDE_WINDOW, message)
    await acknowledge(run)
    if run.memo.is_news(Reason.OUTSIDE_WINDOW, message):
        _log.info(message)
        run.event(Reason.OUTSIDE_WINDOW, message)
    # The wall clock can jump, so a long wait is taken in steps.
    raise Postponed(Next(min((until - now).total_seconds(), 600), Priority.CHANGE))


async def render_revision(run: Run) -> list[DesiredObject]:
    memo = run.memo
    try:
        async with (
            run.turn.interruptible(grace=OUTDATED_GRACE * 2 ** min(memo.abandoned_renders, 10)),
            run.services.downloads.open(run.turn, run.ks, run.source_uid, run.artifact) as unpacked,
        ):
            rendered = await _render(run, unpacked)
    except Interrupted:
        memo.abandoned_renders += 1
        raise
    memo.abandoned_renders = 0
    run.render_digest, run.masker = rendered.digest, rendered.masker
    run.warn(Reason.UNKNOWN_FIELD, rendered.warnings)
    return rendered.objects


async def _render(run: Run, unpacked: Unpacked) -> Rendered:
    ks, services = run.ks, run.services
    try:
        inputs, unwrap = await render_inputs(services.client, services.credentials, run.settings, ks)
        async with run.turn.aside(after=RENDER_PATIENCE):
            rendered = await services.renderer.render(
                ks.metadata.uid,
                unpacked.root,
                unpacked.index,
                inputs,
                timeout=ks.timeout,
                unwrap=unwrap,
                fresh=run.requested,
            )
    except (ArtifactError, BuildFailed) as error:
        if pause := _pause_for_parent(run):
            raise Postponed(Next(pause, Priority.CHANGE)) from None
        if isinstance(error, BuildFailed):
            _note_attempt(run)
            if run.artifact.revision not in run.memo.unbuildable:
                run.memo.unbuildable = (*run.memo.unbuildable[-REMEMBERED_REVISIONS:], run.artifact.revision)
        raise
    run.memo.unbuildable = ()
    _note_attempt(run)
    return rendered


def _note_attempt(run: Run) -> None:
    if run.attempting:
        run.status.update(last_attempted_revision=run.artifact.revision)


def _pause_for_parent(run: Run) -> float:
    """The commit that removed or moved a folder has often removed or edited its Kustomization too.

    Zero where the failure is to be reported now.
    """
    ks, services = run.ks, run.services
    ready, ancestors = ks.status.condition(READY), list(services.catalog.ancestors_of(ks))
    newly_failing = run.is_new_revision and (ready is None or ready.status != "False")
    if not newly_failing or run.requested or not ancestors:
        return 0
    parent = services.memos.get(ancestors[0].key)
    being_pruned = parent is not None and ObjectRef(*ks.key, GROUP, KIND) in parent.held_for
    if being_pruned or services.has_busy_ancestor(ks):
        run.memo.close("parent finished")
        age = run.memo.age_of("parent", run.memo.revision)
        remaining = (ks.timeout if being_pruned else PARENT_WAIT) - age
        # Ever longer, or hundreds of failing builds would hold up the very parent that they wait for.
        return max(min(max(age / 2, 1), remaining, PARENT_WAIT), 0)
    # One more look, for what the parent did to reach us through the watch.
    return 1 if run.memo.is_news("parent finished", run.memo.revision) else 0
