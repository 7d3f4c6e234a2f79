"""Rollback and unpin. Each returns what happened, as words that follow the Kustomization's name."""

import contextlib
from collections.abc import Sequence

import msgspec

from kustos.actions.history import Builder, diff_between, find_change, require_kept
from kustos.actions.runs import ActionFailed, Runner
from kustos.api.change_log import Entry, Via, change_log
from kustos.api.extensions import PIN, PINNED_BY
from kustos.api.kustomization import Kustomization
from kustos.api.names import READY, Reason
from kustos.cache.kustomizations import child_keys
from kustos.diagnose.advice import kustos_command
from kustos.diagnose.releases import previous_healthy
from kustos.diagnose.summary import short_revision
from kustos.diff.changes import Change
from kustos.kube.client import BaseClient
from kustos.kube.errors import KubeError

_SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def rollback_target(ks: Kustomization, to: str | None = None) -> Entry:
    """Returns the change that `to` names, or else the previous healthy one. Raises ActionFailed if it is not kept."""
    if ks.is_deleting:
        raise ActionFailed("it is being deleted")
    target = previous_healthy(change_log(ks)) if to is None else find_change(ks, to)
    if target is None:
        raise ActionFailed(f"no earlier change has been healthy; see {kustos_command('history', ks.key)}")
    require_kept(target)
    return target


def rollback_warnings(ks: Kustomization, target: Entry) -> list[str]:
    """Returns the reasons to doubt that going back to this change will help."""
    log, ready = change_log(ks), ks.status.condition(READY)
    warnings = [] if target.healthy else ["that change has never been healthy"]
    latest = log.newest
    if latest and _has_only_other_inputs(latest, log.entries[1:]):
        warnings.append(
            "the latest change came from the spec or a variable, which a rollback does not restore; "
            "undo it where it was made, such as in the parent Kustomization"
        )
    if ready and ready.reason == Reason.BUILD_FAILED and latest and latest.healthy and latest.kept != target.kept:
        running = short_revision(latest.revision)
        warnings.append(f"what fails to build has changed nothing, and this undoes the healthy revision {running}")
    if any(key != ks.key for key in child_keys(ks)):
        warnings.append("its child Kustomizations get their earlier specs, but go on applying their sources' files")
    return warnings


async def rollback_diff(client: BaseClient, ks: Kustomization, target: Entry, builder: Builder) -> list[Change]:
    """Returns what going back would change. Raises ActionFailed where that cannot be shown."""
    # A change whose apply failed has left a part of the one before it in place.
    in_cluster: list[Entry] = []
    for entry in (each for each in change_log(ks).entries if each.applied):
        if entry.kept or not in_cluster:
            in_cluster.append(entry)
        if entry.healthy or entry.result == Reason.HEALTH_CHECK_FAILED:
            break
    return await diff_between(client, ks, in_cluster, target, builder, rolling_back=True)


async def rollback(runner: Runner, ks: Kustomization, target: Entry) -> str:
    """Pins the Kustomization to a kept change."""
    pin = {PIN: require_kept(target), PINNED_BY: await _user_name(runner.access.local.client)}
    pinned = f"pinned to {short_revision(target.revision)}"
    try:
        result = await runner.run(ks, {}, pin, wait=not ks.spec.suspend)
    except ActionFailed as failure:
        raise ActionFailed(f"{pinned}, but {failure}") from None
    return f"{pinned}, and {'goes back once it is resumed' if ks.spec.suspend else result}"


async def unpin(runner: Runner, ks: Kustomization) -> str:
    """Returns the Kustomization to its source."""
    if ks.metadata.annotation(PIN) is None:
        if change_log(ks).rejected:
            retry = kustos_command("reconcile", ks.key)
            raise ActionFailed(f"it is not pinned, but has rolled back by itself; to try the source again: {retry}")
        return "was not pinned"
    try:
        result = await runner.run(ks, {}, {PIN: None, PINNED_BY: None}, wait=not ks.spec.suspend)
    except ActionFailed as failure:
        raise ActionFailed(f"unpinned, but {failure}") from None
    return f"unpinned, and {'follows its source once it is resumed' if ks.spec.suspend else result}"


def _has_only_other_inputs(change: Entry, earlier: Sequence[Entry]) -> bool:
    """Whether a change has the same files as the one before it, and yet another render."""
    same_files = change.via is Via.SOURCE and change.files and earlier and change.files == earlier[0].files
    return bool(same_files) and change.digest != earlier[0].digest


async def _user_name(client: BaseClient) -> str | None:
    """Returns the name under which the API server knows the user, if it tells."""
    with contextlib.suppress(KubeError, KeyError, msgspec.DecodeError):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        reply = msgspec.json.decode(await client.request("POST", _SELF_REVIEWS, body=review))
        return str(reply["status"]["userInfo"]["username"])
    return None
