"""A Kustomization's state in one word and one line, from its status alone."""

import re
from enum import StrEnum

import msgspec

from kustos.api import names
from kustos.api.extensions import PREFIX, is_pinned
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Condition
from kustos.api.names import Reason
from kustos.api.prune_record import deferred_entries
from kustos.diagnose.in_charge import ignored_annotations


class Phase(StrEnum):
    READY = "Ready"
    PROGRESSING = "Progressing"
    WAITING = "Waiting"
    FAILED = "Failed"
    SUSPENDED = "Suspended"
    DELETING = "Deleting"


class Summary(msgspec.Struct, frozen=True, gc=False):
    phase: Phase
    reason: str
    message: str
    since: str = ""


def summarize(ks: Kustomization) -> Summary:
    ready = current_condition(ks, names.READY)
    if ks.metadata.deletion_timestamp:
        if ready and ready.reason in (Reason.PRUNE_FAILED, Reason.INVALID_ANNOTATION):
            return _from(Phase.FAILED, ready)
        return Summary(Phase.DELETING, "", "Deletion has been requested", ks.metadata.deletion_timestamp)
    if (stalled := current_condition(ks, names.STALLED)) and stalled.status == "True":
        return _from(Phase.FAILED, stalled)
    if ks.spec.suspend:
        if in_plan_mode(ks) and (planned := ks.status.condition(names.PLANNED)):
            return _from(Phase.SUSPENDED, planned)
        return Summary(Phase.SUSPENDED, "", "Reconciliation is suspended")
    if ready is None:
        return Summary(Phase.PROGRESSING, "", "The controller has not reported on this spec yet")
    if ready.reason in (Reason.DEPENDENCY_NOT_READY, Reason.OUTSIDE_WINDOW):
        return _from(Phase.WAITING, ready)
    if ready.status == "True":
        return _from(Phase.READY, ready)
    if ready.status == "False" and ready.reason != Reason.HEALTH_CHECK_CANCELED:
        return _from(Phase.FAILED, ready)
    return _from(Phase.PROGRESSING, ks.status.condition(names.RECONCILING) or ready)


def current_condition(ks: Kustomization, name: str) -> Condition | None:
    """Returns the condition, unless it is about an earlier spec."""
    condition = ks.status.condition(name)
    if condition and ks.metadata.generation in (condition.observed_generation, ks.status.observed_generation):
        return condition
    return None


def deferred_condition(ks: Kustomization) -> Condition | None:
    """Returns the condition that names deferred deletions, unless upstream has taken over and left it behind."""
    condition = ks.status.condition(names.PRUNE_DEFERRED)
    return condition if condition and deferred_entries(ks) else None


def in_plan_mode(ks: Kustomization) -> bool:
    return ks.metadata.annotation(f"{PREFIX}plan") == "true"


def badges(ks: Kustomization) -> tuple[str, ...]:
    """Returns short words for what the phase would hide."""
    if ignored_annotations(ks):
        return ("annotations-ignored",)
    found = {
        "plan": in_plan_mode(ks),
        "drifted": ks.status.is_true(names.DRIFTED),
        "deferred": deferred_condition(ks),
        "pinned": is_pinned(ks),
    }
    return tuple(badge for badge, present in found.items() if present)


def short_revision(text: str) -> str:
    """Cuts the digests in a revision, or in a message that quotes one."""
    return re.sub(r"\b(sha1|sha256|sha384|sha512|blake3):([0-9a-f]{8})[0-9a-f]{24,}", r"\1:\2", text)


def _from(phase: Phase, condition: Condition) -> Summary:
    return Summary(phase, condition.reason, condition.message.strip(), condition.last_transition_time)
