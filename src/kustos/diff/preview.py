"""A plan as changes that people may see."""

from collections.abc import Iterator
from typing import Any

from kustos.api.masking import MASK, Masker
from kustos.api.meta import Json
from kustos.apply.change import Action as Applied
from kustos.apply.compare import comparable
from kustos.apply.dry_run import DryRun
from kustos.apply.ownership import as_applied
from kustos.apply.plan import Plan
from kustos.diff.changes import Action, Change
from kustos.diff.hiding import hide
from kustos.prune.decision import PruneDecision


def changes_of(plan: Plan, decision: PruneDecision, masker: Masker | None, *, handles_secrets: bool) -> list[Change]:
    """Returns what a plan and a prune decision would do.

    No masker knows the secrets of an earlier revision. So a pruned object is only named, and where the
    Kustomization `handles_secrets`, no value that a change takes away is shown.
    """
    return [*removals(decision), *(change_of(each, masker, handles_secrets) for each in plan.changes)]


def removals(decision: PruneDecision) -> list[Change]:
    held = {each.ref: f"held for approval, since {decision.held_because}" for each in decision.awaiting_approval}
    return [
        *(Change(Action.DELETE, each.ref, "", note=held.get(each.ref, "")) for each in decision.eventually_deleted),
        *(Change(Action.KEEP, ref, "", note=reason) for ref, reason in decision.held_back.items()),
    ]


def change_of(result: DryRun, masker: Masker | None, handles_secrets: bool) -> Change:
    change, live, merged = result
    action, note = Action.CHANGE, ""
    if change.action is Applied.CREATED:
        action, note = Action.CREATE, "" if merged else "not validated, since its namespace or CRD is new too"
    elif change.action is Applied.RECREATED:
        # With no dry-run to compare with, the server's defaults would all look removed.
        action, note = Action.RECREATE, "an immutable field changes"
        live = live and as_applied(live, change.desired.decode())
    elif live is None:
        note = "the tenant may not read it, so all of it is shown"
    elif change.takes_over:
        note = "fields set by hand are taken over, and those not in the source removed"
    ignored = change.desired.ignored_paths if action is Action.CHANGE else ()
    before, after = live and _content(live, ignored), _content(merged or change.desired.decode(), ignored)
    if masker is not None and before:
        masker |= Masker(_replaced_secrets(before, after, masker))
        if handles_secrets:
            shown_lines = {line for _, text in _leaves(hide(after, masker)) for line in text.split("\n")}
            before = _only_what_stays(before, {text for _, text in _leaves(after)}, shown_lines)
    return Change.of(change.ref, before, after, masker, action=action, note=note)


def _content(obj: Json, ignored_paths: tuple[str, ...]) -> Json:
    content = comparable(obj, ignored_paths)
    content["metadata"] |= {part: obj["metadata"][part] for part in ("name", "namespace") if part in obj["metadata"]}
    return content


def _replaced_secrets(before: Json, after: Json, masker: Masker) -> Iterator[str]:
    """Yields the live values that secrets will replace.

    Where a secret will stand, what stands now is likely the one before it. Lists count as one place.
    """
    old, new = set(_leaves(before)), set(_leaves(after))
    places = {place for place, text in new - old if masker.mask(text) != text}
    return (text for place, text in old - new if place in places)


def _only_what_stays(value: Any, texts: set[str], lines: set[str]) -> Any:
    """Hides each value that is not among `texts`, but for those of its lines that are among `lines`."""
    if isinstance(value, dict):
        return {key: _only_what_stays(item, texts, lines) for key, item in value.items()}
    if isinstance(value, list):
        return [_only_what_stays(item, texts, lines) for item in value]
    if value is None or isinstance(value, bool) or str(value) in texts:
        return value
    return "\n".join(line if line in lines or not line else MASK for line in str(value).split("\n"))


def _leaves(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, place)
    else:
        yield place, str(value)
