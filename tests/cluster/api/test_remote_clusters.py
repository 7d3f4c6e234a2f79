"""`kubeConfig.secretRef`, on a second control plane."""

import json

import pytest

from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, secret
from tests.support.waiting import eventually

parity = pytest.mark.parity
REMOTE = {"secretRef": {"name": "remote"}}


@pytest.fixture
def kubeconfig(remote_api):
    return json.loads(remote_api.plane.kubeconfig_text())


def store(api, kubeconfig, name="remote", key="value", **metadata):
    api.apply(secret(name, {key: json.dumps(kubeconfig)}, **metadata))


def wait_refused(ks):
    return ks.wait_reason("ReconciliationFailed")["message"]


@parity
def test_everything_happens_there_and_nothing_here(flux, api, remote_api, kubeconfig):
    store(api, kubeconfig)
    # Namesakes with the same owner labels, which a client for the wrong cluster would prune.
    owner = {"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": flux.namespace}
    local = [api.create(config_map(name, {"key": "local"}, labels=owner)) for name in "ab"]
    api.create(deployment("web"))
    api.roll_out("web")
    files = {"a.yaml": config_map("a"), "b.yaml": config_map("b"), "web.yaml": deployment("web")}
    ks = flux.kustomization(flux.source(files), kubeConfig=REMOTE, wait=True)
    ks.wait_reason("Progressing", condition="Healthy")
    flux.deploy({"w.yaml": config_map("witness")}, name="witness", kubeConfig=REMOTE, wait=True)
    assert ks.condition()["status"] == "Unknown"
    remote_api.roll_out("web")
    ks.wait_ready()

    remote_api.patch("ConfigMap", "a", {"data": {"key": "drifted"}})
    ks.source.update({"b.yaml": None})
    ks.wait_ready()
    assert remote_api.get("ConfigMap", "a")["data"] == {"key": "value"}
    assert remote_api.find("ConfigMap", "b") is None

    ks.delete()
    assert (remote_api.find("ConfigMap", "a"), remote_api.find("Deployment", "web")) == (None, None)
    assert [api.get("ConfigMap", name) for name in "ab"] == local


@parity
def test_a_namesake_on_another_cluster_does_not_hold_back_a_prune(flux, api, remote_api, kubeconfig):
    store(api, kubeconfig)
    flux.deploy({"a.yaml": config_map("a")}, name="local")
    ks = flux.deploy({"a.yaml": config_map("a")}, kubeConfig=REMOTE)
    ks.source.commit({"b.yaml": config_map("b")})
    ks.wait_ready()
    assert (remote_api.find("ConfigMap", "a"), bool(api.find("ConfigMap", "a"))) == (None, True)


@parity
def test_the_secret_and_its_key(flux, api, remote_api, kubeconfig):
    store(api, kubeconfig, namespace=flux.new_namespace("other"))
    ks = flux.kustomization(flux.source({"a.yaml": config_map("a")}), kubeConfig=REMOTE)
    ks.wait_reason("ReconciliationFailed", f"{flux.namespace}/remote")

    store(api, kubeconfig, key="custom")
    ks.request_reconcile()
    ks.wait_reason("ReconciliationFailed", "'value'")
    assert (api.find("ConfigMap", "a"), remote_api.find("ConfigMap", "a")) == (None, None)

    ks.patch(kubeConfig={"secretRef": {"key": "custom"}})
    ks.wait_ready()
    store(api, kubeconfig, name="capi", key="value.yaml")
    ks.patch(kubeConfig={"secretRef": {"name": "capi", "key": None}})
    ks.wait_ready()


@parity
def test_a_watched_secret_brings_new_credentials_at_once(flux, api, kubeconfig):
    watched = {"reconcile.fluxcd.io/watch": "Enabled"}
    store(api, kubeconfig, labels=watched)
    ks = flux.deploy({"a.yaml": config_map("a")}, kubeConfig=REMOTE)
    store(api, kubeconfig | {"users": [{"name": "sandbox", "user": {"token": "a-revoked-token"}}]}, labels=watched)
    assert "a-revoked-token" not in wait_refused(ks) + flux.controller.log_text
    assert ks.inventory_names == {"ConfigMap/a"}
    store(api, kubeconfig, labels=watched)
    ks.wait_ready()


@parity
def test_the_service_account_is_impersonated_there(flux, api, remote_api, kubeconfig, grant):
    store(api, kubeconfig)
    grant("tenant", "configmaps")
    ks = flux.kustomization(flux.source({"a.yaml": config_map("a")}), kubeConfig=REMOTE, serviceAccountName="tenant")
    ks.wait_reason("ReconciliationFailed", f"system:serviceaccount:{flux.namespace}:tenant")
    grant("tenant", "configmaps", cluster=remote_api)
    ks.request_reconcile()
    ks.wait_ready()
    assert remote_api.find("ConfigMap", "a")


@parity
def test_finalization_does_not_fall_back_on_the_local_cluster(flux, api, remote_api, kubeconfig):
    store(api, kubeconfig)
    ks = flux.deploy({"a.yaml": config_map("a")}, kubeConfig=REMOTE)
    api.create(config_map("a", labels=remote_api.get("ConfigMap", "a")["metadata"]["labels"]))
    api.delete("Secret", "remote")
    ks.delete(wait=False)
    eventually(lambda: flux.controller.logs(name=ks.name, level="error"), what="the finalization to fail")
    assert api.find(KIND, ks.name)
    assert api.find("ConfigMap", "a")
    store(api, kubeconfig)
    ks.request_reconcile()
    api.wait_gone(KIND, ks.name)
    assert (remote_api.find("ConfigMap", "a"), bool(api.find("ConfigMap", "a"))) == (None, True)


@pytest.fixture
def unsafe(flux, api, kubeconfig, remote_plane, tmp_path):
    """Creates a Kustomization whose kubeconfig is valid, but leans on something that a tenant may not use."""
    token_file, plugin = tmp_path / "token", tmp_path / "plugin"
    token_file.write_text(remote_plane.token)
    version = "client.authentication.k8s.io/v1beta1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": remote_plane.token}})
    plugin.write_text(f"#!/bin/sh\n: > '{tmp_path}/plugin-ran'\necho '{credential}'\n")
    plugin.chmod(0o755)
    changes = {
        "token-file": ("user", {"tokenFile": str(token_file)}),
        "exec": ("user", {"exec": {"apiVersion": version, "command": str(plugin)}}),
        "ca-file": ("cluster", {"server": remote_plane.server, "certificate-authority": str(remote_plane.ca_file)}),
        "insecure": ("cluster", {"server": remote_plane.server, "insecure-skip-tls-verify": True}),
    }

    def create(name):
        section, fields = changes[name]
        store(api, kubeconfig | {f"{section}s": [{"name": "sandbox", section: fields}]}, name=name)
        source = flux.source({"a.yaml": config_map(name)}, name=name)
        return flux.kustomization(source, name=name, kubeConfig={"secretRef": {"name": name}})

    return create


@pytest.mark.parametrize(
    "name", ["token-file", *(pytest.param(n, marks=parity) for n in ("exec", "ca-file", "insecure"))]
)
def test_a_kubeconfig_is_sanitised(api, remote_api, unsafe, tmp_path, name):
    wait_refused(unsafe(name))
    assert (api.find("ConfigMap", name), remote_api.find("ConfigMap", name)) == (None, None)
    assert not (tmp_path / "plugin-ran").exists()


@parity
def test_flags_allow_exec_and_insecure_tls_but_no_files(flux, unsafe):
    flux.start_controller("--insecure-kubeconfig-exec", "--insecure-kubeconfig-tls")
    unsafe("exec").wait_ready()
    unsafe("insecure").wait_ready()
    wait_refused(unsafe("ca-file"))
