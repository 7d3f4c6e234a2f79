"""The fields of the spec that change what is built, and the form in which objects are sent."""

import base64

import pytest
import yaml

from tests.support.manifests import config_map, deployment, manifest, secret, service
from tests.support.waiting import eventually

parity = pytest.mark.parity
OWNER = "kustomize.toolkit.fluxcd.io/name"


def container(api, name):
    return api.get("Deployment", name)["spec"]["template"]["spec"]["containers"][0]


@parity
def test_prefix_and_suffix_replace_the_files_and_references_follow(flux, api):
    app = deployment("web")
    app["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "env"}}]
    files = {
        "kustomization.yaml": {"resources": ["app.yaml"], "namePrefix": "file-", "nameSuffix": "-file"},
        "app.yaml": [app, config_map("env")],
    }
    ks = flux.deploy(files, namePrefix="pre-", nameSuffix="-suf")
    assert ks.inventory_names == {"Deployment/pre-web-suf", "ConfigMap/pre-env-suf"}
    assert container(api, "pre-web-suf")["envFrom"] == [{"configMapRef": {"name": "pre-env-suf"}}]

    ks.patch(namePrefix=None)
    ks.wait_ready()
    assert api.names("Deployment") == {"file-web-suf"}


@parity
def test_patches_come_after_those_of_the_file(flux, api):
    def merge(name, data):
        return yaml.safe_dump(config_map(name, data))

    files = {
        "kustomization.yaml": {"resources": ["all.yaml"], "patches": [{"patch": merge("a", {"by": "file", "x": "1"})}]},
        "all.yaml": [config_map("a"), config_map("b", labels={"tier": "web"}), config_map("unwanted")],
    }
    patches = [
        {"patch": merge("a", {"by": "spec", "key": None})},
        {"patch": "- {op: add, path: /data/added, value: here}", "target": {"labelSelector": "tier=web"}},
        {"patch": yaml.safe_dump(config_map("any") | {"$patch": "delete"}), "target": {"name": "unw.*"}},
        {"patch": "- {op: remove, path: /data}", "target": {"kind": "Secret"}},
    ]
    ks = flux.deploy(files, patches=patches)
    assert ks.inventory_names == {"ConfigMap/a", "ConfigMap/b"}
    assert api.get("ConfigMap", "a")["data"] == {"by": "spec", "x": "1"}
    assert api.get("ConfigMap", "b")["data"] == {"key": "value", "added": "here"}

    ks.patch(patches=[{"patch": "- {op: remove, path: /data/absent}", "target": {"name": "a"}}])
    ks.wait_reason("BuildFailed", "absent")
    assert ks.inventory_names == {"ConfigMap/a", "ConfigMap/b"}


@parity
def test_images_merge_with_those_of_the_file(flux, api):
    digest = "sha256:" + "ab" * 32
    files = {
        "kustomization.yaml": {"resources": ["all.yaml"], "images": [{"name": "a", "newName": "mirror/a"}]},
        "all.yaml": [deployment(name, image=f"{name}:1") for name in "abc"],
    }
    flux.deploy(files, images=[{"name": "a", "newTag": "2"}, {"name": "b", "digest": digest}])
    assert [container(api, name)["image"] for name in "abc"] == ["mirror/a:2", f"b@{digest}", "c:1"]


@parity
def test_components_and_missing_ones(flux, api):
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["b.yaml"]}
    files = {"app/a.yaml": config_map("a"), "tls/kustomization.yaml": component, "tls/b.yaml": config_map("b")}
    ks = flux.kustomization(flux.source(files), path="app", components=["../tls", "../absent"])
    ks.wait_reason("BuildFailed", "absent")

    ks.patch(ignoreMissingComponents=True)
    ks.wait_ready()
    assert ks.inventory_names == {"ConfigMap/a", "ConfigMap/b"}

    ks.source.update({"absent/kustomization.yaml": component, "absent/b.yaml": config_map("c")})
    ks.wait_ready()
    assert api.find("ConfigMap", "c")


@parity
def test_build_metadata(flux, api):
    files = {"kustomization.yaml": {"resources": ["maps/a.yaml"]}, "maps/a.yaml": config_map("a")}
    flux.deploy(files, buildMetadata=["originAnnotations", "transformerAnnotations"])
    annotations = api.get("ConfigMap", "a")["metadata"]["annotations"]
    assert annotations["config.kubernetes.io/origin"] == "path: maps/a.yaml\n"
    transformations = yaml.safe_load(annotations["alpha.config.kubernetes.io/transformations"])
    assert [each["configuredBy"]["kind"] for each in transformations] == ["NamespaceTransformer"]


@parity
def test_common_metadata_wins_and_leaves_selectors_alone(flux, api):
    common = {"labels": {"team": "blue"}, "annotations": {"note": "${NOT_SUBSTITUTED}"}}
    files = {"web.yaml": deployment("web", labels={"team": "red", "own": "kept"})}
    ks = flux.deploy(files, commonMetadata=common, postBuild={"substitute": {"A": "a"}})
    web = api.get("Deployment", "web")
    assert web["metadata"]["labels"].items() >= {"team": "blue", "own": "kept", OWNER: "app"}.items()
    assert web["metadata"]["annotations"] == common["annotations"]
    assert web["spec"]["template"]["metadata"]["labels"] == web["spec"]["selector"]["matchLabels"] == {"app": "web"}

    ks.patch(commonMetadata=None)
    ks.wait_ready()
    metadata = api.get("Deployment", "web")["metadata"]
    assert (metadata["labels"]["team"], metadata.get("annotations")) == ("red", None)


@parity
def test_the_origin_revision_reaches_status_and_history(flux):
    source = flux.source(kind="OCIRepository")
    origin = "main@sha1:" + "c" * 40
    revision = source.commit({"a.yaml": config_map("a")}, metadata={"org.opencontainers.image.revision": origin})
    ks = flux.kustomization(source)
    status = ks.wait_ready()["status"]
    assert status["lastAppliedOriginRevision"] == origin
    assert status["history"][0]["metadata"].items() >= {"revision": revision, "originRevision": origin}.items()

    source.commit({"a.yaml": config_map("b")})
    assert "lastAppliedOriginRevision" not in ks.wait_ready()["status"]


@parity
def test_what_the_api_server_alone_would_refuse_applies(flux, api):
    app = deployment("web") | {"status": {"replicas": 7}}
    app["spec"]["template"]["spec"]["containers"][0] |= {
        "imagePullPolcy": "Always",
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
    }
    ks = flux.deploy({"all.yaml": [app, service("web") | {"unknown": True}]})
    assert container(api, "web")["resources"] == {"limits": {"cpu": "500m", "memory": "1Gi"}}
    version = api.get("Deployment", "web")["metadata"]["resourceVersion"]
    ks.reconcile()
    assert api.get("Deployment", "web")["metadata"]["resourceVersion"] == version


def test_a_dropped_field_is_warned_of_once(flux):
    def warnings():
        return [line for line in flux.controller.log_text.splitlines() if "immutible" in line]

    ks = flux.deploy({"a.yaml": config_map("a") | {"immutible": True}})
    first = eventually(warnings)
    assert "ConfigMap" in first[0]
    ks.reconcile()
    ks.source.update({"b.yaml": config_map("b")})
    ks.wait_ready()
    assert warnings() == first


@parity
def test_a_key_that_leaves_string_data_leaves_the_secret(flux, api):
    ks = flux.deploy({"s.yaml": secret("s", {"a": "first", "b": "second"})})
    ks.source.commit({"s.yaml": secret("s", {"a": "first"})})
    ks.wait_ready()
    assert api.get("Secret", "s")["data"] == {"a": base64.b64encode(b"first").decode()}


@parity
def test_a_wrong_type_names_the_object_and_the_field(flux, api):
    ks = flux.deploy({"a.yaml": config_map("ports", {"http": "80"})})
    ks.source.commit({"a.yaml": config_map("ports", {"http": 81}), "b.yaml": config_map("b")})
    message = ks.wait_reason("ReconciliationFailed", "data.http")["message"]
    assert f"ConfigMap/{flux.namespace}/ports" in message
    assert ks.inventory_names == {"ConfigMap/ports"}
    assert api.get("ConfigMap", "ports")["data"] == {"http": "80"}


@parity
def test_a_wrong_type_is_no_obstacle_in_an_ignored_object(flux, api):
    ignored = config_map("ignored", {"port": 80}, annotations={"kustomize.toolkit.fluxcd.io/ssa": "Ignore"})
    flux.deploy({"all.yaml": [ignored, config_map("a")]})
    assert (api.find("ConfigMap", "ignored"), bool(api.find("ConfigMap", "a"))) == (None, True)


@parity
def test_an_object_with_a_label_that_is_no_string_applies(flux, api):
    flux.deploy({"a.yaml": config_map("a", labels={"version": 1})})
    labels = api.get("ConfigMap", "a")["metadata"]["labels"]
    assert (labels[OWNER], labels.get("version")) == ("app", None)


@parity
def test_a_placeholder_does_not_replace_an_injected_ca_bundle(flux, api, plane):
    group = flux.unique("example.com")
    client = {"url": "https://127.0.0.1:1/convert", "caBundle": "Cg=="}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {
        "group": group,
        "names": {"kind": "Converted", "plural": "converteds"},
        "scope": "Namespaced",
        "versions": [version],
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
    }
    name, kind = f"converteds.{group}", "CustomResourceDefinition"
    ks = flux.deploy({"crd.yaml": manifest("apiextensions.k8s.io/v1", kind, name, {"spec": spec})})
    bundle = base64.b64encode(plane.ca_file.read_bytes()).decode()
    api.patch(kind, name, {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}, manager="ca")
    ks.reconcile()
    assert ks.condition()["status"] == "True"
    assert api.get(kind, name)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] == bundle
    ks.delete()
