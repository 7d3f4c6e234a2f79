"""Which revision is running, which is failing, and which one a rollback would return to. From status alone."""

from kustos.api import names
from kustos.api.change_log import ChangeLog, Entry, Via, change_log
from kustos.api.extensions import is_pinned
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Condition
from kustos.api.names import Reason
from kustos.diagnose.in_charge import ignored_annotations


def running_revision(ks: Kustomization) -> str:
    """Returns the revision that introduced what is in the cluster. Later ones may have changed nothing, or failed."""
    present = change_log(ks).present
    return present.revision if present and present.revision else ks.status.last_applied_revision


def failing_revision(ks: Kustomization) -> str:
    """Returns the revision that introduced the present failure. Empty if there is none, or it is no revision's."""
    log, ready = change_log(ks), ks.status.condition(names.READY)
    if ready is None or ready.status != "False":
        return ""
    if log.rejected and ready.reason in (Reason.ROLLED_BACK, Reason.ROLLBACK_FAILED):
        return log.rejected.revision
    if log.newest and log.newest.failed and log.newest.result == ready.reason:
        return log.newest.revision
    return ks.status.last_attempted_revision if ready.reason == Reason.BUILD_FAILED else ""


def pinned_condition(ks: Kustomization) -> Condition | None:
    """Returns the condition that describes a pin, unless upstream has taken over and left it behind."""
    return ks.status.condition(names.PINNED) if is_pinned(ks) and not ignored_annotations(ks) else None


def previous_healthy(log: ChangeLog) -> Entry | None:
    """Returns the last healthy change with other files than the source's latest, or under a pin, than the pinned."""
    newest = log.newest
    if newest and newest.via is Via.PIN:
        current = log.origin_of(newest.kept)
    else:
        current = next((each for each in log.entries if each.via is Via.SOURCE), None)
    if current is None:
        return None
    earlier = log.entries[next(index for index, each in enumerate(log.entries) if each is current) + 1 :]
    others = (
        each for each in earlier if each.digest != current.digest and not (each.files and each.files == current.files)
    )
    return next((each for each in others if each.healthy), None)
