"""What reaches --events-addr, and the Kubernetes Events beside it."""

import re
import socket

import pytest

from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

GROUP = "kustomize.toolkit.fluxcd.io"
FINISHED = "Reconciliation finished"


@pytest.fixture
def controller(flux, receiver):
    return flux.start_controller(f"--events-addr={receiver.url}")


@pytest.mark.parity
def test_the_format_of_a_notification_and_of_its_event(flux, receiver, controller):
    source = flux.source()
    source.commit({"a.yaml": config_map("a")}, metadata={"org.opencontainers.image.revision": "main@sha1:abc"})
    app = flux.kustomization(source, annotations={"event.toolkit.fluxcd.io/team": "blue", "other/key": "no"})
    uid = app.wait_ready()["metadata"]["uid"]

    (change,), (success,) = receiver.wait("created"), receiver.wait(FINISHED)
    metadata = {
        f"{GROUP}/revision": source.revision,
        f"{GROUP}/originRevision": "main@sha1:abc",
        "event.toolkit.fluxcd.io/team": "blue",
    }
    involved = {"apiVersion": f"{GROUP}/v1", "kind": "Kustomization", "namespace": flux.namespace, "name": "app"}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", change["timestamp"])
    assert change == {
        "involvedObject": involved | {"uid": uid, "resourceVersion": change["involvedObject"]["resourceVersion"]},
        "severity": "info",
        "timestamp": change["timestamp"],
        "reason": "Progressing",
        "message": f"ConfigMap/{flux.namespace}/a created",
        "metadata": metadata,
        "reportingController": "kustomize-controller",
        "reportingInstance": socket.gethostname(),
    }
    assert re.fullmatch(rf"{FINISHED} in \S+s, next run in 1h0m0s", success["message"])
    assert success["reason"] == "ReconciliationSucceeded"
    assert success["metadata"] == metadata | {f"{GROUP}/commit_status": "update"}

    event = app.wait_event("created")
    assert (event["type"], event["reason"], event["count"]) == ("Normal", "Progressing", 1)
    assert (event["source"], event["reportingComponent"]) == (
        {"component": "kustomize-controller"},
        "kustomize-controller",
    )
    assert (event["involvedObject"], event["metadata"]["annotations"]) == (change["involvedObject"], metadata)


def test_only_news_is_sent(flux, api, receiver, controller):
    def messages_of(run):
        receiver.posts.clear()
        run()
        receiver.wait(FINISHED)
        return [re.sub(r" in \S+s.*", "", post["message"]) for post in receiver.posts]

    app = flux.kustomization(flux.source({"a.yaml": config_map("a"), "d.yaml": deployment("d")}), wait=True)
    receiver.wait("created")
    assert messages_of(lambda: api.roll_out("d")) == ["Health check passed", FINISHED]
    assert messages_of(app.reconcile) == [FINISHED]
    assert messages_of(lambda: app.source.update({"a.yaml": None, "b.yaml": config_map("b")})) == [
        f"ConfigMap/{flux.namespace}/b created",
        f"ConfigMap/{flux.namespace}/a deleted",
        "Health check passed",
        FINISHED,
    ]


@pytest.mark.parity
def test_a_failure_is_an_error_and_its_repeats_are_counted(flux, api, receiver, controller):
    app = flux.kustomization(flux.source({"a.yaml": "a: [unclosed"}))
    first = receiver.wait(severity="error")[0]
    assert (first["reason"], first["metadata"]) == ("BuildFailed", {f"{GROUP}/revision": app.source.revision})

    app.source.commit({"a.yaml": config_map("Not_A_Name")})
    app.wait_reason("ReconciliationFailed")
    app.reconcile()
    eventually(lambda: app.wait_event(reason="ReconciliationFailed")["count"] >= 2)
    (event,) = (event for event in app.events() if event["reason"] == "ReconciliationFailed")
    assert event["type"] == "Warning"

    api.delete("Event", event["metadata"]["name"])  # As when it expires.
    app.reconcile()
    assert app.wait_event(reason="ReconciliationFailed")["count"] > event["count"]


def test_suspend_and_resume_are_announced(flux, receiver, controller):
    app = flux.deploy({"a.yaml": config_map("a")})
    app.patch(suspend=True)
    receiver.wait("is suspended", reason="Progressing", severity="info", metadata={f"{GROUP}/reason": "Suspended"})
    app.patch(suspend=False)
    receiver.wait("is resumed", reason="Progressing", severity="info", metadata={f"{GROUP}/reason": "Resumed"})
    receiver.wait(FINISHED, count=2)
    assert len(receiver.matching("Reconciliation is ")) == 2
    assert [app.wait_event(reason=reason)["type"] for reason in ("Suspended", "Resumed")] == ["Normal", "Normal"]


@pytest.mark.parity
def test_a_server_error_is_retried_and_a_duplicate_is_not(flux, receiver, controller):
    receiver.statuses = [503, 429]
    flux.deploy({"a.yaml": config_map("a")})
    receiver.wait(FINISHED)
    assert len(receiver.matching("created")) == 2
    assert controller.logs(level="error") == []


def test_a_receiver_that_hangs_holds_up_neither_runs_nor_events(flux, receiver, controller):
    receiver.open.clear()
    app = flux.deploy({"a.yaml": config_map("a")})
    app.source.commit({"b.yaml": config_map("b")})
    app.wait_ready()
    app.wait_event("/b created")
    receiver.open.set()
    revisions = [post["metadata"][f"{GROUP}/revision"] for post in receiver.wait(FINISHED, count=2)]
    assert revisions[0] != revisions[-1] == app.source.revision
