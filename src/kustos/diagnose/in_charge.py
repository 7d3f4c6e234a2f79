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
    status = ks.status
    keys = (status.history[0].metadata if status.history else None) or ()
    current = (each.reason for each in status.conditions if each.observed_generation == ks.metadata.generation)
    is_ours = any(key.startswith(PREFIX) for key in keys) or any(reason in _ONLY_OURS for reason in current)
    return sorted(extension_settings(ks)) if (status.history or status.last_applied_revision) and not is_ours else []
