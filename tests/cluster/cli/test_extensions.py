"""`why`, `get` and `approve` on the states that only kustos has."""

import os
import pty
import subprocess
import sys
from datetime import UTC, datetime

from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually


def maps(*names):
    return {f"{name}.yaml": config_map(name) for name in names}


def notes(kustos, name="app"):
    return {note["title"]: note["message"] for note in kustos.json("why", name)["notes"]}


def test_approve_deletes_the_held_set_once(flux, api, kustos):
    app = flux.deploy(maps(*"abcde"), annotations={"kustos/prune-limit": "1"})
    assert "nothing to approve" in kustos.error("approve", "app")
    app.source.commit(maps(*"abc"))
    app.wait_reason("PruneFailed")
    assert f"approve them: kustos approve app -n {flux.namespace}" in kustos("why", "app").stdout

    shown = kustos("approve", "app", "--dry-run").stdout.splitlines()[1:]
    assert shown == [f"  ConfigMap/{flux.namespace}/{name}" for name in "de"]
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    command = [sys.executable, "-m", "kustos", "approve", "app", "--kubeconfig", kustos.kubeconfig]
    declined = subprocess.run(command, stdin=theirs, capture_output=True, text=True)
    os.close(ours), os.close(theirs)
    assert (declined.returncode, "Delete 2 objects?" in declined.stdout) == (1, True)
    assert "kustos/approve-prune" not in app.get()["metadata"]["annotations"]

    assert "approved, and is Ready" in kustos("approve", "app").stdout
    assert api.names("ConfigMap") & set("abcde") == set("abc")
    app.source.commit(maps("a"))
    app.wait_reason("PruneFailed")
    assert api.find("ConfigMap", "b")


def test_approve_releases_a_held_deletion(flux, api, kustos):
    app = flux.deploy(maps(*"ab"), annotations={"kustos/prune-limit": "1"})
    app.delete(wait=False)
    eventually(lambda: "kustos approve" in kustos("why", "app").stdout)
    assert kustos("approve", "app").stdout.endswith("approved, and deleted\n")
    assert not api.find("ConfigMap", "a")


def test_a_bad_annotation_a_closed_window_and_a_plan(flux, kustos):
    source = flux.source(maps("a"))
    closed = f"0 {(datetime.now(UTC).hour + 12) % 24} * * * 1h UTC"
    flux.kustomization(source, name="typo", annotations={"kustos/drfit": "watch"})
    flux.kustomization(source, name="closed", annotations={"kustos/windows": closed})
    flux.kustomization(source, name="planned", suspend=True, annotations={"kustos/plan": "true"})

    assert "InvalidAnnotation" in kustos.error("reconcile", "typo")
    assert "did you mean kustos/drift?" in kustos("why", "typo").stdout
    assert "OutsideWindow" in kustos.error("reconcile", "closed")
    assert notes(kustos, "closed")["kustos/windows"].startswith("Closed: new revisions wait until")
    kustos("reconcile", "planned")
    (cause,) = kustos.json("why", "planned")["rootCauses"]
    assert f"ConfigMap/{flux.namespace}/a" in cause["message"]
    assert "plan mode" in cause["advice"]
    assert [line.split()[1] for line in kustos("get").stdout.splitlines()[1:]] == [
        "Waiting",
        "Suspended,plan",
        "Failed",
    ]


def test_a_reported_drift(flux, api, kustos):
    flux.deploy(maps("a"), annotations={"kustos/drift": "report"})
    api.patch("ConfigMap", "a", {"data": {"key": "edited"}})
    kustos("reconcile", "app")
    assert f"ConfigMap/{flux.namespace}/a" in notes(kustos)["Drifted"]
    assert "Ready,drifted" in kustos("get").stdout


def test_two_claimants(flux, kustos):
    first = flux.deploy(maps("a"), name="first")
    flux.kustomization(first.source, name="second")
    eventually(lambda: "OwnershipConflict" in notes(kustos, "second"))


def test_awaited_objects_of_any_kind(flux, api, kustos):
    api.create(config_map("gate", {"open": "no"}))
    needs = """
    - {apiVersion: v1, kind: ConfigMap, name: gate, readyExpr: "dep.data.open == 'yes'"}
    - {apiVersion: apps/v1, kind: Deployment, name: absent}
    """
    source = flux.source({"web.yaml": deployment("web")})
    flux.kustomization(source, name="gated", annotations={"kustos/depends-on": needs}).wait_reason("DependencyNotReady")
    causes = kustos.json("why", "gated")["rootCauses"]
    assert [(cause["name"], cause["state"]) for cause in causes] == [("gate", "Waiting"), ("absent", "NotFound")]

    flux.kustomization(source, annotations={"kustos/wait-for": "Deployment"})
    eventually(lambda: [cause["name"] for cause in kustos.json("why", "app")["rootCauses"]] == ["web"])
