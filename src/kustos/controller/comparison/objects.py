"""Says for each object that kustos would write whether upstream would write it too."""

from collections.abc import Iterator
from typing import Any

from kustos.api.kustomization import Kustomization
from kustos.api.objects import owner_of
from kustos.api.prune_record import deferred_entries
from kustos.api.refs import ObjectRef
from kustos.apply.change import Action
from kustos.apply.compare import comparable, has_drifted
from kustos.apply.dry_run import DryRun
from kustos.apply.ownership import as_applied
from kustos.controller.comparison.evidence import Build
from kustos.controller.comparison.findings import Category, Effect, Finding
from kustos.controller.comparison.forecast import Forecast
from kustos.diff.preview import change_of

_EFFECTS = {Action.CREATED: Effect.CREATE, Action.CONFIGURED: Effect.CHANGE, Action.RECREATED: Effect.RECREATE}
_HIDDEN_DOCUMENTS = "kustomize would read only the first document"


def object_findings(ks: Kustomization, forecast: Forecast, build: Build, *, ahead: str) -> Iterator[Finding]:
    """Yields a finding for each object that kustos would write.

    `ahead` says what upstream has yet to reach. It is empty where upstream has applied these very inputs.
    """
    tracked = ks.status.versions
    hidden = next((each for each in build.warnings if _HIDDEN_DOCUMENTS in each), "")
    for result in forecast.plan.changes if forecast.plan else ():
        ref, row = result.change.ref, ""
        is_new = ref.id not in tracked
        if result.change.action is Action.CONFIGURED and result.live is None:
            yield Finding(Category.UNCHECKED, "it can be dry-run, but not read", ref=ref)
            continue
        if ahead:
            category, message = Category.PENDING, ahead
        elif is_new:
            category, message = Category.DIFFERENCE, hidden or "upstream has not applied it"
            row = "all-documents-read" if hidden else "decrypted-yaml-layout" if _is_renamed_secret(ks, ref) else ""
        else:
            category, message = _cause(ks, result, build)
        shown = change_of(result, forecast.masker, ks.handles_secrets)
        message = "; ".join(filter(None, (message, shown.note)))
        yield Finding(category, message, _EFFECTS[result.change.action], ref, shown.diff, row)


def inventory_findings(ks: Kustomization, forecast: Forecast) -> Iterator[Finding]:
    """Yields the entries in which the two inventories would differ, but for objects that have a finding anyway."""
    assert forecast.plan and forecast.prune
    tracked = ks.status.versions
    for change in forecast.changes:
        version = tracked.get(change.ref.id)
        if version != change.desired.version and not change.action.mutates:
            message = f"upstream's inventory has it as {version}" if version else "upstream's inventory lacks it"
            yield Finding(Category.DIFFERENCE, message, Effect.TRACK, change.ref)
    decision = forecast.prune.decision
    known = {each.entry for each in (*decision.delete, *decision.defer, *decision.awaiting_approval)}
    known |= {ref.id for ref in forecast.plan.listed} | forecast.prune.gathered.stale.unreadable.keys()
    for entry in sorted(tracked.keys() - known - deferred_entries(ks).keys()):
        try:
            ref = ObjectRef.parse(entry)
        except ValueError:
            continue
        yield Finding(Category.DIFFERENCE, "upstream applies it, and kustos does not render it", Effect.UNTRACK, ref)


def _cause(ks: Kustomization, result: DryRun, build: Build) -> tuple[Category, str]:
    """Tells a drift from a disagreement, for an object of upstream's inventory.

    The server records who set each field. A value that upstream still owns is what upstream applied, so to change it
    is to disagree. A field that is absent was either removed by hand or never applied, and only the digest can tell.
    """
    change, live, merged = result
    if live is None:
        return Category.DRIFT, "it has been deleted since upstream applied it"
    if (owner := owner_of(live["metadata"].get("labels"))) and owner != ks.key:
        return Category.DRIFT, f"Kustomization {owner} applies it too, and did so last"
    if merged is None:
        if build.is_upstreams:
            return Category.DRIFT, "it has been replaced since upstream applied it"
        return Category.DIFFERENCE, "upstream applied it otherwise"
    desired, ignored = change.desired.decode(), change.desired.ignored_paths
    same_owners = merged | {"metadata": merged["metadata"] | {"managedFields": live["metadata"].get("managedFields")}}
    ours = as_applied(live, desired)
    if ours is not live and has_drifted(ours, as_applied(same_owners, desired), ignored):
        return Category.DIFFERENCE, "upstream applied other values"
    if build.is_upstreams or not _adds_fields(comparable(live, ignored), comparable(merged, ignored)):
        by = f" by {', '.join(change.overrules)}" if change.overrules else ""
        return Category.DRIFT, f"it has been edited{by} since upstream applied it"
    return Category.DIFFERENCE, "upstream did not apply these fields, unless someone has removed them since"


def _adds_fields(before: Any, after: Any) -> bool:
    if isinstance(before, dict) and isinstance(after, dict):
        return any(key not in before or _adds_fields(before[key], value) for key, value in after.items())
    if isinstance(before, list) and isinstance(after, list):
        return len(after) > len(before) or any(map(_adds_fields, before, after))
    return False


def _is_renamed_secret(ks: Kustomization, ref: ObjectRef) -> bool:
    """Whether a generated Secret is in the inventory under another hash, in a Kustomization that decrypts."""
    stem = f"{ref.namespace}_{ref.name.rpartition('-')[0]}-"
    namesakes = (each for each in ks.status.versions if each.startswith(stem) and len(each) == len(ref.id))
    return bool(ks.spec.decryption) and ref.kind == "Secret" and any(each.endswith("__Secret") for each in namesakes)
