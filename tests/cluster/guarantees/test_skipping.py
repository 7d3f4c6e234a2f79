"""Skipping saves requests, and never costs correctness."""

import time

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.guarantees.helpers import OWNER, child, config_maps, custom, flags, next_run, until_skipping
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, manifest, secret, service, service_account
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def test_a_drift_or_deletion_of_any_object_is_undone_by_the_next_run(flux, api, proxy):
    group = f"{flux.namespace}.example.com"
    api.install_crd(schemaless_crd("Widget", group))
    widget, extra = f"Widget.{group}", {"labels": {"tier": "one"}, "annotations": {"note": "one"}}
    drifts = [
        (config_map("data"), {"data": {"key": "drifted"}}),
        (config_map("removed-key"), {"data": {"key": None}}),
        (config_map("unlabelled"), {"metadata": {"labels": {OWNER: None}}}),
        # As exported from a cluster; the server never advances it for this kind.
        (config_map("exported", generation=7), {"data": {"key": "drifted"}}),
        (config_map("deleted"), None),
        (secret("data", {"key": "value"}), {"stringData": {"key": "drifted"}}),
        (service("selector"), {"spec": {"selector": {"app": "drifted"}}}),
        (deployment("replicas"), {"spec": {"replicas": 5}}),
        (deployment("label", **extra), {"metadata": {"labels": {"tier": "drifted"}}}),
        (deployment("deleted"), None),
        (custom(group, "Widget", "spec"), {"spec": {"size": 5}}),
        (custom(group, "Widget", "annotation", **extra), {"metadata": {"annotations": {"note": None}}}),
        (custom(group, "Widget", "deleted"), None),
    ]
    places = [(widget if obj["kind"] == "Widget" else obj["kind"], obj["metadata"]["name"]) for obj, _ in drifts]

    def state():
        objects = [api.find(*place) or {"metadata": {}} for place in places]
        metadata = ("labels", "annotations")
        return [(each.get("data"), each.get("spec"), *map(each["metadata"].get, metadata)) for each in objects]

    app = flux.deploy({"all.yaml": [obj for obj, _ in drifts]})
    wanted = state()
    if not flux.is_upstream:
        until_skipping(proxy, app)
    for place, (_, patch) in zip(places, drifts, strict=True):
        api.patch(*place, patch) if patch else api.delete(*place)
    assert all(now != before for now, before in zip(state(), wanted, strict=True))
    next_run(proxy, app)
    assert state() == wanted


def test_applied_kustomizations_are_skipped_and_corrected_with_no_second_watch(flux, api, proxy):
    drifts = {
        "edited": {"spec": {"interval": "7h"}},
        "annotated": {"metadata": {"annotations": {"note": "drifted"}}},
        "unlabelled": {"metadata": {"labels": {OWNER: None}}},
        "deleted": None,
    }
    empty = flux.source({"kustomization.yaml": {"resources": []}}, name="empty")
    children = [flux.manifest(empty, name=name) for name in (*drifts, "untouched")]
    parent = flux.deploy({"all.yaml": children}, commonMetadata={"annotations": {"note": "one"}})

    def state():
        objects = [child(api, name, empty).wait_ready() and api.get(KIND, name) for name in drifts]
        return [(each["spec"], each["metadata"]["labels"], each["metadata"]["annotations"]) for each in objects]

    wanted = state()
    if not flux.is_upstream:
        until_skipping(proxy, parent)
    for name, patch in drifts.items():
        api.patch(KIND, name, patch) if patch else api.delete(KIND, name)
    api.wait_gone(KIND, "deleted")
    checked = {each.name for each in next_run(proxy, parent)}
    assert state() == wanted
    if not flux.is_upstream:
        assert checked == drifts.keys()
        assert len(proxy.open_watches(plural="kustomizations")) == 1
        metrics = flux.controller.metrics()
        for series in ('kustos_dry_runs_total{result="skipped"}', 'kustos_render_cache_total{result="hit"}'):
            assert float(metrics.partition(f"{series} ")[2].split()[0]) > 0


def test_an_untouched_kustomization_costs_at_most_three_requests(flux, api, proxy):
    names = [f"app-{number}" for number in range(6)]
    api.create(config_map("vars"))
    source = flux.source(
        {path: obj for name in names for path, obj in config_maps(f"{name}-a", f"{name}-b", folder=name).items()}
    )
    spec = {"wait": True, "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}}
    apps = [flux.kustomization(source, name=name, path=name, **spec) for name in names]

    def all_report():
        for each in apps:
            each.wait_ready()
            # A run's last Event, so that none of its others can be counted for the next run.
            eventually(lambda each=each: source.revision in str(each.wait_event("Reconciliation finished")["metadata"]))

    all_report()
    proxy.open_watches(plural="configmaps", query=lambda query: query.get("labelSelector") == OWNER)
    start, downloads = time.monotonic(), source.downloads
    source.update(config_maps("app-0-a", folder="app-0", value="new"))
    all_report()
    requests = proxy.seen(start, namespace=flux.namespace)
    untouched = [each for each in requests if "app-0" not in each.path and b'"app-0"' not in each.body]
    # One read of the variables is the changed one's.
    assert len(untouched) - 1 <= 3 * (len(apps) - 1), untouched
    assert source.downloads == downloads + 1


@pytest.mark.parametrize("until", ["a request", "a request that fails early", "the verify interval"])
def test_a_withdrawn_right_is_noticed(flux, api, proxy, until):
    if until == "the verify interval":
        flux.start_controller(*flags("--verify-interval=3s"), kubeconfig=proxy.kubeconfig)
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]
    subjects = [{"kind": "ServiceAccount", "name": "tenant", "namespace": flux.namespace}]
    role = {"apiGroup": RBAC, "kind": "Role", "name": "tenant"}
    api.create(service_account("tenant"))
    api.create(manifest(f"{RBAC}/v1", "Role", "tenant", {"rules": rules}))
    api.create(manifest(f"{RBAC}/v1", "RoleBinding", "tenant", {"roleRef": role, "subjects": subjects}))

    def allowed():
        spec = {
            "user": f"system:serviceaccount:{flux.namespace}:tenant",
            "resourceAttributes": {"namespace": flux.namespace, "resource": "configmaps", "verb": "patch"},
        }
        review = api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    eventually(allowed)
    app = flux.deploy(config_maps("a"), serviceAccountName="tenant")
    if not flux.is_upstream:
        until_skipping(proxy, app)
    api.delete("RoleBinding", "tenant")
    eventually(lambda: not allowed())
    if until == "the verify interval":
        eventually(lambda: next_run(proxy, app), what="a reconciliation that verifies")
    elif until == "a request":
        app.reconcile()
    else:
        with proxy.refuse(403, verb="get", plural="gitrepositories"):
            app.reconcile()
        next_run(proxy, app)
    assert "forbidden" in app.condition()["message"]
