"""A remote cluster is watched like the local one, by the identity that applies to it."""

import time

import pytest

from tests.cluster.guarantees.helpers import OWNER, config_maps, next_run, until_skipping
from tests.support.controller import with_constants
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import manifest, secret, service_account
from tests.support.waiting import eventually

FLAGS = ["--audit-interval=2s"]
REMOTE = {"secretRef": {"name": "remote"}}
WATCH = {"kustos/drift": "watch"}
RBAC = "rbac.authorization.k8s.io"


def label_watches(remote):
    return remote.open_watches(plural="configmaps", query=lambda query: query.get("labelSelector") == OWNER)


@pytest.fixture
def tidy_controller(flux):
    """One that closes every unused watch at once."""
    cache = "kustos.controller.cache.applied"
    constants = {f"{cache}.ALWAYS_WATCHED": 0, f"{cache}.UNUSED_AFTER": 0.5}
    flux.start_controller(program=with_constants(constants | {"kustos.controller.manager.wiring.HOUSEKEEPING": 0.1}))


def test_only_what_has_changed_is_sent(flux, api, remote):
    app = flux.deploy(config_maps(*(f"map-{number}" for number in range(20))), kubeConfig=REMOTE, wait=True)
    until_skipping(remote, app)
    start = time.monotonic()
    app.source.update(config_maps("map-3", value="new"))
    app.wait_ready()
    assert [each.name for each in remote.seen(start) if each.name] == ["map-3"] * 3


def test_a_drift_is_undone_even_if_its_event_was_lost(flux, api, remote):
    app = flux.deploy(config_maps("a", "b"), kubeConfig=REMOTE)
    until_skipping(remote, app)
    with remote.lose_events(plural="configmaps"):
        api.patch("ConfigMap", "a", {"data": {"key": "drifted"}})
        api.delete("ConfigMap", "b")
        eventually(lambda: next_run(remote, app), what="the audit to show the drift")
    assert [each["data"] for each in api.list("ConfigMap")] == [{"key": "value"}] * 2


def test_drift_watch_works_through_each_of_two_references_that_share_one_watch(flux, api, remote):
    api.create(secret("copy", {"value": remote.kubeconfig.read_text()}))
    for name in ("remote", "copy"):
        reference = {"secretRef": {"name": name}}
        flux.deploy(config_maps(name), name=name, kubeConfig=reference, annotations=WATCH)
    assert len(label_watches(remote)) == 1
    for name in ("remote", "copy"):
        api.patch("ConfigMap", name, {"data": {"key": "drifted"}})
    eventually(lambda: [each["data"] for each in api.list("ConfigMap")] == [{"key": "value"}] * 2)


def test_drift_watch_hears_of_a_deletion_before_its_first_list(flux, api, remote):
    with remote.delay(verb="list", plural="configmaps"):
        flux.deploy(config_maps("a"), kubeConfig=REMOTE, annotations=WATCH)
        api.delete("ConfigMap", "a")
    assert api.wait_for("ConfigMap", "a")["data"] == {"key": "value"}


def test_a_long_apply_keeps_the_kinds_of_drift_watch_watched(flux, api, remote, tidy_controller):
    files = config_maps("a") | {"s.yaml": secret("s", {"key": "value"})}
    with remote.delay(verb="patch", plural="secrets", dry_run=False) as slow:
        app = flux.kustomization(flux.source(files), kubeConfig=REMOTE, annotations=WATCH)
        slow.wait_hit()
        watches = label_watches(remote)
        # A later watch that nothing keeps shows when the unused ones have been closed.
        flux.deploy({"a.yaml": service_account("a")}, name="other", kubeConfig=REMOTE)
        eventually(lambda: remote.seen(verb="list", plural="serviceaccounts"))
        eventually(lambda: all(each.request.plural == "configmaps" for each in remote.open_watches()))
    app.wait_ready()
    assert label_watches(remote) == watches


def test_drift_watch_takes_up_a_rotated_kubeconfig(flux, api, remote, tidy_controller, tmp_path):
    flux.deploy(config_maps("a", "b"), kubeConfig=REMOTE, annotations=WATCH)
    with FaultProxy(flux.plane, tmp_path) as rotated:
        remote.refuse(401)
        remote.expire_watches(plural="configmaps")
        api.patch("ConfigMap", "a", {"data": {"key": "drifted"}})
        api.delete("ConfigMap", "b")
        api.apply(secret("remote", {"value": rotated.kubeconfig.read_text()}))
        eventually(lambda: [each["data"] for each in api.list("ConfigMap")] == [{"key": "value"}] * 2)


def test_an_identity_that_may_not_watch_gains_nothing_from_one_that_may(flux, api, remote):
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]
    subjects = [{"kind": "ServiceAccount", "name": "tenant", "namespace": flux.namespace}]
    role = {"apiGroup": RBAC, "kind": "Role", "name": "tenant"}
    api.create(service_account("tenant"))
    api.create(manifest(f"{RBAC}/v1", "Role", "tenant", {"rules": rules}))
    api.create(manifest(f"{RBAC}/v1", "RoleBinding", "tenant", {"roleRef": role, "subjects": subjects}))
    until_skipping(remote, flux.deploy(config_maps("a"), name="admin", kubeConfig=REMOTE))
    tenant = flux.deploy(config_maps("b"), kubeConfig=REMOTE, serviceAccountName="tenant", retryInterval="1s")
    assert [each.name for each in next_run(remote, tenant)] == ["b"]


def test_nothing_is_skipped_once_the_watch_is_refused(flux, api, remote):
    app = flux.deploy(config_maps("a"), kubeConfig=REMOTE)
    until_skipping(remote, app)
    refusal = remote.refuse(403, verb="watch")
    remote.expire_watches(plural="configmaps")
    refusal.wait_hit(2)
    assert [each.name for each in next_run(remote, app)] == ["a"]


def test_a_new_kubeconfig_verifies_everything(flux, api, remote):
    app = flux.deploy(config_maps("a"), kubeConfig=REMOTE)
    until_skipping(remote, app)
    api.apply(secret("remote", {"value": remote.kubeconfig.read_text() + "\n"}))
    assert [each.name for each in next_run(remote, app)] == ["a"]
