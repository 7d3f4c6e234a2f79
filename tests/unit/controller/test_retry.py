"""When a Kustomization is reconciled again."""

import math

import pytest

from kustos.api import errors
from kustos.api.names import Reason
from kustos.api.prune_record import Cause, PruneRecord
from kustos.controller.cache.state import RetryState
from kustos.controller.model import ChangeSet, Failed, Finalized, Pruned, Succeeded, Suspended, Waiting
from kustos.controller.reporting.retry import after_interruption, next_retry
from kustos.controller.settings import Settings
from kustos.kube.errors import Unreachable
from kustos.prune.decision import Defer, PruneDecision
from kustos.scheduler import Priority, Requeue
from tests.unit.prune.builders import candidate, kustomization

HOUR, RETRY, NEVER = 3600, 120, math.inf
LASTING, PASSING = errors.ApplyFailed(), errors.ApplyFailed(transient=True)


def pruned(cause=None, **fields):
    defer = {candidate("a"): Defer(cause, "", "")} if cause else {}
    deferred = {each.entry: why for each, why in defer.items()}
    return Pruned(PruneDecision(defer=defer), {}, PruneRecord(), deferred=deferred, **fields)


def succeeded(cause=None):
    return Succeeded(ChangeSet(), pruned(cause))


def retries(outcome, count=1, state=None, jitter=0, priority=Priority.INTERVAL, **options):
    """The retries after the same outcome, several times in a row."""
    ks, state, result = kustomization("app", **{"retryInterval": "2m", **options}), state or RetryState(), []
    for _ in range(count):
        result.append(next_retry(outcome, ks, state, Settings(), priority, jitter))
        state = result[-1].state
    return result


@pytest.mark.parametrize(
    ("outcome", "options", "delays"),
    [
        (succeeded(), {}, [HOUR, HOUR]),
        (succeeded(), {"jitter": -1}, [HOUR * 0.95]),
        (succeeded(), {"interval": "0s"}, [NEVER]),
        (succeeded(Cause.SIBLING_BROKEN), {}, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]),
        (succeeded(Cause.SIBLING_BROKEN), {"interval": "3s"}, [1, 2, 3, 3]),
        (succeeded(Cause.SIBLING_BROKEN), {"interval": "0s"}, [1, 2]),
        (succeeded(Cause.CLAIMS_UNKNOWN), {}, [1, 2, 4, 5, 5]),
        (Finalized(), {}, [NEVER]),
        (Suspended(), {}, [NEVER]),
        (Suspended("a plan"), {}, [HOUR]),
        (Suspended(error=LASTING), {}, [RETRY]),
        (Waiting(Requeue(7), Reason.OUTSIDE_WINDOW), {}, [7, 7]),
        (Failed(LASTING), {}, [RETRY, RETRY]),
        (Failed(LASTING), {"retryInterval": ""}, [HOUR]),
        (Failed(errors.AccessDenied()), {}, [NEVER]),
        (Failed(errors.ArtifactMissing()), {}, [30, 30]),
        (Failed(errors.SourceMissing()), {}, [RETRY]),
        (Failed(PASSING), {}, [0.75, 1.5, 3, 6, 12, 24, 48, 96, RETRY, RETRY]),
        (Failed(Unreachable("")), {}, [0.75]),
        (Failed(Unreachable("")), {"kubeConfig": {"secretRef": {"name": "far"}}}, [RETRY]),
        (Failed(LASTING), {"deleted": True}, [0.75, 1.5]),
        (Failed(errors.ApprovalRequired()), {"deleted": True}, [RETRY]),
        (Failed(errors.HealthCheckFailed(), pruned(Cause.CLAIMS_UNKNOWN)), {}, [1, 2, 4, 5]),
        (Failed(errors.HealthCheckFailed(), pruned(Cause.HAS_CONTENTS)), {}, [RETRY]),
        (Failed(errors.HealthCheckFailed(), pruned(Cause.HAS_CONTENTS)), {"retryInterval": "1h"}, [300, 300]),
        (Failed(errors.HealthCheckFailed(), pruned()), {"retryInterval": "1h"}, [HOUR]),
        (Failed(PASSING, pruned(Cause.NEEDED_BY_CHILD, expires_in=2)), {}, [0.75, 1.5, 2]),
        (Succeeded(ChangeSet(), pruned(Cause.NEEDED_BY_CHILD, expires_in=3)), {}, [1, 2, 3]),
    ],
)
def test_the_delays(outcome, options, delays):
    assert [each.requeue.delay for each in retries(outcome, len(delays), **options)] == pytest.approx(delays)


def test_early_retries_send_no_alert_but_the_first_and_those_at_the_retry_interval():
    assert [each.quiet for each in retries(Failed(PASSING), 5, retryInterval="5s")] == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("outcome", "after"),
    [
        (succeeded(), RetryState()),
        (succeeded(Cause.TRANSFERRING), RetryState(deferrals=4)),
        (Failed(LASTING), RetryState(deferrals=3)),
        (Failed(LASTING, pruned()), RetryState()),
        (Failed(PASSING), RetryState(failures=3, deferrals=3)),
        (Waiting(Requeue(1)), RetryState(2, 3, 1)),
        (Waiting(Requeue(1), pruned=pruned(Cause.TRANSFERRING)), RetryState(2, 4, 1)),
    ],
)
def test_what_is_counted(outcome, after):
    assert retries(outcome, state=RetryState(2, 3, 1))[0].state == after


@pytest.mark.parametrize(
    ("was", "becomes"), [(Priority.INTERVAL, Priority.REVISION), (Priority.REQUEST, Priority.REQUEST)]
)
def test_an_early_retry_does_not_queue_behind_intervals(was, becomes):
    assert retries(Failed(PASSING), priority=was)[0].requeue.priority is becomes


@pytest.mark.parametrize(("while_rendering", "count"), [(True, 2), (False, 0)])
def test_only_interrupted_renders_in_a_row_are_counted(while_rendering, count):
    retry = after_interruption(RetryState(2, 3, 1), while_rendering=while_rendering)
    assert (retry.requeue.delay, retry.state) == (0, RetryState(2, 3, count))
