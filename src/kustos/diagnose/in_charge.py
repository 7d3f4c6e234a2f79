"""Whether the controller that runs a Kustomization obeys its `kustos/` annotations."""

from kustos.api.extensions import PREFIX, extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.names import Reason

_ONLY_OURS = (Reason.INVALID_ANNOTATION, Reason.OUTSIDE_WINDOW, Reason.PLAN_FAILED, Reason.PLAN_SUCCEEDED)


def ignored_annotations(ks: Kustomization) -> list[str]:
    """Returns its annotations if it was last reconciled by a controller that ignores them.

    For a Kustomization that has any, kustos leaves a key of its own in the newest history entry, and upstream drops
    that with its next entry. One that nobody has applied yet shows neither.
    """
    has_applied = ks.status.history or ks.status.last_applied_revision
    return sorted(extension_settings(ks)) if has_applied and not is_run_by_kustos(ks) else []


def is_run_by_kustos(ks: Kustomization) -> bool:
    """Whether status has something in it that only kustos writes."""
    status = ks.status
    keys = (status.history[0].metadata if status.history else None) or ()
    current = (each.reason for each in status.conditions if each.observed_generation == ks.metadata.generation)
    return any(key.startswith(PREFIX) for key in keys) or any(reason in _ONLY_OURS for reason in current)
