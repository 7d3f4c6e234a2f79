"""A tenant can do and see only what RBAC lets its ServiceAccount."""

import pytest

from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, secret, service
from tests.support.waiting import eventually

parity = pytest.mark.parity
READ = ("get", "list", "watch")
NO_DELETE = (*READ, "create", "patch")


def user(flux, name="tenant"):
    return f"system:serviceaccount:{flux.namespace}:{name}"


@parity
def test_a_tenant_applies_prunes_and_finalizes_within_its_rights(flux, api, grant):
    grant("tenant", "configmaps")
    api.create(secret("vars", {"A": "read by the controller"}))
    post_build = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    files = {"a.yaml": config_map("a", {"key": "${A}"}), "b.yaml": config_map("b")}
    ks = flux.deploy(files, serviceAccountName="tenant", postBuild=post_build, wait=True)
    assert api.get("ConfigMap", "a")["data"] == {"key": "read by the controller"}

    ks.source.update({"b.yaml": None, "c.yaml": service("c")})
    assert user(flux) in ks.wait_reason("ReconciliationFailed", "forbidden")["message"]
    assert (api.find("Service", "c"), bool(api.find("ConfigMap", "b"))) == (None, True)

    ks.source.update({"c.yaml": None})
    ks.wait_ready()
    assert api.find("ConfigMap", "b") is None
    ks.delete()
    assert api.find("ConfigMap", "a") is None


@parity
def test_the_account_is_that_of_the_kustomizations_own_namespace(flux, api, grant):
    grant("tenant", "configmaps")
    other = flux.new_namespace("other")
    source = flux.source({"a.yaml": config_map("a")})
    ks = flux.kustomization(source, namespace=other, targetNamespace=flux.namespace, serviceAccountName="tenant")
    ks.wait_reason("ReconciliationFailed", f"system:serviceaccount:{other}:tenant")
    assert api.find("ConfigMap", "a") is None


@parity
def test_prune_and_finalization_wait_for_the_right_to_delete(flux, api, grant):
    grant("tenant", "configmaps", verbs=NO_DELETE)
    ks = flux.deploy({"a.yaml": config_map("a"), "b.yaml": config_map("b")}, serviceAccountName="tenant")
    ks.source.update({"b.yaml": None})
    ks.wait_reason("PruneFailed", user(flux))
    assert ks.inventory_names == {"ConfigMap/a", "ConfigMap/b"}

    ks.delete(wait=False)
    eventually(
        lambda: any(f"ConfigMap/{flux.namespace}/a" in str(each) for each in flux.controller.logs(level="error")),
        what="the finalization to fail",
    )
    assert api.find(KIND, ks.name)
    assert api.names("ConfigMap") >= {"a", "b"}
    grant("tenant", "configmaps")
    ks.request_reconcile()
    api.wait_gone(KIND, ks.name)
    assert not api.names("ConfigMap") & {"a", "b"}


@parity
def test_objects_stay_when_the_account_is_gone_at_finalization(flux, api, grant):
    grant("tenant", "configmaps")
    ks = flux.deploy({"a.yaml": config_map("a")}, serviceAccountName="tenant")
    api.delete("ServiceAccount", "tenant")
    ks.delete()
    assert api.find("ConfigMap", "a")
    assert ks.wait_event("unable to prune")["type"] == "Warning"


@parity
def test_what_was_verified_for_one_identity_does_not_pass_for_another(flux, grant):
    grant("tenant", "configmaps")
    grant("reader", "configmaps", verbs=READ)
    ks = flux.deploy({"a.yaml": config_map("a")}, serviceAccountName="tenant")
    ks.patch(serviceAccountName="reader")
    ks.wait_reason("ReconciliationFailed", user(flux, "reader"))

    ks.patch(serviceAccountName="tenant")
    ks.wait_ready()
    grant("tenant", "configmaps", verbs=READ)
    ks.request_reconcile()
    ks.wait_reason("ReconciliationFailed", user(flux))


@parity
def test_drift_is_not_undone_once_the_right_is_gone(flux, api, grant):
    grant("tenant", "configmaps")
    ks = flux.deploy({"a.yaml": config_map("a")}, serviceAccountName="tenant")
    grant("tenant", "configmaps", verbs=READ)
    api.patch("ConfigMap", "a", {"data": {"key": "edited"}}, manager="kubectl-edit")
    ks.source.update({})
    ks.wait_reason("ReconciliationFailed", "forbidden")
    assert api.get("ConfigMap", "a")["data"] == {"key": "edited"}


@parity
def test_health_is_read_as_the_tenant(flux, api, grant):
    """The controller has just seen both objects healthy, for a Kustomization that may."""
    platform = flux.kustomization(flux.source({"all.yaml": [deployment("web"), secret("key", {"a": "b"})]}), wait=True)
    api.roll_out("web")
    platform.wait_ready()
    grant("tenant", "configmaps")
    tenants = []
    for api_version, kind, name in (("apps/v1", "Deployment", "web"), ("v1", "Secret", "key")):
        checks = [{"apiVersion": api_version, "kind": kind, "name": name, "namespace": flux.namespace}]
        source = flux.source({"a.yaml": config_map(name)}, name=name)
        tenants.append(flux.kustomization(source, name=name, serviceAccountName="tenant", healthChecks=checks))
        api.wait_for("ConfigMap", name)
    eventually(lambda: all(ks.condition("Healthy") for ks in tenants), what="their health checks")
    platform.reconcile()
    assert all(ks.condition()["status"] != "True" for ks in tenants)

    grant("tenant", "configmaps", "secrets", "deployments", "replicasets")
    for ks in tenants:
        ks.request_reconcile()
    for ks in tenants:
        ks.wait_ready()


@parity
def test_a_tenant_that_cannot_watch_still_sees_a_rollout(flux, api, grant):
    grant("tenant", "*", verbs=("get", "list", "create", "patch"))
    ks = flux.kustomization(flux.source({"web.yaml": deployment("web")}), serviceAccountName="tenant", wait=True)
    ks.wait_reason("Progressing", condition="Healthy")
    api.roll_out("web")
    ks.wait_ready()


@parity
def test_the_lockdown_flags(flux, api, grant):
    flux.start_controller("--default-service-account=fallback", "--no-cross-namespace-refs=true")
    grant("tenant", "configmaps")
    flux.deploy({"a.yaml": config_map("named")}, name="named", serviceAccountName="tenant")
    ks = flux.kustomization(flux.source({"a.yaml": config_map("a"), "b.yaml": config_map("b")}))
    ks.wait_reason("ReconciliationFailed", user(flux, "fallback"))

    grant("fallback", "configmaps", verbs=NO_DELETE)
    ks.request_reconcile()
    ks.wait_ready()
    ks.source.update({"b.yaml": None})
    ks.wait_reason("PruneFailed", user(flux, "fallback"))
    api.delete("ServiceAccount", "fallback")
    ks.delete()
    assert api.names("ConfigMap") >= {"a", "b"}

    foreign = flux.source({"a.yaml": config_map("foreign")}, namespace=flux.new_namespace("other"))
    ks = flux.kustomization(foreign, name="foreign", serviceAccountName="tenant")
    ks.wait_reason("AccessDenied", "cross-namespace references have been blocked")
    eventually(lambda: ks.condition("Stalled")["reason"] == "AccessDenied")
    assert foreign.downloads == 0
