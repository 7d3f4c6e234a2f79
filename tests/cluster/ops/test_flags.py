"""Flags and gates, seen from outside. Those of one test share a process, to save starting many."""

import json

import pytest

from tests.support.manifests import config_map, manifest, secret
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity

SHARD = "sharding.fluxcd.io/key"


def untouched(*kustomizations):
    return all(not each.get()["metadata"].get("finalizers") and not each.condition() for each in kustomizations)


@pytest.mark.parametrize(
    ("flag", "code", "text"),
    [
        ("--no-such-flag", 2, "unknown flag: --no-such-flag"),
        ("--feature-gates=NoSuchGate=true", 1, "feature-gate 'NoSuchGate' not supported"),
    ],
)
def test_a_bad_flag_ends_the_process(flux, flag, code, text):
    controller = flux.start_controller(flag, wait=False)
    assert controller.wait_exit() == code
    assert text in controller.log_text
    assert "Traceback" not in controller.log_text


def test_shards_divide_the_kustomizations_and_hand_one_over(flux, api):
    main = flux.start_controller(f"--watch-label-selector=!{SHARD}")
    source = flux.source({"one/a.yaml": config_map("a"), "two/b.yaml": config_map("b")})
    plain = flux.kustomization(source, name="plain", path="one")
    sharded = flux.kustomization(source, name="sharded", path="two", labels={SHARD: "shard1"})
    plain.wait_ready()
    plain.reconcile()  # By now the controller has heard of both.
    assert untouched(sharded)

    shard = flux.start_controller(f"--watch-label-selector={SHARD} in (shard1)")
    sharded.wait_ready()
    assert shard.logs(name="plain") == main.logs(name="sharded") == []

    uid = api.get("ConfigMap", "a")["metadata"]["uid"]
    api.patch("Kustomization", "plain", {"metadata": {"labels": {SHARD: "shard1"}}})
    eventually(lambda: shard.logs(name="plain"))
    plain.reconcile()
    assert api.get("ConfigMap", "a")["metadata"]["uid"] == uid


def test_a_dependency_may_be_in_another_shard(flux):
    flux.start_controller(f"--watch-label-selector=!{SHARD}", "--requeue-dependency=200ms")
    source = flux.source({"one/a.yaml": config_map("a"), "two/b.yaml": config_map("b")})
    flux.kustomization(source, name="base", path="one", labels={SHARD: "shard1"})
    app = flux.kustomization(source, path="two", dependsOn=[{"name": "base"}])
    app.wait_reason("DependencyNotReady")
    flux.start_controller(f"--watch-label-selector={SHARD}=shard1")
    app.wait_ready()


def test_one_namespace_and_a_source_behind_a_port_forward(flux):
    environment = {"RUNTIME_NAMESPACE": flux.namespace, "SOURCE_CONTROLLER_LOCALHOST": flux.artifact_server.address}
    flux.start_controller("--watch-all-namespaces=false", env=environment)
    elsewhere = flux.new_namespace("elsewhere")
    outside = flux.kustomization(flux.source({"a.yaml": config_map("a")}, namespace=elsewhere), namespace=elsewhere)
    source = flux.source()
    source.commit({"a.yaml": config_map("a")}, host="127.0.0.1:1")
    flux.kustomization(source).wait_ready()
    assert untouched(outside)


def test_the_flags_that_lock_tenants_in(flux):
    flux.start_controller(
        "--no-cross-namespace-refs=true",
        "--no-remote-bases",
        "--default-service-account",
        "tenant",
        "--feature-gates=ExternalArtifact=false",
    )
    files = {"a.yaml": config_map("a")}
    remote = {"kustomization.yaml": {"resources": [f"http://{flux.artifact_server.address}/base/a.yaml"]}}
    crossing = flux.kustomization(flux.source(files, namespace=flux.new_namespace("other")), name="crossing")
    fetching = flux.kustomization(flux.source(remote, name="remote"), name="fetching")
    external = flux.kustomization(flux.source(files, kind="ExternalArtifact"), name="external")
    nameless = flux.kustomization(flux.source(files), name="nameless")

    crossing.wait_reason("AccessDenied", "cross-namespace references have been blocked")
    fetching.wait_reason("BuildFailed")
    external.wait_reason("AccessDenied", "ExternalArtifact")
    nameless.wait_reason("ReconciliationFailed", f"system:serviceaccount:{flux.namespace}:tenant")


def test_the_flags_that_change_an_apply(flux, api):
    controller = flux.start_controller(
        "--override-manager=editor",
        "--custom-apply-stage-kinds=Secret,rbac.authorization.k8s.io/Role",
        "--feature-gates=StrictPostBuildSubstitutions=false,GroupChangeLog=true",
        "--concurrent-ssa=1",
    )
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "early")
    files = {"all.yaml": [config_map("a", {"key": "<${unset}>"}), role, secret("early", {"k": "v"})]}
    app = flux.deploy(files, postBuild={"substitute": {"other": "x"}})
    assert api.get("ConfigMap", "a")["data"] == {"key": "<>"}
    created = [api.get(kind, name) for kind, name in (("Role", "early"), ("Secret", "early"), ("ConfigMap", "a"))]
    assert max(created, key=lambda obj: int(obj["metadata"]["resourceVersion"]))["kind"] == "ConfigMap"
    outputs = eventually(lambda: [line["output"] for line in controller.logs(name="app") if "output" in line])
    assert f"ConfigMap/{flux.namespace}/a" in outputs[-1]["created"], json.dumps(outputs)

    api.patch("ConfigMap", "a", {"data": {"edited": "x"}}, manager="editor")
    api.patch("ConfigMap", "a", {"data": {"kept": "x"}}, manager="operator")
    app.reconcile()
    assert api.get("ConfigMap", "a")["data"] == {"key": "<>", "kept": "x"}


@pytest.mark.parametrize("disabled", [False, True])
def test_which_configs_are_watched(flux, api, disabled):
    flux.start_controller("--watch-configs-label-selector=mine", f"--feature-gates=DisableConfigWatchers={disabled}")
    api.create(config_map("vars", {"value": "one"}, labels={"mine": ""}))
    post_build = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    flux.deploy({"a.yaml": config_map("a", {"key": "${value}"})}, postBuild=post_build).reconcile()
    api.patch("ConfigMap", "vars", {"data": {"value": "two"}})
    if disabled:
        flux.deploy({"w.yaml": config_map("witness")}, name="witness").reconcile()
        assert api.get("ConfigMap", "a")["data"] == {"key": "one"}
    else:
        eventually(lambda: api.get("ConfigMap", "a")["data"] == {"key": "two"})
