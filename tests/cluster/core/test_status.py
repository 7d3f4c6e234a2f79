"""Conditions, inventory, revisions, history and Events, as Flux's other programs read them."""

import re

import pytest

from tests.support.kustomization import condition_of
from tests.support.manifests import config_map, deployment, manifest, service
from tests.support.waiting import eventually

FILES = {"a.yaml": config_map("a")}
REVISION = "kustomize.toolkit.fluxcd.io/revision"


def changes(app):
    """The lines of all Events that report a change."""
    lines = [line for event in app.events() for line in event["message"].splitlines()]
    return sorted(line for line in lines if re.fullmatch(r"\S+ (created|configured|deleted|unchanged)", line))


@pytest.mark.parity
def test_the_status_of_a_success(flux):
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "system:reader")
    app = flux.deploy(FILES | {"more.yaml": [deployment("web"), role]})
    obj, revision = app.get(), app.source.revision
    status = obj["status"]

    (ready,) = status["conditions"]
    assert ready.pop("lastTransitionTime")
    assert ready == {
        "type": "Ready",
        "status": "True",
        "reason": "ReconciliationSucceeded",
        "message": f"Applied revision: {revision}",
        "observedGeneration": 1,
    }
    assert (status["lastAppliedRevision"], status["lastAttemptedRevision"]) == (revision, revision)
    assert sorted(status["inventory"]["entries"], key=lambda entry: entry["id"]) == [
        {"id": f"{flux.namespace}_a__ConfigMap", "v": "v1"},
        {"id": f"{flux.namespace}_system__reader_rbac.authorization.k8s.io_Role", "v": "v1"},
        {"id": f"{flux.namespace}_web_apps_Deployment", "v": "v1"},
    ]
    writers = {entry["manager"] for entry in obj["metadata"]["managedFields"] if entry.get("subresource")}
    assert writers == {"gotk-kustomize-controller"}


@pytest.mark.parity
def test_the_status_of_a_failure_and_of_the_recovery(flux):
    app = flux.deploy(FILES)
    good = app.source.revision
    bad = app.source.update({"web.yaml": service("web", port=0)})
    app.wait_reason("ReconciliationFailed")
    assert app.wait_reason("ProgressingWithRetry", condition="Reconciling")["status"] == "True"
    status = app.status
    assert (status["lastAppliedRevision"], status["lastAttemptedRevision"]) == (good, bad)
    assert [entry["lastReconciledStatus"] for entry in status["history"]] == [
        "ReconciliationFailed",
        "ReconciliationSucceeded",
    ]

    app.source.commit(FILES)
    assert [condition["type"] for condition in app.wait_ready()["status"]["conditions"]] == ["Ready"]


@pytest.mark.parity
def test_a_request_is_answered_by_a_failing_run_too(flux):
    app = flux.kustomization(flux.source(FILES), path="missing")
    app.wait_reason("ArtifactFailed")
    assert condition_of(app.reconcile())["reason"] == "ArtifactFailed"


@pytest.mark.parity
def test_history_holds_the_last_five_builds(flux):
    app = flux.deploy(FILES)
    revisions = []
    for version in range(5):
        revisions.insert(0, app.source.commit({"a.yaml": config_map("a", {"version": str(version)})}))
        history = app.wait_ready()["status"]["history"]

    assert [entry["metadata"]["revision"] for entry in history] == revisions
    assert [entry["metadata"].keys() for entry in history[1:]] == [{"revision"}] * 4
    assert len({entry["digest"] for entry in history}) == 5
    for entry in history:
        assert re.fullmatch("sha256:[0-9a-f]{64}", entry["digest"])
        assert entry["firstReconciled"] <= entry["lastReconciled"]
        assert re.fullmatch(r"([0-9.]+(ns|µs|ms|s|m))+", entry["lastReconciledDuration"])


@pytest.mark.parity
def test_a_revision_that_changes_no_object_is_still_recorded(flux):
    app = flux.deploy(FILES)
    revision = app.source.update({"README.md": "Hello"})
    (entry,) = app.wait_ready()["status"]["history"]
    assert entry["metadata"]["revision"] == revision
    assert entry["totalReconciliations"] >= 2


@pytest.mark.parity
def test_events_list_only_what_changed(flux):
    app = flux.deploy({f"{name}.yaml": config_map(name) for name in ("same", "edited", "removed")})
    revision = app.source.update(
        {"edited.yaml": config_map("edited", {"key": "new"}), "removed.yaml": None, "added.yaml": config_map("added")}
    )
    app.wait_ready()
    app.reconcile()

    expected = ["added created", "edited configured", "edited created", "removed created", "removed deleted"]
    expected = [f"ConfigMap/{flux.namespace}/{line}" for line in [*expected, "same created"]]
    eventually(lambda: len(changes(app)) >= len(expected))
    assert changes(app) == expected

    event = app.wait_event("edited configured")
    assert (event["type"], event["reason"]) == ("Normal", "Progressing")
    assert event["metadata"]["annotations"][REVISION] == revision
    assert event["source"]["component"] == "kustomize-controller"
    assert event["involvedObject"]["uid"] == app.get()["metadata"]["uid"]


@pytest.mark.parity
def test_a_success_is_an_event_for_the_commit_status(flux):
    app = flux.deploy(FILES)
    event = app.wait_event("Reconciliation finished", reason="ReconciliationSucceeded")
    assert event["metadata"]["annotations"] == {
        REVISION: app.source.revision,
        "kustomize.toolkit.fluxcd.io/commit_status": "update",
    }
