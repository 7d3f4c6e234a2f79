"""What has become of the Kustomizations in the demo's cluster."""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import READY, Reason
from kustos.diff.repository.catalog import SourceKey
from kustos.localcluster.admission import NOT_RUN


class State(enum.Enum):
    BUSY = "busy"
    READY = "Ready"
    FAILED = "failed"
    NOT_RUN = "not run"


class Result(NamedTuple):
    state: State
    reason: str = ""
    objects: int = 0


def results_of(
    kustomizations: Sequence[Kustomization], unmapped: Mapping[SourceKey, str], broken: Mapping[SourceKey, str]
) -> dict[Key, Result]:
    results = {ks.key: _result(ks, unmapped, broken) for ks in kustomizations}
    waiting = [ks for ks in kustomizations if results[ks.key].state is State.FAILED and _waits(ks)]
    # To wait for one that is not run here is no fault, and neither is to wait for that one in turn.
    while excused := {
        ks.key: Result(State.NOT_RUN, f"it depends on {key}")
        for ks in waiting
        for key in ks.dependency_keys
        if results[ks.key].state is State.FAILED and key in results and results[key].state is State.NOT_RUN
    }:
        results |= excused
    return results


def _result(ks: Kustomization, unmapped: Mapping[SourceKey, str], broken: Mapping[SourceKey, str]) -> Result:
    if ks.spec.suspend:
        return Result(State.NOT_RUN, ks.metadata.annotation(NOT_RUN) or "it is suspended")
    if ks.source_key in unmapped:
        return Result(State.NOT_RUN, unmapped[ks.source_key])
    if ks.source_key in broken:
        return Result(State.FAILED, broken[ks.source_key])
    ready = ks.status.condition(READY)
    if ready is None or ready.status == "Unknown" or ready.observed_generation != ks.metadata.generation:
        return Result(State.BUSY)
    if ready.status == "True":
        return Result(State.READY, objects=len(ks.status.entries))
    return Result(State.BUSY if ks.has_pending_request else State.FAILED, ready.message)


def _waits(ks: Kustomization) -> bool:
    ready = ks.status.condition(READY)
    return ready is not None and ready.reason == Reason.DEPENDENCY_NOT_READY
