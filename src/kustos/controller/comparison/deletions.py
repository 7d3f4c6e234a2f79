"""Says where kustos's prune decision is not upstream's."""

from collections.abc import Iterator
from dataclasses import replace

from kustos.api.kustomization import Kustomization
from kustos.api.prune_record import Cause
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.sources import Sources, revision_of
from kustos.controller.comparison.findings import Baseline, Category, Effect, Finding
from kustos.controller.comparison.forecast import Prune
from kustos.controller.comparison.upstream import Standing, standing_of
from kustos.prune.decision import Defer
from kustos.prune.facts import Candidate

_ROWS = {Cause.HAS_CONTENTS: "container-in-use", Cause.SIBLING_BROKEN: "broken-sibling"}
# Under these, the object goes to its new owner or is deleted a little later. The end is the same as upstream's.
_PASSING = (Cause.TRANSFERRING, Cause.NEEDED_BY_CHILD, Cause.OWN_RIGHTS)


def unknown_claims(prune: Prune | None) -> str:
    """Returns why the decision is not final yet. Empty if it is."""
    deferrals = prune.decision.defer.values() if prune else ()
    return next((each.reason for each in deferrals if each.cause is Cause.CLAIMS_UNKNOWN), "")


def prune_findings(prune: Prune, *, ahead: str) -> Iterator[Finding]:
    """Yields a finding for each stale object. `ahead` says what upstream has yet to reach, if anything."""
    decision = prune.decision
    for each in decision.eventually_deleted:
        if each not in decision.awaiting_approval:
            if ahead:
                yield Finding(Category.PENDING, ahead, Effect.PRUNE, each.ref)
            else:
                message = "upstream applies it, and kustos does not render it"
                yield Finding(Category.DIFFERENCE, message, Effect.PRUNE, each.ref)
    yield from (finding for _, finding in _held_back(prune))
    for each, why in decision.defer.items():
        if why.cause is Cause.TRANSFERRING:
            yield Finding(Category.PENDING if ahead else Category.DIFFERENCE, why.reason, Effect.KEEP, each.ref)
    for each, release in decision.release.items():
        if ahead and release.left_behind and not release.warn:
            yield Finding(Category.PENDING, release.reason, Effect.KEEP, each.ref)


def past_prune_findings(
    prune: Prune, baseline: Baseline, kustomizations: KustomizationCache, sources: Sources
) -> Iterator[Finding]:
    """Yields where kustos would have decided otherwise about the objects that have left upstream's inventory."""
    for each in prune.decision.delete:
        if _still_exists(each):
            message = "upstream has left it in place, and no longer tracks it"
            yield Finding(Category.DIFFERENCE, message, Effect.PRUNE, each.ref, past=True)
    for each, finding in _held_back(prune):
        why = prune.decision.defer.get(each)
        others = [other for named in (why.waiting_on if why else ()) if (other := kustomizations.get(named.key))]
        if _still_exists(each):
            continue
        # Upstream's status does not say which files a sibling had, so one that was broken before would count too.
        if why and why.cause is Cause.SIBLING_BROKEN:
            if not any(other.status.last_applied_revision == baseline.revision for other in others):
                continue
            others = []
        # Another Kustomization that has yet to reach this commit may be about to let go of its objects.
        provisional = any(_is_behind(other, sources) for other in others)
        message = f"upstream has deleted it, although {finding.message}"
        yield replace(finding, message=message, provisional=provisional, past=True)


def _held_back(prune: Prune) -> Iterator[tuple[Candidate, Finding]]:
    """Yields the objects that upstream's rules delete, and kustos's keep."""
    facts, decision = prune.gathered.facts, prune.decision
    for each in decision.awaiting_approval:
        message = f"its prune would wait for approval, since {decision.held_because}"
        yield each, Finding(Category.DIFFERENCE, message, Effect.KEEP, each.ref)
    for each, release in decision.release.items():
        if release.warn and each.ref.name == facts.controller_namespace:
            yield each, Finding(Category.DIFFERENCE, release.reason, Effect.KEEP, each.ref, row="own-namespace")
    for each, why in decision.defer.items():
        if why.cause not in _PASSING:
            category = Category.UNCHECKED if _is_for_want_of_facts(prune, each, why) else Category.DIFFERENCE
            yield each, Finding(category, why.reason, Effect.KEEP, each.ref, row=_ROWS.get(why.cause, ""))


def _is_behind(ks: Kustomization, sources: Sources) -> bool:
    revision = revision_of(sources.cached(ks))
    return bool(revision and not ks.spec.suspend and standing_of(ks, revision[1]) is Standing.BEHIND)


def _is_for_want_of_facts(prune: Prune, candidate: Candidate, why: Defer) -> bool:
    contents = prune.gathered.facts.contents.get(candidate.ref)
    return why.cause is Cause.CLAIMS_UNKNOWN or bool(contents and contents.unknown)


def _still_exists(candidate: Candidate) -> bool:
    """Whether the object is live. One that is taken from a baseline has no resourceVersion."""
    return bool(candidate.resource_version)
