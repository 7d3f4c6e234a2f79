import pytest

from kustos.api import errors
from kustos.api.names import EVENT_ORIGIN_REVISION, EVENT_REVISION, Reason
from kustos.events.event import Event
from kustos.events.notification import OWN_REASON, notification_for

TEAM = {"event.toolkit.fluxcd.io/team": "blue"}
METADATA = TEAM | {
    EVENT_REVISION: "main@sha1:abc",
    EVENT_ORIGIN_REVISION: "main@sha1:def",
    "event.toolkit.fluxcd.io/commit": "abc",
    "event.toolkit.fluxcd.io/change_request": "7",
}


def posted(reason, *, error):
    body = notification_for(Event({"uid": "a"}, error, reason, "the text", METADATA, 0), "host")
    assert (body["message"], body["severity"]) == ("the text", "error" if error else "info")
    return body["reason"], body["metadata"]


@pytest.mark.parametrize("error", [False, True])
@pytest.mark.parametrize("reason", ["Suspended", "PlanFailed", "DriftCorrected", "HealthCheckCanceled", "NotYetKnown"])
def test_what_is_no_verdict_passes_for_progress_and_names_no_commit(reason, error):
    assert posted(reason, error=error) == ("Progressing", TEAM | {OWN_REASON: reason})


def test_every_failure_of_a_reconciliation_is_a_verdict():
    failures = [each for each in vars(errors).values() if isinstance(each, type) and hasattr(each, "reason")]
    assert errors.BuildFailed in failures
    for reason in {failure.reason for failure in failures} - {Reason.ROLLBACK_FAILED}:
        assert posted(reason, error=True) == (reason, METADATA)


def test_a_failed_rollback_does_not_fail_the_commit_that_the_source_happens_to_be_at():
    reason = Reason.ROLLBACK_FAILED
    assert posted(reason, error=True) == ("Progressing", TEAM | {OWN_REASON: reason})


@pytest.mark.parametrize("reason", [Reason.RECONCILIATION_SUCCEEDED, Reason.PROGRESSING, Reason.DEPENDENCY_NOT_READY])
def test_upstreams_routine_events_are_posted_as_they_are(reason):
    assert posted(reason, error=False) == (reason, METADATA)
