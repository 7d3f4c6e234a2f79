"""What nobody wants goes, and what can never go is given up with a warning."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.deletion.helpers import RBAC, account, is_alive, siblings, wait_deferred
from tests.cluster.guarantees.helpers import config_maps, custom, one_of
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, manifest, namespace
from tests.support.waiting import eventually


def role(name):
    return manifest(f"{RBAC}/v1", "Role", name)


def test_a_system_namespace_is_given_up(flux, api):
    rest = {"a.yaml": config_map("a", namespace=flux.namespace)}
    app = flux.deploy(rest | {"n.yaml": namespace("kube-public")}, targetNamespace=None)
    app.source.commit(rest)
    app.wait_ready()
    assert app.inventory_names == {"ConfigMap/a"}
    assert app.wait_event("kube-public", reason="PruneRefused")["type"] == "Warning"


def test_a_tenant_goes_after_the_namespace_that_held_its_rights(flux, api):
    target = flux.new_namespace("target")
    for obj in account(flux.namespace, "configmaps", within=target):
        api.create(obj)
    app = flux.deploy(config_maps("a"), serviceAccountName="tenant", targetNamespace=target, retryInterval="1s")
    api.delete("Namespace", target)
    api.delete("RoleBinding", f"tenant-of-{flux.namespace}", target)
    app.delete()
    api.wait_gone("ConfigMap", "a", target)


def test_a_shared_namespace_goes_with_its_last_owner(flux, api):
    shared = flux.unique("shared")
    source = flux.source(
        {
            "infra/all.yaml": [namespace(shared), config_map("infra", namespace=flux.namespace)],
            "apps/all.yaml": [namespace(shared), config_map("apps", namespace=shared)],
        }
    )
    # Only a deadlock would last until the timeout.
    both = siblings(flux, source, "infra", targetNamespace=None, timeout="1h")
    both += siblings(flux, source, "apps", targetNamespace=None, timeout="1h", dependsOn=[{"name": "infra"}])
    for each in both:
        each.delete(wait=False)
    eventually(lambda: not api.names(KIND), what="both to go")
    assert not is_alive(api, "Namespace", shared)


def test_rbac_names_that_share_one_inventory_id(flux, api):
    app = flux.deploy({"roles.yaml": [role("stays"), role("sso__admins"), role("sso:users")]})
    api.create(role("sso:admins"))
    app.source.commit({"roles.yaml": role("stays")})
    app.wait_ready()
    assert api.names("Role") == {"stays", "sso:admins"}


@pytest.mark.parametrize("sign", ["its CRD exists", "the server is not ready"])
def test_a_kind_that_discovery_lacks_does_not_count_as_gone(flux, api, proxy, sign):
    """A starting API server serves no custom kinds, just as a running one does not serve this one."""
    group = f"{flux.namespace}.example.com"
    api.install_crd(schemaless_crd("Widget", group))
    app = flux.deploy({"w.yaml": custom(group, "Widget", "w")}, retryInterval="1s")

    def serve(value):
        patch = [{"op": "replace", "path": "/spec/versions/0/served", "value": value}]
        api.patch("CustomResourceDefinition", f"widgets.{group}", patch)
        eventually(lambda: (group in repr(api.request("GET", "/apis"))) == value, what="discovery to follow")

    serve(False)
    if sign == "the server is not ready":
        proxy.refuse(500, path="/readyz")
        proxy.refuse(403, plural="customresourcedefinitions")
    app.delete(wait=False)
    wait_deferred(app, "Unreadable", "Widget")
    serve(True)
    api.wait_gone(KIND, "app")
    assert api.names(f"Widget.{group}") == set()


def test_what_a_restore_of_etcd_brings_back_is_pruned(flux, api, proxy):
    """The cluster goes back to an earlier state, and no watch says so."""
    app = flux.deploy(config_maps("stays", "old"))
    status, labels = app.status, api.get("ConfigMap", "old")["metadata"]["labels"]
    app.source.commit(config_maps("stays", "new"))
    app.wait_ready()
    with proxy.lose_events(plural=one_of("kustomizations", "configmaps")):
        api.patch(KIND, "app", [{"op": "replace", "path": "/status", "value": status}], subresource="status")
        api.create(config_map("old", labels=labels))
        api.delete("ConfigMap", "new")
        app.source.commit(config_maps("stays", "newer"))
        app.wait_ready()
    assert api.names("ConfigMap") == {"stays", "newer"}


def test_an_inventory_that_fits_into_etcd_only_once_is_renamed_and_a_larger_one_is_refused(flux, api):
    def roles(prefix, count=12):
        return {"roles.yaml": [role(f"{prefix}{number}-{'x' * 70_000}") for number in range(count)]}

    def prefixes():
        return [name[0] for name in api.names("Role")]

    flux.start_controller()  # The proxy takes no paths of this length.
    app = flux.deploy(roles("a"))
    app.source.commit(roles("b"))
    app.wait_ready()
    assert (prefixes(), len(app.inventory)) == (["b"] * 12, 12)
    app.source.commit(roles("c", 24))
    app.wait_reason("ReconciliationFailed", "split its objects")
    assert prefixes() == ["b"] * 12
