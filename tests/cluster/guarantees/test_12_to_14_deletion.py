"""Containers of others' objects, `force`, and the order of finalization."""

import pytest

from kustos.sandbox.crds import schemaless_crd
from tests.cluster.guarantees.helpers import FORCE, child, config_maps, custom, flags, uid
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, manifest, namespace, service
from tests.support.waiting import eventually


def is_going(api, kind, name):
    obj = api.find(kind, name)
    return obj is None or "deletionTimestamp" in obj["metadata"]


class Test12Containers:
    @pytest.mark.parametrize("kind", ["Namespace", "CustomResourceDefinition"])
    def test_it_is_kept_while_another_has_objects_in_it(self, flux, api, kind):
        group, inner = f"{flux.namespace}.example.com", flux.unique("inner")
        container, content = {
            "Namespace": (namespace(inner), config_map("x", namespace=inner)),
            "CustomResourceDefinition": (
                schemaless_crd("Widget", group),
                custom(group, "Widget", "x", namespace=flux.namespace),
            ),
        }[kind]
        name = container["metadata"]["name"]
        infra_files, holder_files = ({"a.yaml": config_map(each, namespace=flux.namespace)} for each in "ab")
        infra = flux.deploy(infra_files | {"c.yaml": container}, name="infra", targetNamespace=None)
        holder = flux.deploy(holder_files | {"x.yaml": content}, name="holder", targetNamespace=None)
        infra.source.commit(infra_files)
        infra.wait_ready()
        assert not is_going(api, kind, name)
        assert infra.wait_event(f"{flux.namespace}/holder")["type"] == "Warning"
        assert f"{kind}/{name}" in infra.inventory_names

        holder.source.commit(holder_files)
        eventually(lambda: is_going(api, kind, name))

    def test_a_deleted_kustomization_waits_for_the_holder(self, flux, api):
        inner = flux.unique("inner")
        infra = flux.deploy(
            {"n.yaml": namespace(inner)} | {"a.yaml": config_map("a", namespace=flux.namespace)},
            name="infra",
            targetNamespace=None,
        )
        holder = flux.deploy(config_maps("x"), name="holder", targetNamespace=inner)
        infra.delete(wait=False)
        api.wait_gone("ConfigMap", "a")
        infra.wait(lambda obj: len(obj["status"]["inventory"]["entries"]) == 1)
        assert not is_going(api, "Namespace", inner)
        holder.delete()
        api.wait_gone(KIND, "infra")
        assert is_going(api, "Namespace", inner)

    def test_the_controllers_own_namespace_is_never_pruned(self, flux, api):
        home = flux.new_namespace("home")
        flux.start_controller(*flags(), env={"RUNTIME_NAMESPACE": home})
        rest = {"a.yaml": config_map("a", namespace=flux.namespace)}
        app = flux.deploy(rest | {"n.yaml": namespace(home)}, targetNamespace=None)
        app.source.commit(rest)
        app.wait_ready()
        assert not is_going(api, "Namespace", home)
        app.source.update({"n.yaml": namespace(home)})
        app.wait_ready()
        app.delete()
        assert not is_going(api, "Namespace", home)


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


class Test13Force:
    def test_a_typo_does_not_delete_a_service(self, flux, api):
        app = flux.deploy({"s.yaml": service("s")}, force=True)
        before, typo = uid(api, "s", "Service"), service("s")
        typo["spec"]["type"] = "ClusterIp"
        app.source.commit({"s.yaml": typo})
        app.wait_reason("ReconciliationFailed", "ClusterIp")
        assert uid(api, "s", "Service") == before

    def test_an_immutable_change_is_recreated_only_once_it_is_valid(self, flux, api):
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
    def test_what_holds_data_needs_its_own_annotation(self, flux, api, kind):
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

    def test_a_namespace_needs_its_own_annotation(self, flux, api, proxy):
        """No field of a Namespace is immutable but by an admission policy, whose refusal the proxy stands in for."""
        name = flux.unique("inner")
        app = flux.deploy({"n.yaml": namespace(name)}, force=True, targetNamespace=None)
        before = uid(api, name, "Namespace")
        proxy.refuse(422, verb="patch", name=name, dry_run=True, times=1)
        app.source.commit({"n.yaml": namespace(name, labels={"team": "b"})})
        app.reconcile()
        assert uid(api, name, "Namespace") == before


class Test14OrderOfFinalization:
    CHAIN = ("a", "b", "c")

    def chain(self, flux, source):
        """Each depends on the one before."""
        return [
            flux.manifest(source, name=name, path=name, dependsOn=[{"name": each} for each in self.CHAIN[:index][-1:]])
            for index, name in enumerate(self.CHAIN)
        ]

    @pytest.mark.parametrize("by", ["hand", "a parent"])
    def test_dependants_go_first(self, flux, api, proxy, by):
        source = flux.source()
        files = {path: obj for name in self.CHAIN for path, obj in config_maps(name, folder=name).items()}
        source.commit(files | {"fleet/all.yaml": self.chain(flux, source)})
        parent = flux.kustomization(source, name="parent", path="fleet")
        last = child(api, "c", source)
        last.wait_ready()
        if by == "hand":
            for name in self.CHAIN:
                api.delete(KIND, name)
        else:
            parent.delete()
        eventually(lambda: api.names(KIND) <= {"parent"})
        assert [each.name for each in proxy.seen(verb="delete", plural="configmaps")] == ["c", "b", "a"]

    def test_a_living_dependant_and_a_cycle_hold_nothing_back(self, flux, api):
        a = flux.deploy(config_maps("a"), name="a")
        flux.deploy(config_maps("b"), name="b", dependsOn=[{"name": "a"}])
        one, two = flux.deploy(config_maps("one"), name="one"), flux.deploy(config_maps("two"), name="two")
        one.patch(dependsOn=[{"name": "two"}])
        two.patch(dependsOn=[{"name": "one"}])
        for each in (a, one, two):
            each.delete(wait=False)
        eventually(lambda: api.names(KIND) == api.names("ConfigMap") == {"b"})
