"""What makes a run start, and what must not."""

import pytest

from kustos.localcluster.crds import SOURCE_PLURALS
from tests.support.manifests import config_map
from tests.support.waiting import eventually

FILES = {"a.yaml": config_map("a", {"version": "1"})}
CHANGED = {"a.yaml": config_map("a", {"version": "2"})}


@pytest.mark.parity
@pytest.mark.parametrize("kind", SOURCE_PLURALS)
def test_a_new_revision_is_applied(flux, api, kind):
    source = flux.source(FILES, kind=kind)
    app = flux.kustomization(source)
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"version": "1"}

    source.commit(CHANGED)
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"version": "2"}


@pytest.mark.parity
def test_a_source_is_looked_up_by_kind_and_namespace(flux, api):
    own = flux.source({"a.yaml": config_map("own")})
    bucket = flux.source({"a.yaml": config_map("bucket")}, kind="Bucket")
    foreign = flux.source({"a.yaml": config_map("foreign")}, namespace=flux.new_namespace("sources"))
    apps = {
        "own": flux.kustomization({"kind": "GitRepository", "name": own.name}, name="own"),
        "bucket": flux.kustomization(bucket, name="bucket"),
        "foreign": flux.kustomization(foreign, name="foreign"),
    }
    for name, app in apps.items():
        app.wait_ready()
        assert app.inventory_names == {f"ConfigMap/{name}"}

    foreign.update({"b.yaml": config_map("later")})
    apps["foreign"].wait_ready()
    assert api.find("ConfigMap", "later")


@pytest.mark.parity
def test_a_revision_reaches_every_kustomization_of_its_source(flux, api):
    names = ["one", "two", "three"]
    source = flux.source({f"{name}/a.yaml": config_map(name) for name in names})
    apps = [flux.kustomization(source, name=name, path=name) for name in names]
    for app in apps:
        app.wait_ready()

    source.update({"two/a.yaml": config_map("two", {"key": "changed"})})
    for app in apps:
        app.wait_ready()
    assert [api.get("ConfigMap", name)["data"]["key"] for name in names] == ["value", "changed", "value"]


@pytest.mark.parity
def test_a_source_may_come_after_its_kustomization(flux):
    app = flux.kustomization({"kind": "GitRepository", "name": "late"})
    assert app.wait_reason("ArtifactFailed", "not found")["status"] == "False"

    source = flux.source(name="late")
    app.wait_ready(source.commit(FILES))


@pytest.mark.parity
def test_a_source_without_an_artifact_is_waited_for(flux):
    source = flux.source()
    app = flux.kustomization(source)
    app.wait_reason("ArtifactFailed", "artifact not found")

    source.commit(FILES)
    app.wait_ready()


def test_a_new_digest_at_the_same_revision_is_applied(flux, api):
    app = flux.deploy(FILES)
    app.source.commit(CHANGED, revision=app.source.revision)
    eventually(lambda: api.get("ConfigMap", "a")["data"] == {"version": "2"})


@pytest.mark.parity
def test_the_last_of_a_burst_of_revisions_wins(flux, api):
    app = flux.deploy(FILES)
    for version in range(2, 10):
        app.source.commit({"a.yaml": config_map("a", {"version": str(version)})})
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"version": "9"}


@pytest.mark.parity
def test_a_spec_change_is_applied(flux):
    app = flux.deploy({"old/a.yaml": config_map("old"), "new/a.yaml": config_map("new")}, path="./old")
    app.patch(path="./new")
    assert app.wait_ready()["status"]["observedGeneration"] == 2
    assert app.inventory_names == {"ConfigMap/new"}


@pytest.mark.parity
def test_a_changed_source_ref_is_followed(flux):
    app = flux.deploy(FILES)
    other = flux.source({"b.yaml": config_map("b")}, name="other")
    app.patch(sourceRef=other.ref)
    app.wait_ready(other.revision)

    app.wait_ready(other.update({"c.yaml": config_map("c")}))
    assert app.inventory_names == {"ConfigMap/b", "ConfigMap/c"}


@pytest.mark.parity
def test_each_request_is_handled(flux):
    app = flux.deploy(FILES)
    for _ in range(2):
        runs = app.status["history"][0]["totalReconciliations"]
        status = app.reconcile()["status"]
        assert status["history"][0]["totalReconciliations"] > runs


@pytest.mark.parity
def test_runs_repeat_at_the_interval(flux):
    app = flux.deploy(FILES, interval="300ms")
    app.wait(lambda obj: obj["status"]["history"][0]["totalReconciliations"] >= 4)


@pytest.mark.parity
def test_a_failed_run_repeats_at_the_retry_interval(flux, api):
    target = flux.unique("target")
    app = flux.kustomization(flux.source(FILES), targetNamespace=target, retryInterval="300ms")
    app.wait_reason("ReconciliationFailed", target)
    app.wait(lambda obj: obj["status"]["history"][0]["totalReconciliations"] >= 4)

    flux.new_namespace("target")
    app.wait_ready()
    assert api.find("ConfigMap", "a", target)


@pytest.mark.parity
def test_a_suspended_kustomization_does_nothing_until_it_is_resumed(flux, api):
    source = flux.source({"app/a.yaml": FILES["a.yaml"], "witness/w.yaml": config_map("witness")})
    app = flux.kustomization(source, path="app")
    witness = flux.kustomization(source, name="witness", path="witness")
    first = app.wait_ready()["status"]["lastAppliedRevision"]
    app.patch(suspend=True)
    witness.reconcile()  # by now the controller has seen the earlier patch

    source.update({"app/a.yaml": CHANGED["a.yaml"]})
    app.request_reconcile()
    witness.wait_ready()
    witness.reconcile()
    assert api.get("ConfigMap", "a")["data"] == {"version": "1"}
    assert app.status["lastAppliedRevision"] == first

    app.patch(suspend=False)
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"version": "2"}


@pytest.mark.parity
def test_one_created_suspended_applies_nothing(flux, api):
    app = flux.kustomization(flux.source(FILES), suspend=True)
    flux.deploy({"w.yaml": config_map("witness")}, name="witness")
    assert api.find("ConfigMap", "a") is None
    assert app.condition().get("status") != "True"
