"""What a source lists, what has opted out and what kustos never wrote is not deleted."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.deletion.helpers import IGNORED, KEEP, is_alive, wait_deferred, wait_deleted
from tests.cluster.guarantees.helpers import config_maps, custom, uid
from tests.support.manifests import config_map, manifest, namespace


def test_a_skipped_object_on_which_the_server_drops_the_namespace(flux, api):
    group = f"{flux.namespace}.example.com"
    api.install_crd(schemaless_crd("Issuer", group, scope="Cluster"))
    app = flux.deploy({"i.yaml": custom(group, "Issuer", "main")})
    before = uid(api, "main", f"Issuer.{group}")
    app.source.commit({"i.yaml": custom(group, "Issuer", "main", annotations=IGNORED)})
    app.wait_ready()
    flux.controller.restart()
    app.reconcile()
    assert uid(api, "main", f"Issuer.{group}") == before


def test_an_object_that_moves_to_its_other_api_group(flux, api):
    """Event is the one kind that Kubernetes still serves in two groups."""
    about = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "namespace": flux.namespace}
    both = {"eventTime": "2026-01-01T00:00:00.000000Z", "action": "Seen", "reason": "Seen", "type": "Normal"}
    both["reportingInstance"] = "one"
    core = both | {"involvedObject": about, "reportingComponent": "example.com/test"}
    newer = both | {"regarding": about, "reportingController": "example.com/test"}
    app = flux.deploy({"e.yaml": manifest("v1", "Event", "note", core)})
    before = uid(api, "note", "Event")
    app.source.commit({"e.yaml": manifest("events.k8s.io/v1", "Event", "note", newer)})
    app.wait_ready()
    assert uid(api, "note", "Event") == before
    assert app.inventory == {f"{flux.namespace}_note_events.k8s.io_Event"}


def test_a_hand_made_namespace_that_only_a_failed_commit_listed(flux, api):
    name = flux.new_namespace("hand-made")
    good = {"a.yaml": config_map("a", namespace=flux.namespace)}
    app = flux.deploy(good, targetNamespace=None)
    app.source.update({"more.yaml": [namespace(name), config_map("Not_A_Name", namespace=name)]})
    app.wait_reason("ReconciliationFailed", "Not_A_Name")
    app.source.commit(good)
    app.wait_ready()
    assert is_alive(api, "Namespace", name)


@pytest.mark.parametrize("kind", ["Namespace", "CustomResourceDefinition"])
def test_what_would_take_an_opted_out_object_along(flux, api, kind):
    group, inner = f"{flux.namespace}.example.com", flux.unique("inner")
    if kind == "Namespace":
        container, content = namespace(inner), config_map("precious", namespace=inner, annotations=KEEP)
    else:
        container = schemaless_crd("Vault", group)
        content = custom(group, "Vault", "precious", namespace=flux.namespace, annotations=KEEP)
    name, rest = container["metadata"]["name"], {"a.yaml": config_map("a", namespace=flux.namespace)}
    app = flux.deploy(rest | {"both.yaml": [container, content]}, targetNamespace=None)
    app.source.commit(rest)
    wait_deferred(app, "HasContents", "precious")
    # By now no inventory has the object.
    app.reconcile()
    assert is_alive(api, kind, name)

    api.delete(content["kind"], "precious", content["metadata"]["namespace"])
    app.reconcile()
    wait_deleted(api, kind, name)


def test_an_object_that_is_listed_again_while_it_terminates_is_created_anew(flux, api):
    app = flux.deploy(config_maps("a", "data"))
    before = api.patch("ConfigMap", "data", {"metadata": {"finalizers": ["example.com/slow"]}})["metadata"]["uid"]
    app.source.commit(config_maps("a"))
    app.wait_ready()
    app.source.commit(config_maps("a", "data"))
    assert app.wait_reason("AwaitingTermination", "data")["status"] == "False"
    api.patch("ConfigMap", "data", {"metadata": {"finalizers": None}})
    app.wait_ready()
    assert uid(api, "data") != before
