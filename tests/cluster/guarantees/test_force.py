"""`force` recreates only what is valid as new."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.guarantees.helpers import FORCE, uid
from tests.support.manifests import config_map, manifest, namespace, service


def volume(kind, name, storage_class, **metadata):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class}
    if kind == "PersistentVolumeClaim":
        return manifest("v1", kind, name, {"spec": spec | {"resources": {"requests": {"storage": "1Gi"}}}}, **metadata)
    spec |= {"capacity": {"storage": "1Gi"}, "hostPath": {"path": f"/{storage_class}"}}
    return manifest("v1", kind, name, {"spec": spec}, **metadata)


def precious(flux, kind, variant, **metadata):
    """The two variants differ in an immutable field."""
    if kind != "CustomResourceDefinition":
        return volume(kind, flux.unique("data"), variant, **metadata)
    crd = schemaless_crd("Widget", f"{flux.namespace}.example.com", scope={"a": "Namespaced", "b": "Cluster"}[variant])
    crd["metadata"] |= metadata
    return crd


def test_a_typo_does_not_delete_a_service(flux, api):
    app = flux.deploy({"s.yaml": service("s")}, force=True)
    before, typo = uid(api, "s", "Service"), service("s")
    typo["spec"]["type"] = "ClusterIp"
    app.source.commit({"s.yaml": typo})
    app.wait_reason("ReconciliationFailed", "ClusterIp")
    assert uid(api, "s", "Service") == before


def test_an_immutable_change_is_recreated_only_once_it_is_valid(flux, api):
    def files(data):
        return {"a.yaml": config_map("a", data) | {"immutable": True}}

    app = flux.deploy(files({"key": "old"}), force=True)
    before = uid(api, "a")
    app.source.commit(files({"bad key": "new"}))
    app.wait_reason("ReconciliationFailed", "bad key")
    assert uid(api, "a") == before
    app.source.commit(files({"key": "new"}))
    app.wait_ready()
    assert uid(api, "a") != before


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"])
def test_what_holds_data_needs_its_own_annotation(flux, api, kind):
    name = precious(flux, kind, "a")["metadata"]["name"]
    app = flux.deploy({"a.yaml": precious(flux, kind, "a")}, force=True)
    before = uid(api, name, kind)
    app.source.commit({"a.yaml": precious(flux, kind, "b")})
    app.reconcile()
    assert uid(api, name, kind) == before
    app.wait_reason("ReconciliationFailed", "force: enabled")
    app.source.commit({"a.yaml": precious(flux, kind, "b", annotations=FORCE)})
    app.wait_ready()
    assert uid(api, name, kind) != before


def test_a_namespace_needs_its_own_annotation(flux, api, proxy):
    """No field of a Namespace is immutable but by an admission policy, whose refusal the proxy stands in for."""
    name = flux.unique("inner")
    app = flux.deploy({"n.yaml": namespace(name)}, force=True, targetNamespace=None)
    before = uid(api, name, "Namespace")
    proxy.refuse(422, verb="patch", name=name, dry_run=True, times=1)
    app.source.commit({"n.yaml": namespace(name, labels={"team": "b"})})
    app.reconcile()
    assert uid(api, name, "Namespace") == before
