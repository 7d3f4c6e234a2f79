"""`reconcile`, `suspend` and `resume`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity

REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"


def test_reconcile_returns_once_a_drift_is_undone_and_fails_with_the_run(flux, api, kustos):
    app = flux.deploy({"a.yaml": config_map("a")})
    api.delete("ConfigMap", "a")
    assert kustos("reconcile", "app").stdout.startswith(f"{flux.namespace}/app is Ready: Applied revision: main@sha1:")
    assert api.find("ConfigMap", "a")

    app.source.update({"a.yaml": "a: ["})
    app.wait_reason("BuildFailed")
    error = kustos.error("reconcile", "app")
    assert "BuildFailed" in error
    assert error.endswith(f"see kustos why app -n {flux.namespace}")


def test_reconcile_gives_up_at_its_timeout_or_on_a_hopeless_dependency(flux, api, kustos):
    source = flux.source({"web.yaml": deployment("web")})
    flux.kustomization(source, name="slow", wait=True)
    flux.kustomization(source, name="blocked", dependsOn=[{"name": "absent"}])
    assert "timed out after 0.3s" in kustos.error("reconcile", "slow", "--timeout", "300ms")
    assert "DependencyNotReady" in kustos.error("reconcile", "blocked")
    assert "has been asked" in kustos("reconcile", "slow", "--no-wait").stdout
    api.roll_out("web")


def test_with_source_waits_for_the_fetch(flux, api, kustos):
    app = flux.deploy({"a.yaml": config_map("a")})

    def act_as_source_controller():
        token = eventually(lambda: api.get("GitRepository", "app")["metadata"]["annotations"][REQUESTED_AT])
        app.source.update({"b.yaml": config_map("b")})
        app.wait_ready()
        api.set_status("GitRepository", "app", {"lastHandledReconcileAt": token})

    with ThreadPoolExecutor() as pool:
        fetch = pool.submit(act_as_source_controller)
        output = kustos("reconcile", "app", "--with-source").stdout
        fetch.result()
    assert app.source.revision[:18] in output


def test_suspend_and_resume(flux, api, kustos):
    app = flux.deploy({"a.yaml": config_map("a")})
    other = flux.deploy({"c.yaml": config_map("c")}, name="other", labels={"tier": "db"})
    assert kustos("suspend", "app").stdout == f"{flux.namespace}/app suspended\n"
    assert "suspend" not in other.get()["spec"]
    assert "it is suspended" in kustos.error("reconcile", "app")
    assert "app is suspended, and was left alone" in kustos("reconcile", "--all").stdout
    assert kustos("suspend", "-l", "tier=db").stdout == f"{flux.namespace}/other suspended\n"

    app.source.update({"b.yaml": config_map("b")})
    assert kustos("resume", "--all").stdout.count("resumed, and is Ready") == 2
    assert api.find("ConfigMap", "b")


def test_a_parent_does_not_undo_a_suspension(flux, api, kustos):
    child = flux.manifest(flux.source({"a.yaml": config_map("a")}), name="child")
    flux.deploy({"child.yaml": child}, name="parent")
    kustos("suspend", "child")
    kustos("reconcile", "parent")
    assert kustos.json("get", "child")["spec"]["suspend"] is True


def test_nothing_is_changed_when_one_name_is_wrong_or_plan_mode_would_become_an_apply(flux, kustos):
    source = flux.source({"a.yaml": config_map("a")})
    app = flux.kustomization(source, suspend=True)
    planned = flux.kustomization(source, name="planned", suspend=True, annotations={"kustos/plan": "true"})
    assert "'typo' not found" in kustos.error("resume", "app", "typo")
    assert "remove the annotation kustos/plan first" in kustos.error("resume", "planned")
    assert app.get()["spec"]["suspend"]
    assert planned.get()["spec"]["suspend"]
