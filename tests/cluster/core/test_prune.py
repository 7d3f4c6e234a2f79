"""Pruning by inventory, and the finalizer."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import config_map, manifest

pytestmark = pytest.mark.parity

PRUNE = "kustomize.toolkit.fluxcd.io/prune"
OWNER_NAME = "kustomize.toolkit.fluxcd.io/name"
FILES = {"a.yaml": config_map("a"), "b.yaml": config_map("b")}


def test_what_leaves_the_source_is_deleted(flux, api):
    app = flux.deploy(FILES)
    app.source.update({"b.yaml": None})
    app.wait_ready()
    assert api.names("ConfigMap") == {"a"}
    assert app.inventory_names == {"ConfigMap/a"}


def test_a_folder_that_has_become_empty_prunes_all(flux, api):
    app = flux.deploy({"app/all.yaml": list(FILES.values()), "app/README.md": "Hello"}, path="app")
    app.source.update({"app/all.yaml": None})
    app.wait_ready()
    assert api.names("ConfigMap") == set()
    assert app.inventory == set()


def test_nothing_is_deleted_where_prune_is_off(flux, api):
    app = flux.deploy(FILES, prune=False)
    app.source.update({"b.yaml": None})
    app.wait_ready()
    assert app.inventory_names == {"ConfigMap/a"}

    app.delete()
    assert api.names("ConfigMap") == {"a", "b"}


@pytest.mark.parametrize("ending", ["commit", "deletion"])
def test_objects_that_opt_out_or_are_not_ours_are_kept(flux, api, ending):
    objects = [
        config_map("plain"),
        config_map("annotated", annotations={PRUNE: "disabled"}),
        config_map("labelled", labels={PRUNE: "Disabled"}),
        config_map("annotated-live"),
        config_map("taken-over"),
    ]
    app = flux.deploy({"all.yaml": objects})
    api.patch("ConfigMap", "annotated-live", {"metadata": {"annotations": {PRUNE: "disabled"}}})
    api.create(config_map("never-applied", labels=api.get("ConfigMap", "plain")["metadata"]["labels"]))
    api.patch("ConfigMap", "taken-over", {"metadata": {"labels": {OWNER_NAME: "another"}}})

    if ending == "commit":
        app.source.commit({"README.md": "Nothing is left"})
        app.wait_ready()
        assert app.inventory == set()
    else:
        app.delete()
    assert api.names("ConfigMap") == {"annotated", "labelled", "annotated-live", "taken-over", "never-applied"}


def test_an_object_that_is_already_gone_is_no_obstacle(flux, api):
    app = flux.deploy(FILES)
    api.delete("ConfigMap", "b")
    app.source.update({"b.yaml": None})
    app.wait_ready()
    assert app.inventory_names == {"ConfigMap/a"}


def test_a_new_target_namespace_moves_the_objects(flux, api):
    app = flux.deploy(FILES)
    target = flux.new_namespace("target")
    app.patch(targetNamespace=target)
    app.wait_ready()
    assert (api.names("ConfigMap"), api.names("ConfigMap", target)) == (set(), {"a", "b"})


def test_a_new_api_version_is_the_same_object(flux, api):
    def autoscaler(version):
        spec = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
        return {"hpa.yaml": manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", "web", {"spec": spec})}

    app = flux.deploy(autoscaler("v1"))
    uid = api.get("HorizontalPodAutoscaler", "web")["metadata"]["uid"]
    app.source.commit(autoscaler("v2"))
    entries = app.wait_ready()["status"]["inventory"]["entries"]
    assert entries == [{"id": f"{flux.namespace}_web_autoscaling_HorizontalPodAutoscaler", "v": "v2"}]
    assert api.get("HorizontalPodAutoscaler", "web")["metadata"]["uid"] == uid


def test_a_crd_and_its_objects_leave_in_one_commit(flux, api):
    group = f"{flux.namespace}.example.com"
    custom = [schemaless_crd("Widget", group), manifest(f"{group}/v1", "Widget", "w")]
    app = flux.deploy(FILES | {"custom.yaml": custom})
    app.source.commit(FILES)
    app.wait_ready()
    api.wait_gone("CustomResourceDefinition", f"widgets.{group}")
    assert app.inventory_names == {"ConfigMap/a", "ConfigMap/b"}


def test_deleting_a_kustomization_deletes_its_objects(flux, api):
    role = flux.unique("system:reader")
    app = flux.deploy(FILES | {"role.yaml": manifest("rbac.authorization.k8s.io/v1", "ClusterRole", role)})
    assert app.get()["metadata"]["finalizers"] == ["finalizers.fluxcd.io"]

    app.delete()
    assert api.names("ConfigMap") == set()
    assert api.find("ClusterRole", role) is None


def test_clean_up_needs_no_source(flux, api):
    app = flux.deploy(FILES)
    app.source.delete()
    app.delete()
    assert api.names("ConfigMap") == set()


def test_a_suspended_kustomization_leaves_its_objects_behind(flux, api):
    app = flux.deploy(FILES)
    app.patch(suspend=True)
    app.delete()
    assert api.names("ConfigMap") == {"a", "b"}


def test_one_that_never_applied_can_be_deleted(flux, api):
    app = flux.kustomization({"kind": "GitRepository", "name": "missing"})
    app.wait_reason("ArtifactFailed")
    app.delete()
    assert api.names("Kustomization") == set()
