"""What a merge would prune, keep or hold, by the controller's own decision."""

from collections.abc import Iterator

from kustos.api.refs import ObjectRef
from kustos.charts.model import RELEASE_KIND
from kustos.check.items import Item
from kustos.check.remarks import Recorder
from kustos.check.verdict import Outcome, Verdict
from kustos.diff.changes import Action
from kustos.diff.repository.compare import compare
from kustos.diff.repository.deletions import LEFT_BEHIND
from kustos.diff.repository.unit import Unit
from kustos.prune.rules import why_disabled


def record_removals(recorder: Recorder, items: list[Item], base: list[Unit], head: list[Unit]) -> list[Item]:
    """Records each of the base's items that the branch removes. Returns those that would be deleted."""
    by_owner = {(str(item.unit.kustomization.key), item.ref): item for item in items}
    deleted, opaque = [], set(_with_unknown_contents(base))
    # Only the notes are used, and they hold no values.
    for change in compare(base, head, show_secrets=True):
        item = by_owner.get((change.owner, change.ref))
        if item and change.action in (Action.DELETE, Action.KEEP):
            if change.action is Action.KEEP or LEFT_BEHIND in change.note:
                code, text = "keep", change.note
            elif "held for approval" in change.note:
                code, text = "hold", change.note
            else:
                more = ", with whatever it has applied, which is not known here" if item.ref in opaque else ""
                code, text = "prune", f"it would be deleted{more}" + (f" ({change.note})" if change.note else "")
                deleted.append(item)
            recorder.about_item(item, Verdict(Outcome.EFFECT, code, text))
    return deleted


def _with_unknown_contents(units: list[Unit]) -> Iterator[ObjectRef]:
    """Yields the objects whose deletion takes others with it that were not rendered."""
    for unit in units:
        if (unit.skipped or unit.failure) and not why_disabled(unit.kustomization, deleted=True):
            yield unit.kustomization.ref
        expanded = {each.ref for each in unit.releases if not (each.unchecked or each.failure)}
        yield from {each.ref for each in unit.objects if each.ref.group_kind == RELEASE_KIND} - expanded
        yield from unit.unexpanded
