"""`kustos/rollback: on-failure`."""

import random

from tests.cluster.extensions.helpers import CHECKED, ON_FAILURE, kept_secrets, maps, present, value_of
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

REVISION = "kustomize.toolkit.fluxcd.io/revision"


def attempts(kustos, name="app"):
    return [each["via"] for each in reversed(kustos.json("history", name)["changes"])]


def test_a_failed_release_is_undone_and_not_tried_again_until_it_changes_or_someone_asks(flux, api, kustos, shown):
    app = flux.deploy(maps("ab", "good"), annotations=ON_FAILURE, **CHECKED)
    good, bad = app.source.revision, app.source.commit(maps("ac", "bad"))
    ready = app.wait_reason("RolledBack", f"since revision {bad} failed: health check failed")
    assert (ready["status"], present(api), value_of(api, "a")) == ("False", "ab", "good")
    assert (app.status["lastAppliedRevision"], app.status["lastAttemptedRevision"]) == (good, bad)
    event = app.wait_event(reason="RolledBack")
    assert (event["type"], event["metadata"]["annotations"][REVISION]) == ("Warning", bad)
    shown(app, "Commit a fix")

    api.delete("ConfigMap", "b")
    flux.controller.restart()
    readme = app.source.update({"README.md": "words"})
    app.wait(lambda obj: obj["status"]["history"][0]["metadata"]["revision"] == readme)
    assert (present(api), attempts(kustos)) == ("ab", ["source", "source", "rollback"])

    kustos.error("reconcile", "app")
    app.wait_reason("RolledBack")
    assert attempts(kustos)[3:] == ["source", "rollback"]
    app.source.commit({**maps("a", "new"), "x.yaml": config_map("Invalid_Name")})
    app.wait_reason("RolledBack", "Invalid_Name")
    app.source.commit(maps("ac", "fixed"))
    app.wait_ready()
    assert (present(api), value_of(api, "a")) == ("ac", "fixed")


def test_the_bad_commit_is_blamed_although_another_has_overtaken_its_health_check(flux, api):
    app = flux.deploy(maps("a"), annotations=ON_FAILURE, wait=True)
    bad = app.source.update({"web.yaml": deployment("web")})
    app.wait_reason("Progressing", bad, condition="Healthy")
    readme = app.source.update({"README.md": "words"})
    app.wait_reason("Progressing", readme, condition="Healthy")
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    api.set_status("Deployment", "web", {"observedGeneration": 1, "conditions": [stalled]})
    app.wait_event(f"since revision {bad} failed", reason="RolledBack")
    failures = [each for each in app.events() if each["reason"] == "HealthCheckFailed"]
    assert {each["metadata"]["annotations"][REVISION] for each in failures} == {bad, readme}


def test_it_says_when_there_is_no_way_back_or_the_way_back_fails(flux, api):
    app = flux.kustomization(flux.source(maps("a", "bad")), annotations=ON_FAILURE, **CHECKED)
    app.wait_reason("HealthCheckFailed", "nothing to roll back to: no earlier change has been healthy")

    noise = random.Random(0).randbytes(1_100_000).hex()
    app.source.commit(
        {"a.yaml": f"# {noise}\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{key: x}}}}"}
    )
    app.wait_ready()
    app.wait_event("1,000,000 bytes", reason="RevisionNotKept")
    app.source.commit(maps("a", "bad"))
    app.wait_reason("HealthCheckFailed", "are not kept")

    app.source.commit(maps("a", "good"))
    app.wait_ready()
    app.source.commit({"a.yaml": config_map("a", {"key": "bad"}) | {"immutable": True}})
    assert "It was begun since" in app.wait_reason("RollbackFailed", "immutable")["message"]


def test_an_approval_serves_the_way_back_and_does_not_try_the_release_again(flux, api, kustos):
    app = flux.deploy(maps("a", "good"), annotations=ON_FAILURE | {"kustos/prune-limit": "0"}, **CHECKED)
    app.source.commit(maps("ab", "bad"))
    app.wait_reason("RollbackFailed", "the prune limit is 0")
    assert "kustos approve app" in kustos("why", "app").stdout
    assert "approved, but RolledBack" in kustos.error("approve", "app")
    assert (present(api), attempts(kustos)) == ("a", ["source", "source", "rollback"])
    kustos("rollback", "app", "--yes")
    assert (app.condition()["status"], value_of(api, "a")) == ("True", "good")


def test_a_root_does_not_flap_when_the_way_back_removes_the_annotation(flux, api, kustos):
    source = flux.source()

    def release(value, annotations):
        return source.commit(
            {**maps("a", value), "self.yaml": flux.manifest(source, annotations=annotations, **CHECKED)}
        )

    release("good", {"kustos/keep-revisions": "2"})
    app = flux.kustomization(source, **CHECKED)
    app.wait_ready()
    eventually(lambda: kept_secrets(app))
    release("bad", ON_FAILURE)
    app.wait_reason("RolledBack")
    readme = source.update({"README.md": "words"})
    app.wait(lambda obj: obj["status"]["history"][0]["metadata"]["revision"] == readme)
    assert (value_of(api, "a"), attempts(kustos)) == ("good", ["source", "source", "rollback"])


def test_trouble_with_the_api_server_stops_no_apply_and_starts_no_rollback(flux, api, kustos, tmp_path):
    with FaultProxy(flux.plane, tmp_path) as proxy:
        flux.start_controller(kubeconfig=proxy.kubeconfig)
        with proxy.refuse(403, verb="create", plural="secrets"):
            app = flux.deploy(maps("a", "good"), annotations=ON_FAILURE, retryInterval="1s", **CHECKED)
        app.wait_event(reason="RevisionNotKept")
        app.reconcile()
        assert kept_secrets(app)
        for status in (500, 503):
            with proxy.refuse(status, plural="configmaps", name="a"):
                app.source.commit(maps("a", f"v{status}"))
                app.wait_reason("ReconciliationFailed")
            app.wait_ready()
        assert attempts(kustos) == ["source"] * 3

        # Nor does a commit that cannot be built leave a rollback half done.
        with proxy.refuse(503, verb="get", plural="secrets"):
            app.source.commit(maps("a", "bad"))
            app.wait_reason("RollbackFailed", "cannot be read")
            broken = app.source.commit({"a.yaml": "a: ["})
            app.wait(lambda obj: obj["status"]["lastAttemptedRevision"] == broken)
        app.wait_reason("BuildFailed")
        assert value_of(api, "a") == "v503"

        # Nor does a source that has gone.
        with proxy.refuse(503, verb="get", plural="secrets"):
            app.source.commit(maps("ab", "bad"))
            app.wait_reason("RollbackFailed", "cannot be read")
            app.source.delete()
        app.wait_reason("ArtifactFailed")
        assert (present(api), value_of(api, "a")) == ("a", "v503")
