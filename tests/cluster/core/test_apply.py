"""Server-side apply in stages, and drift."""

import json
import subprocess

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import config_map, deployment, manifest, namespace, service
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity


def kubectl(flux, *arguments, document=None):
    options = [f"--kubeconfig={flux.plane.kubeconfig}", f"--cache-dir={flux.plane.folder / 'kubectl'}"]
    command = ["kubectl", *options, f"--namespace={flux.namespace}", *arguments]
    subprocess.run(command, input=json.dumps(document), text=True, check=True)


def managers(obj):
    return {(entry["manager"], entry["operation"]) for entry in obj["metadata"]["managedFields"]}


def test_objects_carry_the_field_manager_and_the_owner_labels(flux, api):
    flux.deploy({"a.yaml": config_map("a", labels={"team": "blue"})})
    live = api.get("ConfigMap", "a")
    assert managers(live) == {("kustomize-controller", "Apply")}
    assert live["metadata"]["labels"] == {
        "team": "blue",
        "kustomize.toolkit.fluxcd.io/name": "app",
        "kustomize.toolkit.fluxcd.io/namespace": flux.namespace,
    }


def test_a_crd_a_namespace_and_their_objects_arrive_in_one_commit(flux, api):
    group, home = f"{flux.namespace}.example.com", flux.unique("home")
    files = {
        "1-widget.yaml": manifest(f"{group}/v1", "Widget", "w", {"spec": {"size": 3}}, namespace=home),
        "2-config.yaml": config_map("a", namespace=home),
        "3-namespace.yaml": namespace(home),
        "4-crd.yaml": schemaless_crd("Widget", group),
    }
    app = flux.deploy(files, targetNamespace=None)
    assert api.wait_for(f"Widget.{group}", "w", home)["spec"] == {"size": 3}
    assert api.find("ConfigMap", "a", home)
    assert [event["message"] for event in app.events() if event["type"] == "Warning"] == []


def test_an_invalid_object_holds_back_its_whole_stage(flux, api):
    app = flux.deploy({"a.yaml": config_map("a"), "old.yaml": config_map("old")})
    app.source.commit(
        {"a.yaml": config_map("a", {"key": "changed"}), "b.yaml": config_map("b"), "web.yaml": service("web", port=0)}
    )
    message = app.wait_reason("ReconciliationFailed", f"Service/{flux.namespace}/web")["message"]
    assert "dry-run failed" in message
    assert "spec.ports[0].port" in message
    assert api.get("ConfigMap", "a")["data"] == {"key": "value"}
    assert api.names("ConfigMap") == {"a", "old"}
    assert app.inventory_names == {"ConfigMap/a", "ConfigMap/old"}


def test_a_kind_that_the_cluster_lacks_is_named_and_works_once_it_is_there(flux, api):
    group = f"{flux.namespace}.example.com"
    source = flux.source({"w.yaml": manifest(f"{group}/v1", "Gadget", "g")})
    app = flux.kustomization(source, retryInterval="500ms")
    app.wait_reason("ReconciliationFailed", "Gadget")

    api.install_crd(schemaless_crd("Gadget", group))
    app.wait_ready()
    assert api.find(f"Gadget.{group}", "g")


def test_a_field_that_leaves_the_source_leaves_the_object(flux, api):
    app = flux.deploy({"a.yaml": config_map("a", {"kept": "1", "dropped": "2"}, annotations={"note": "x"})})
    app.source.commit({"a.yaml": config_map("a", {"kept": "1"})})
    app.wait_ready()
    live = api.get("ConfigMap", "a")
    assert live["data"] == {"kept": "1"}
    assert "annotations" not in live["metadata"]


def test_a_run_without_drift_writes_no_object(flux, api):
    app = flux.deploy({"all.yaml": [config_map("web"), service("web"), deployment("web")]})
    api.roll_out("web")

    def live():
        return [api.get(kind, "web") for kind in ("ConfigMap", "Service", "Deployment")]

    before = live()
    app.reconcile()
    assert live() == before


def test_drift_is_undone_on_request(flux, api):
    app = flux.deploy({"all.yaml": [config_map("edited"), config_map("deleted"), deployment("web", replicas=2)]})
    api.patch("ConfigMap", "edited", {"data": {"key": "drifted"}}, manager="someone")
    api.delete("ConfigMap", "deleted")
    api.patch("Deployment", "web", {"spec": {"replicas": 5}}, subresource="scale", manager="someone")

    app.reconcile()
    assert api.get("ConfigMap", "edited")["data"] == {"key": "value"}
    assert api.find("ConfigMap", "deleted")
    assert api.get("Deployment", "web")["spec"]["replicas"] == 2


def test_drift_is_undone_at_the_interval(flux, api):
    flux.deploy({"all.yaml": [config_map("a"), deployment("web")]}, interval="300ms")
    api.patch("ConfigMap", "a", {"data": {"key": "drifted"}})
    api.patch("Deployment", "web", {"spec": {"replicas": 5}})
    eventually(lambda: api.get("ConfigMap", "a")["data"] == {"key": "value"})
    eventually(lambda: api.get("Deployment", "web")["spec"]["replicas"] == 1)

    api.patch("ConfigMap", "a", {"metadata": {"labels": None}})
    eventually(lambda: api.get("ConfigMap", "a")["metadata"]["labels"])
    api.delete("ConfigMap", "a")
    api.wait_for("ConfigMap", "a")


def test_fields_added_with_kubectl_are_removed_and_those_of_others_stay(flux, api):
    app = flux.deploy({"a.yaml": config_map("a")})
    kubectl(flux, "patch", "configmap", "a", "--patch", '{"data": {"by-hand": "1"}}')
    api.patch("ConfigMap", "a", {"data": {"by-operator": "1"}}, manager="an-operator")

    app.reconcile()
    assert api.get("ConfigMap", "a")["data"] == {"key": "value", "by-operator": "1"}


def test_an_object_applied_with_kubectl_is_taken_over_in_place(flux, api):
    kubectl(flux, "apply", "--filename=-", document=config_map("a", {"key": "old", "extra": "1"}))
    uid = api.get("ConfigMap", "a")["metadata"]["uid"]

    flux.deploy({"a.yaml": config_map("a")})
    live = api.get("ConfigMap", "a")
    assert (live["metadata"]["uid"], live["data"]) == (uid, {"key": "value"})
    assert "annotations" not in live["metadata"]
    assert managers(live) == {("kustomize-controller", "Apply")}
