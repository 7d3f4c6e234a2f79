"""Waits that end by the clock. Each test runs several side by side, so that their seconds are spent once."""

import json

import pytest

from tests.cluster.deletion.helpers import applied_by_parent, is_alive, siblings, wait_deferred
from tests.cluster.guarantees.helpers import config_maps, owner, uid
from tests.support.archives import write_files
from tests.support.controller import with_constants
from tests.support.fault_proxy import FaultProxy
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, secret
from tests.support.remotes import http_server


def pair(flux, name, **sibling):
    """Two Kustomizations of a source of their own. The first has the ConfigMaps `name` and `name-2`."""
    other = f"{name}-sibling"
    source = flux.source(config_maps(name, f"{name}-2", folder=name) | config_maps(other, folder=other), name=name)
    return *siblings(flux, source, name), *siblings(flux, source, other, **sibling)


def test_no_outage_that_only_hides_a_sibling_holds_a_deletion_for_good(flux, api, proxy, tmp_path):
    api.create(config_map("vars"))
    lost, _ = pair(flux, "lost")
    hanging, _ = pair(flux, "hanging")
    unread, unread_sibling = pair(flux, "unread", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]})
    slow, _ = pair(flux, "slow")
    served = write_files(tmp_path / "served", {"slow/files/base.yaml": json.dumps(config_map("base"))})
    with http_server(served) as server, hanging.source.stalled_downloads(), proxy.refuse(503, name="vars"):
        slow.source.update({"slow-sibling/kustomization.yaml": {"resources": [f"{server.url}/slow/files/base.yaml"]}})
        slow.wait_ready()
        slow.source.update({"slow/slow-2.yaml": None})

        lost.source.fail_downloads(*[404] * 1000)
        for each in (lost, hanging):
            each.source.update({"README.md": "a commit that nobody can download"})
            each.delete(wait=False)

        unread.source.update(config_maps("unread-sibling", folder="unread-sibling", value="an earlier change"))
        unread.wait_ready()
        unread_sibling.wait_reason("BuildFailed")
        unread.source.update({"unread/unread-2.yaml": None})

        for each in (lost, hanging, unread, slow):
            wait_deferred(each, "ClaimsUnknown")
        for name in ("lost", "hanging"):
            api.wait_gone(KIND, name)
        for name in ("unread-2", "slow-2"):
            api.wait_gone("ConfigMap", name)
        server.release.set()
    assert not api.names("ConfigMap") & {"lost", "lost-2", "hanging", "hanging-2"}


def test_a_finalization_ends_although_what_it_waits_for_never_comes(flux, api, alerts):
    source = flux.source(config_maps("a", folder="all/giver") | config_maps("b", folder="all/taker"))
    giver, taker = (flux.kustomization(source, name=name, path=f"all/{name}") for name in ("giver", "taker"))
    api.create(secret("cluster", {"value": flux.plane.kubeconfig_text()}))
    remote = flux.deploy(config_maps("far"), name="remote", kubeConfig={"secretRef": {"name": "cluster"}})
    for each in (giver, taker):
        each.wait_ready()
    before = uid(api, "a")

    api.delete("Secret", "cluster")
    remote.delete(wait=False)
    taker.patch(suspend=True, path="all")
    giver.delete()
    api.wait_gone(KIND, "remote")
    assert any("ConfigMap" in each["message"] and "/far" in each["message"] for each in alerts("remote"))

    taker.patch(suspend=False)
    taker.wait_ready()
    assert (uid(api, "a"), owner(api, "a")) == (before, "taker")


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_removed_child_of_a_failing_cluster_keeps_its_kubeconfig_until_its_timeout(
    flux, api, remote_api, tmp_path, comes_back
):
    waits = {
        "kustos.api.kustomization.SHORTEST_TIMEOUT": 1,
        "kustos.prune.children.STUCK_CHILD_WAIT": 0,
        "kustos.controller.reconciler.finalize.KUBECONFIG_WAIT": 1,
    }
    flux.start_controller(program=with_constants(waits))
    with FaultProxy(remote_api.plane, tmp_path) as far:
        source, reference = flux.source(), {"secretRef": {"name": "far"}}
        timing = {"timeout": "5m" if comes_back else "5s", "retryInterval": "1s"}
        child = flux.manifest(source, name="child", path="child", kubeConfig=reference, **timing)
        source.commit(
            config_maps("a", folder="parent")
            | {"parent/child.yaml": [secret("far", {"value": far.kubeconfig.read_text()}), child]}
            | config_maps("workload", folder="child")
        )
        (parent,) = siblings(flux, source, "parent")
        child = applied_by_parent(api, "child", source)
        child.wait_ready()
        with far.refuse(500):
            source.update({"parent/child.yaml": None})
            child.wait_reason("ProgressingWithRetry", "Deleting its objects", condition="Reconciling")
            if comes_back:
                parent.reconcile()
                wait_deferred(parent, "NeededByChild", "Secret")
                assert is_alive(api, "Secret", "far")
            else:
                api.wait_gone(KIND, "child")
                child.wait_event("unable to prune objects")
        api.wait_gone(KIND, "child")
        api.wait_gone("Secret", "far")
    assert remote_api.names("ConfigMap") == (set() if comes_back else {"workload"})
