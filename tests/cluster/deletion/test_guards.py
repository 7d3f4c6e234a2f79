"""The prune limit, windows and the lease fail shut."""

import os
import signal

from tests.cluster.deletion.helpers import CLOSED_WINDOW, LIMIT, applied_by_parent, approve, siblings
from tests.cluster.guarantees.helpers import config_maps, uid
from tests.support.manifests import secret


def parent_and_child(flux, **child):
    source = flux.source()
    files = config_maps("top", folder="top") | config_maps("a", "b", "c", folder="db")
    source.commit(files | {"top/db.yaml": flux.manifest(source, name="db", path="db", **child)})
    (top,) = siblings(flux, source, "top")
    db = applied_by_parent(flux.api, "db", source)
    db.wait_ready()
    return top, db


def test_a_limit_that_was_set_by_hand_survives_the_parents_apply(flux, api):
    top, db = parent_and_child(flux)
    api.patch("Kustomization", "db", {"metadata": {"annotations": {LIMIT: "0"}}}, manager="kubectl-annotate")
    top.reconcile()
    top.source.update({"db/b.yaml": None, "db/c.yaml": None})
    top.wait_ready()
    db.reconcile()
    db.wait_reason("PruneFailed", "pruning 2 of 3")
    assert api.names("ConfigMap") == {"top", "a", "b", "c"}


def test_a_revert_brings_a_guarded_kustomization_back_with_its_objects(flux, api):
    top, db = parent_and_child(flux, annotations={LIMIT: "1"})
    files, before = top.source.files, [uid(api, name) for name in "abc"]
    top.source.update({"top/db.yaml": None})
    db.wait_reason("PruneFailed", "is held")
    top.source.commit(files)
    db.wait_ready()
    top.wait_ready()
    assert "deletionTimestamp" not in db.get()["metadata"]
    assert [uid(api, name) for name in "abc"] == before


def test_a_share_is_of_the_present_inventory_while_a_delete_keeps_failing(flux, api, proxy):
    app = flux.deploy(config_maps(*"abcdefghijkl"), annotations={LIMIT: "25%"})
    with proxy.refuse(403, verb="delete", name="l"):
        app.source.commit(config_maps(*"abc"))
        approve(app)
        app.wait_reason("PruneFailed", "delete failed")
        app.source.commit(config_maps("a"))
        app.wait_reason("PruneFailed", "of 4 objects is held")
        assert api.names("ConfigMap") == set("abcl")


def test_a_window_holds_new_files_under_the_same_revision(flux, api):
    app = flux.deploy(config_maps("a", "b"))
    app.annotate(CLOSED_WINDOW)
    app.reconcile()
    app.source.commit(config_maps("a", value="new"), revision=app.source.revision)
    app.wait_reason("OutsideWindow")
    assert (api.names("ConfigMap"), api.get("ConfigMap", "a")["data"]) == ({"a", "b"}, {"key": "value"})


def test_a_leader_that_wakes_after_its_lease_writes_nothing_to_a_remote_cluster(flux, api, proxy):
    """The remote cluster is this one, as seen through the proxy."""
    names = [f"map-{number}" for number in range(12)]
    lease = ("--leader-election-lease-duration=6s", "--leader-election-renew-deadline=5s")
    flags = ("--enable-leader-election", *lease, "--leader-election-retry-period=200ms")
    leader = flux.start_controller(*flags, env={"RUNTIME_NAMESPACE": flux.namespace})
    api.create(secret("cluster", {"value": proxy.kubeconfig.read_text()}))
    app = flux.deploy(config_maps(*names), kubeConfig={"secretRef": {"name": "cluster"}})
    with proxy.delay(plural="configmaps", mutates=True) as fault:
        app.source.commit(config_maps(*names, value="older"))
        fault.wait_hit(4)
        os.kill(leader.pid, signal.SIGSTOP)
    flux.start_controller(*flags, env={"RUNTIME_NAMESPACE": flux.namespace})
    app.source.commit(config_maps(*names, value="newest"))
    app.wait_ready()
    os.kill(leader.pid, signal.SIGCONT)
    leader.wait_exit()
    assert {each["data"]["key"] for each in api.list("ConfigMap")} == {"newest"}
