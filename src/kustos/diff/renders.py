"""What changes between offline renders of one Kustomization."""

from collections.abc import Sequence

from kustos.api.kustomization import Kustomization
from kustos.diff.changes import Action, Change
from kustos.diff.repository.compare import comparable
from kustos.diff.repository.deletions import offline_candidate, offline_guard
from kustos.prune.facts import PruneFacts
from kustos.prune.rules import decide, why_disabled
from kustos.render import Rendered


def compare_renders(ks: Kustomization, old: Sequence[Rendered], new: Rendered, *, rolling_back: bool) -> list[Change]:
    """Returns the changes, with secrets hidden. Of the `old` renders, the first that has an object counts.

    What leaves is judged by the prune decision, as far as the objects themselves tell.
    """
    before = {each.ref: each for render in reversed(old) for each in render.objects}
    after = {each.ref: each for each in new.objects}
    masker = new.masker
    for render in old:
        masker |= render.masker
    facts = PruneFacts(
        ks.key,
        [offline_candidate(each, ks) for ref, each in before.items() if ref not in after],
        listed=after.keys(),
        disabled=why_disabled(ks, deleted=False),
        rolling_back=rolling_back,
        guard=offline_guard(ks, len(before)) if rolling_back else None,
    )
    decision = decide(facts)
    held = {each.ref: f"held for approval, since {decision.held_because}" for each in decision.awaiting_approval}
    return [
        *(Change(Action.KEEP, ref, "", note=reason) for ref, reason in decision.kept.items()),
        *(
            Change.of(each.ref, comparable(before[each.ref]), None, masker, note=held.get(each.ref, ""))
            for each in decision.eventually_deleted
        ),
        *(
            Change.of(ref, comparable(before[ref]) if ref in before else None, comparable(each), masker)
            for ref, each in after.items()
            if ref not in before or before[ref].body != each.body
        ),
    ]
