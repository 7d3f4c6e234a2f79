"""A tenant can neither block another's deletions nor learn about another, and leaves with all its objects."""

import pytest

from tests.cluster.deletion.helpers import (
    IGNORED,
    RBAC,
    TYPO,
    account,
    applied_by_parent,
    approve,
    is_alive,
    siblings,
    tenant,
    wait_deferred,
    wait_deleted,
)
from tests.cluster.guarantees.helpers import config_maps, uid
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, manifest, namespace, secret, service_account


def test_a_tenant_that_may_not_read_the_source_holds_nothing(flux, api):
    flux.start_controller("--no-cross-namespace-refs=true")
    source = flux.source(config_maps("a", "dropped", folder="app") | config_maps("c", folder="deleted"))
    app, deleted = siblings(flux, source, "app", "deleted")
    refused = flux.kustomization(source, namespace=flux.new_namespace("refused"), targetNamespace=flux.namespace)
    refused.wait_reason("AccessDenied")
    source.update({"app/dropped.yaml": None, "elsewhere/typo.yaml": TYPO})
    app.wait_ready()
    deleted.delete()
    assert api.names("ConfigMap") == {"a"}


@pytest.mark.parametrize("how", ["with no right to it", "as ignored", "in a broken folder", "outside its confinement"])
def test_a_tenant_that_lists_anothers_object_holds_nothing(flux, api, how):
    has_right = how in ("as ignored", "outside its confinement")
    options = tenant(flux, "rival", within=flux.namespace if has_right else None)
    source = flux.source(config_maps("a", "dropped", folder="app") | {"rival/README.md": ""})
    (app,) = siblings(flux, source, "app")
    annotations = {"kustos/limit-to-namespace": "true"} if how == "outside its confinement" else None
    rival = flux.kustomization(source, path="rival", targetNamespace=None, annotations=annotations, **options)
    rival.wait_ready()
    copy = config_map("dropped", namespace=flux.namespace, annotations=IGNORED if how == "as ignored" else {})
    source.update({"app/dropped.yaml": None, "rival/copy.yaml": TYPO if how == "in a broken folder" else copy})
    api.wait_gone("ConfigMap", "dropped")
    app.wait_ready()


def test_a_tenant_of_another_source_that_tracks_an_object_as_ignored_holds_nothing(flux, api):
    app = flux.deploy(config_maps("a", "dropped"))
    options = tenant(flux, "rival", within=flux.namespace)
    copy = config_map("dropped", annotations=IGNORED)
    rival = flux.deploy({"copy.yaml": copy}, name="rival", targetNamespace=flux.namespace, **options)
    assert rival.inventory_names == {"ConfigMap/dropped"}
    app.source.commit(config_maps("a"))
    api.wait_gone("ConfigMap", "dropped")


def test_a_tenant_with_no_right_to_an_object_is_not_even_waited_for(flux, api):
    """It tracks the object, and its own source has come to hang."""
    app = flux.deploy(config_maps("a", "dropped"))
    copy = config_map("dropped", annotations=IGNORED)
    rival = flux.deploy({"copy.yaml": copy}, name="rival", targetNamespace=flux.namespace, **tenant(flux, "rival"))
    with rival.source.stalled_downloads():
        rival.source.update({"README.md": ""})
        app.source.commit(config_maps("a"))
        app.wait_ready()
        assert api.names("ConfigMap") == {"a"}


def test_no_secret_is_read_for_a_child_that_its_parent_may_not_create(flux, api, proxy):
    options = tenant(flux, "curious")
    home = options["namespace"]
    api.create(secret("vars", {"COLOUR": "green"}))
    source = flux.source(config_maps("a", "red", "green", folder="app") | {"sync/README.md": ""}, namespace=home)
    (app,) = siblings(flux, source, "app", **options)
    siblings(flux, source, "sync", targetNamespace=None, **options)
    variables = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    child = flux.manifest(source, name="child", path="child", targetNamespace=home, postBuild=variables)
    source.commit(config_maps("a", folder="app") | {"sync/child.yaml": child, "child/c.yaml": config_map("${COLOUR}")})
    for name in ("red", "green"):
        api.wait_gone("ConfigMap", name, home)
    app.wait_ready()
    assert proxy.seen(plural="secrets", name="vars") == []


def test_a_deferral_does_not_name_a_kustomization_that_the_tenant_may_not_see(flux, api, kustos):
    options = tenant(flux, "giver")
    home = options["namespace"]
    source = flux.source(config_maps("a", "moved", folder="giver") | config_maps("b", folder="hidden"))
    (giver,) = siblings(flux, source, "giver", **options)
    siblings(flux, source, "hidden", targetNamespace=home)
    before = uid(api, "moved", namespace=home)
    source.update({"giver/moved.yaml": None, "hidden/typo.yaml": TYPO})
    wait_deferred(giver, "SiblingBroken", "another tenant")
    giver.wait_event("another tenant")
    assert "hidden" not in repr([giver.status, giver.events()])
    assert uid(api, "moved", namespace=home) == before


@pytest.mark.parametrize("restart", [False, True], ids=["", "across a restart"])
def test_a_tenant_is_removed_in_one_commit(flux, api, proxy, alerts, restart):
    """Its workload lies outside its Namespace, and is applied by a Kustomization that the tenant has made itself."""
    home, source = flux.unique("leaver"), flux.source()
    own = {"namespace": home, "serviceAccountName": "tenant", "retryInterval": "1s"}
    rights = [*account(home, "*"), *account(home, "configmaps", within=flux.namespace)[1:]]
    nested = flux.manifest(source, name="nested", path="nested", targetNamespace=flux.namespace, **own)
    source.commit(
        {
            "platform/a.yaml": config_map("a", namespace=flux.namespace),
            "platform/tenant.yaml": [namespace(home), *rights, flux.manifest(source, name="sync", path="sync", **own)],
            "sync/nested.yaml": nested,
        }
        | config_maps("workload", folder="nested")
    )
    (platform,) = siblings(flux, source, "platform", targetNamespace=None)
    applied_by_parent(api, "nested", source, home).wait_ready()
    with proxy.hang(verb="delete", name="workload") as fault:
        source.update({"platform/tenant.yaml": None})
        fault.wait_hit()
        wait_deferred(platform, "NeededByChild", "ServiceAccount")
        if restart:
            flux.controller.restart()
            platform.reconcile()
        assert is_alive(api, "Namespace", home)
    wait_deleted(api, "Namespace", home)
    assert (api.names("ConfigMap"), api.names("RoleBinding"), api.names(KIND, home)) == ({"a"}, set(), set())
    assert alerts() == []


@pytest.mark.parametrize("kinds", [("ServiceAccount", "RoleBinding"), ("Role",)], ids="+".join)
@pytest.mark.parametrize("restart", [False, True], ids=["", "across a restart"])
def test_a_tenant_that_applies_its_own_rights_keeps_them_while_a_deletion_is_held(flux, api, kinds, restart):
    home = flux.new_namespace("own")
    for each in account(home, "*"):
        api.create(each)
    rights = [each for each in account(home, "*") if each["kind"] in kinds]
    files = {"rights.yaml": rights, "data.yaml": config_map("data")}
    protected = {"kustos/protect": "ConfigMap"}
    app = flux.deploy(files, namespace=home, targetNamespace=home, serviceAccountName="tenant", annotations=protected)

    def alive():
        return [is_alive(api, each["kind"], each["metadata"]["name"], home) for each in rights]

    app.delete(wait=False)
    wait_deferred(app, "AwaitingApproval", "needs it to delete the rest")
    if restart:
        flux.controller.restart()
    assert all(alive())
    approve(app)
    api.wait_gone(KIND, app.name, home)
    assert not any(alive())
    assert "data" not in api.names("ConfigMap", home)


@pytest.mark.parametrize("kind", ["Role", "ClusterRole"])
def test_only_a_role_that_is_bound_to_the_tenant_is_kept_for_it(flux, api, kind):
    home = flux.new_namespace("own")
    subject = {"kind": "ServiceAccount", "name": "tenant", "namespace": home}
    rules = {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}
    own, other = (manifest(f"{RBAC}/v1", kind, flux.unique(name), rules) for name in ("own", "other"))
    names = [each["metadata"]["name"] for each in (own, other)]
    binding = {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": names[0]}, "subjects": [subject]}
    for each in (service_account("tenant"), own, manifest(f"{RBAC}/v1", f"{kind}Binding", home, binding)):
        api.create(each | {"metadata": each["metadata"] | ({} if "Cluster" in each["kind"] else {"namespace": home})})
    files = {"all.yaml": [own, other, config_map("data")]}
    app = flux.deploy(files, namespace=home, serviceAccountName="tenant", annotations={"kustos/protect": "ConfigMap"})
    app.delete(wait=False)
    wait_deferred(app, "AwaitingApproval", f"{names[0]} is not pruned yet")
    assert [is_alive(api, kind, name, home) for name in names] == [True, False]
    approve(app)
    api.wait_gone(KIND, app.name, home)
    assert not is_alive(api, kind, names[0], home)
