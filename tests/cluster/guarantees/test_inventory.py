"""The inventory has every object that was applied, and pruning goes by it alone."""

import time

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.guarantees.helpers import OWNER, config_maps, custom, one_of, uid
from tests.support.manifests import config_map, manifest, namespace, service
from tests.support.waiting import eventually


class TestNoUntrackedObject:
    def test_an_apply_that_fails_half_way(self, flux, api, proxy):
        app = flux.deploy(config_maps("a"))
        with proxy.refuse(403, plural="services", mutates=True):
            app.source.update(config_maps("b") | {"s.yaml": service("s")})
            app.wait_reason("ReconciliationFailed", "injected")
        assert api.names("ConfigMap") == {"a", "b"}
        app.source.commit(config_maps("a"))
        app.wait_ready()
        assert (api.names("ConfigMap"), app.inventory_names) == ({"a"}, {"ConfigMap/a"})

    def test_a_first_apply_whose_later_stage_is_invalid(self, flux, api):
        name = flux.unique("new")
        objects = [namespace(name), config_map("a", {"?": ""}, namespace=name)]
        app = flux.kustomization(flux.source({"a.yaml": objects}), targetNamespace=None)
        app.wait_reason("ReconciliationFailed")
        created = uid(api, name, "Namespace")
        app.delete()
        left = api.find("Namespace", name)
        assert left is None or (left["metadata"]["uid"] == created and "deletionTimestamp" in left["metadata"])

    def test_an_apply_that_is_killed_half_way(self, flux, api, proxy):
        app, controller = flux.deploy(config_maps("a")), flux.controller
        with proxy.kill_after(1, controller, plural="configmaps"):
            app.source.commit(config_maps("a", "b", "c"))
            controller.wait_exit()
        assert len(api.names("ConfigMap")) == 2
        app.source.commit(config_maps("a"))
        controller.start()
        app.wait_ready()
        assert api.names("ConfigMap") == {"a"}


class TestFailedDeletes:
    def test_they_stop_no_other_are_reported_together_and_are_retried(self, flux, api, proxy):
        app = flux.deploy(config_maps("a", "b", "c", "d", "kept") | {"s.yaml": service("s")}, retryInterval="1s")
        with proxy.refuse(403, verb="delete", name=one_of("s", "b", "d")):
            app.source.commit(config_maps("kept"))
            message = app.wait_reason("PruneFailed")["message"]
            assert all(f"/{flux.namespace}/{name} " in message for name in "sbd")
            assert api.names("ConfigMap") == {"b", "d", "kept"}
            assert app.inventory_names == {"Service/s", "ConfigMap/b", "ConfigMap/d", "ConfigMap/kept"}
        app.wait_ready()
        assert (api.names("ConfigMap"), api.names("Service")) == ({"kept"}, set())

    def test_they_hold_a_finalization_until_they_succeed(self, flux, api, proxy):
        app = flux.deploy(config_maps("a", "b", "c"))
        with proxy.refuse(403, verb="delete", name="b") as fault:
            app.delete(wait=False)
            fault.wait_hit(2)
            assert api.names("ConfigMap") == {"b"}
            assert "ConfigMap/b" in app.inventory_names
        api.wait_gone("Kustomization", "app")
        assert api.names("ConfigMap") == set()

    def test_a_custom_resource_whose_crd_is_gone_counts_as_deleted(self, flux, api, proxy):
        group = f"{flux.namespace}.example.com"
        api.install_crd(schemaless_crd("Widget", group))
        widgets = {"w.yaml": [custom(group, "Widget", f"w{number}") for number in range(24)]}
        pruning = flux.deploy(widgets | config_maps("a"), retryInterval="1s")
        deleted = flux.deploy({"w.yaml": custom(group, "Widget", "other")}, name="deleted")
        api.delete("CustomResourceDefinition", f"widgets.{group}")
        api.wait_gone("CustomResourceDefinition", f"widgets.{group}")
        start = time.monotonic()
        pruning.source.commit(config_maps("a"))
        pruning.wait_ready()
        assert pruning.inventory_names == {"ConfigMap/a"}
        assert len(proxy.seen(start, path="/apis")) <= 5
        deleted.delete()

    def test_a_failed_discovery_does_not_count_as_deleted(self, flux, api, proxy):
        group = f"{flux.namespace}.example.com"
        api.install_crd(schemaless_crd("Widget", group))
        app = flux.deploy({"w.yaml": custom(group, "Widget", "w")} | config_maps("a"), retryInterval="1s")
        with proxy.refuse(404, plural="widgets"), proxy.refuse(500, plural=""):
            app.source.commit(config_maps("a"))
            app.wait(lambda obj: obj["status"]["lastAttemptedRevision"] == app.source.revision)
            app.wait_reason("PruneFailed")
            assert "Widget/w" in app.inventory_names
        app.wait_ready()
        assert api.names(f"Widget.{group}") == set()


class TestCopiedLabels:
    def test_a_copy_outlives_pruning_and_finalization(self, flux, api):
        app = flux.deploy(config_maps("a", "b"))
        labels = api.get("ConfigMap", "a")["metadata"]["labels"]
        api.create(config_map("copy", labels=labels))
        api.create(manifest("v1", "Secret", "a", labels=labels))
        before = uid(api, "copy"), uid(api, "a", "Secret")
        app.source.commit(config_maps("b"))
        app.wait_ready()
        app.reconcile()
        app.delete()
        assert api.names("ConfigMap") == {"copy"}
        assert (uid(api, "copy"), uid(api, "a", "Secret")) == before

    def test_an_object_taken_over_between_the_read_and_the_delete_is_kept(self, flux, api, proxy):
        app = flux.deploy(config_maps("a", "b"))
        with proxy.delay(verb="delete", name="a") as fault:
            app.source.commit(config_maps("b"))
            fault.wait_hit()
            api.patch("ConfigMap", "a", {"metadata": {"labels": {OWNER: "another"}}})
        app.wait_ready()
        eventually(lambda: app.inventory_names == {"ConfigMap/b"})
        assert api.names("ConfigMap") == {"a", "b"}


def test_characters_that_yaml_treats_specially_arrive_unchanged(flux, api):
    data = {"breaks": "a \u2028 b \u2029 c \x85 d", "controls": "\x7f\x9f\ufffe", "escape": "\\\u2028"}
    flux.deploy({"a.yaml": config_map("a", data)})
    assert api.get("ConfigMap", "a")["data"] == data
