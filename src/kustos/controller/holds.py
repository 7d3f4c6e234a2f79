"""The reasons for which an object that is no longer wanted here must not be deleted yet."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from kustos.api.duration import parse_duration
from kustos.api.errors import AccessDenied, SourceMissing
from kustos.api.extensions import LIMIT_TO_NAMESPACE
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import GROUP, KIND, READY, Reason
from kustos.api.refs import NAMESPACE_KIND, ObjectRef
from kustos.apply.confine import home_namespace
from kustos.apply.prune import Candidate
from kustos.controller.catalog import Catalog, cluster_of
from kustos.controller.run import Run
from kustos.controller.survey import Survey

SURVEY_PATIENCE = 10.0
_ROUNDING = timedelta(seconds=1)


class Hold(NamedTuple):
    reason: str
    # Whose next change may lift it.
    blocker: Key | None = None
    # A handover is the normal course of a move, and deserves no warning.
    is_handover: bool = False
    # No waiting lifts it.
    is_final: bool = False
    # Our own work in progress lifts it, so it too is in the normal course of things.
    is_passing: bool = False


async def find_holds(run: Run, candidates: list[Candidate], wanted: Collection[ObjectRef]) -> dict[ObjectRef, Hold]:
    """`wanted` are the objects that this Kustomization still applies."""
    survey = await _survey(run)
    # No await from here on, so that the caller can subscribe to the blockers with nothing missed.
    leaving = {run.ks.key, *(each.ref.key for each in candidates if each.ref.group_kind == (GROUP, KIND))}

    def foreseen(ref: ObjectRef) -> Hold | None:
        return _handover(run, survey, ref) or _doubt(run, survey, ref, leaving)

    return holds_in(run.services.catalog, run.ks, candidates, wanted, foreseen)


def holds_in(
    catalog: Catalog,
    ks: Kustomization,
    candidates: list[Candidate],
    wanted: Collection[ObjectRef],
    foreseen: Callable[[ObjectRef], Hold | None] = lambda _: None,
) -> dict[ObjectRef, Hold]:
    """The holds that the inventories show, and those that `foreseen` knows of."""
    holds = {}
    for ref in (each.ref for each in candidates):
        if hold := _confinement(ks, ref) or _claim(catalog, ks, ref) or foreseen(ref):
            holds[ref] = hold
    own_contents = {part for ref in (*wanted, *holds) for part in (ref.namespace, ref.group_kind)}
    for candidate in candidates:
        if candidate.ref not in holds and (hold := _contents(catalog, ks, candidate, own_contents)):
            holds[candidate.ref] = hold
    return holds


async def _survey(run: Run) -> Survey | None:
    services = run.services
    try:
        source = await services.sources.read(run.ks)
    except (SourceMissing, AccessDenied):
        return None
    if source.status.artifact is None:
        return None
    async with run.turn.aside(after=0.5, peer=("survey", run.ks.source_key)):
        return await services.handover.survey(run.ks, source, source.status.artifact, SURVEY_PATIENCE)


def _confinement(ks: Kustomization, ref: ObjectRef) -> Hold | None:
    if ks.metadata.annotation(LIMIT_TO_NAMESPACE) == "true" and ref.namespace != home_namespace(ks):
        return Hold(f"it is outside the namespace that {LIMIT_TO_NAMESPACE} allows", is_final=True)
    return None


def _claim(catalog: Catalog, ks: Kustomization, ref: ObjectRef) -> Hold | None:
    """The entry is kept until the other's labels are on the object, or it could end up with no owner."""
    if other := _first_other(catalog.claimants_of(cluster_of(ks), ref.id), ks.key):
        # Where both let go, the other finds our labels on the object, forgets it, and so wakes us.
        return Hold(f"Kustomization {other} has it in its inventory", other, is_handover=True)
    return None


def _handover(run: Run, survey: Survey | None, ref: ObjectRef) -> Hold | None:
    me, cluster = run.ks.key, cluster_of(run.ks)
    for other in survey.wanted_by(cluster, ref) if survey else ():
        if other != me:
            return Hold(f"Kustomization {other} is about to take it over", other, is_handover=True)
        if not run.ks.metadata.deletion_timestamp:
            return Hold("a newer revision or spec of this Kustomization has it", is_handover=True)
    return None


def _doubt(run: Run, survey: Survey | None, ref: ObjectRef, leaving: Collection[Key]) -> Hold | None:
    if survey is None:
        return None
    if not survey.complete or survey.inconclusive:
        reason = "the other Kustomizations of its source are still being rendered, to see if one wants it"
        return Hold(reason, is_passing=not survey.inconclusive)
    for sibling, in_files in survey.failures():
        if sibling.key in leaving or sibling.spec.suspend or cluster_of(sibling) != cluster_of(run.ks):
            continue
        if run.memo.held_for.get(ref) == sibling.key or not _was_broken_before(run, sibling, in_files):
            return Hold(f"it may have moved to Kustomization {sibling.key}, which cannot be built", sibling.key)
    return None


def _was_broken_before(run: Run, sibling: Kustomization, in_files: bool) -> bool:
    """One that failed while we still had the object did not break by gaining it, and must not block pruning."""
    earlier = next((each for each in run.ks.status.history if each.digest != run.render_digest), None)
    if earlier is None:
        return False
    memo, ready = run.services.memos.get(sibling.key), sibling.status.condition(READY)
    if memo and (earlier.metadata or {}).get("revision") in memo.unbuildable:
        return True
    # One that has been waiting for a dependency has never tried its files.
    if ready is None or ready.status != "False" or (in_files and ready.reason != Reason.BUILD_FAILED):
        return False
    # Against the start of our run, since a slow one can end after a later revision has broken the sibling.
    took = timedelta(seconds=parse_duration(earlier.last_reconciled_duration))
    return (
        datetime.fromisoformat(ready.last_transition_time)
        < datetime.fromisoformat(earlier.last_reconciled) - took - _ROUNDING
    )


def _contents(
    catalog: Catalog, ks: Kustomization, candidate: Candidate, own_contents: Collection[object]
) -> Hold | None:
    """A Namespace or a CRD takes its objects along."""
    container = candidate.ref.name if candidate.ref.group_kind == NAMESPACE_KIND else candidate.defines
    if container is None:
        return None
    me = ks.key
    if other := _first_other(catalog.holders_in(cluster_of(ks), container), me):
        return Hold(f"Kustomization {other} still has objects in it", other)
    return Hold(f"Kustomization {me} itself still has objects in it") if container in own_contents else None


def _first_other(keys: Iterable[Key], me: Key) -> Key | None:
    return next((key for key in keys if key != me), None)
