"""A sibling holds a prune back only while it wants an object, or may have gained it."""

import pytest

from tests.cluster.deletion.helpers import (
    CLOSED_WINDOW,
    FLUX,
    TYPO,
    applied_by_parent,
    siblings,
    wait_deferred,
    wait_nothing_deferred,
)
from tests.cluster.guarantees.helpers import config_maps, owner, uid
from tests.support.manifests import config_map, deployment, secret
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.waiting import eventually

STAYING = config_maps("a", folder="giver") | config_maps("b", folder="taker")
MOVE = {"giver/moved.yaml": None} | config_maps("moved", folder="taker")


def break_taker(step, flux, taker):
    """Makes the taker fail in one step, and returns the reason of its Ready condition and what repairs it."""
    source = taker.source
    match step:
        case "build":
            source.update({"taker/bad.yaml": TYPO})
        case "types" | "apply":
            source.update({"taker/bad.yaml": deployment("bad", replicas="2" if step == "types" else -1)})
            return "ReconciliationFailed", lambda: source.update({"taker/bad.yaml": None})
        case "decryption":
            lost = AgeKey.generate()
            flux.api.create(secret("keys", {"other.agekey": AgeKey.generate().identity}))
            taker.patch(decryption={"provider": "sops", "secretRef": {"name": "keys"}})
            source.update({"taker/bad.yaml": encrypt_manifest(secret("s", {"a": "b"}), age=lost.recipient)})
        case "substitution":
            taker.patch(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "missing"}]})
            return "BuildFailed", lambda: taker.patch(postBuild=None)
        case "annotation":
            taker.annotate({"kustos/prune-limit": "many"})
            return "InvalidAnnotation", lambda: taker.annotate({"kustos/prune-limit": None})
        case "dependency":
            taker.patch(dependsOn=[{"name": "missing"}])
            source.update({"taker/bad.yaml": TYPO})
            return "DependencyNotReady", lambda: (source.update({"taker/bad.yaml": None}), taker.patch(dependsOn=None))
    return "BuildFailed", lambda: source.update({"taker/bad.yaml": None})


@pytest.mark.parametrize("step", ["build", "decryption", "substitution", "annotation", "dependency", "types", "apply"])
def test_a_broken_sibling_holds_only_what_left_while_its_files_changed(flux, api, step):
    source = flux.source(STAYING | config_maps("moved", "early", "late", folder="giver") | config_maps("c", folder="c"))
    giver, taker, third = siblings(flux, source, "giver", "taker", "c")
    before = uid(api, "moved")
    reason, repair = break_taker(step, flux, taker)
    taker.wait_reason(reason)
    for each in (giver, third, taker):
        each.reconcile()

    source.update({"giver/early.yaml": None})
    api.wait_gone("ConfigMap", "early")
    third.delete()
    assert api.find("ConfigMap", "c") is None

    source.update(MOVE)
    wait_deferred(giver, "Transferring" if step == "apply" else "SiblingBroken", f"{flux.namespace}/taker")
    taker.reconcile()
    source.update({"giver/late.yaml": None})
    api.wait_gone("ConfigMap", "late")
    repair()
    taker.wait_ready()
    wait_nothing_deferred(giver)
    assert (uid(api, "moved"), owner(api, "moved")) == (before, "taker")


def test_doubt_outlasts_later_commits_and_a_restart_and_ends_with_the_sibling(flux, api):
    source = flux.source(STAYING | config_maps("moved", folder="giver"))
    giver, taker = siblings(flux, source, "giver", "taker")
    before = uid(api, "moved")
    source.update(MOVE | {"taker/typo.yaml": TYPO})
    wait_deferred(giver, "SiblingBroken")
    source.update(config_maps("a", folder="giver", value="later"))
    giver.wait_ready()
    flux.controller.restart()
    giver.reconcile()
    wait_deferred(giver, "SiblingBroken")
    assert uid(api, "moved") == before
    taker.delete()
    api.wait_gone("ConfigMap", "moved")


def test_a_broken_child_that_changes_its_parent_may_still_have_gained_an_object(flux, api, proxy):
    source = flux.source()
    child = flux.manifest(source, name="taker", path="taker")
    source.commit(
        STAYING | config_maps("moved", folder="giver") | config_maps("c", folder="c") | {"giver/child.yaml": child}
    )
    giver, _ = siblings(flux, source, "giver", "c")
    taker = applied_by_parent(api, "taker", source)
    taker.wait_ready()
    before = uid(api, "moved")
    with proxy.delay(plural="kustomizations", name="c"):
        source.update(MOVE | {"giver/child.yaml": None, "c/child.yaml": child, "taker/typo.yaml": TYPO})
        wait_deferred(giver, "SiblingBroken", "moved")
    source.update({"taker/typo.yaml": None})
    taker.wait_ready()
    wait_nothing_deferred(giver)
    assert (uid(api, "moved"), owner(api, "moved")) == (before, "taker")


def test_the_outdated_inventory_of_a_suspended_one_holds_nothing(flux, api):
    old = flux.deploy(config_maps("a", "dropped"), name="old")
    old.patch(suspend=True)
    flux.kustomization(old.source, name="new").wait_ready()
    old.source.commit(config_maps("a"))
    api.wait_gone("ConfigMap", "dropped")


def test_a_move_of_an_object_that_is_applied_only_if_it_is_not_present(flux, api):
    """The new owner never writes it, so the labels must come from the old one."""
    seed = config_map("seed", annotations={f"{FLUX}/ssa": "IfNotPresent"})
    source = flux.source(STAYING | {"giver/seed.yaml": seed})
    giver, _ = siblings(flux, source, "giver", "taker")
    before = uid(api, "seed")
    source.commit(STAYING | {"taker/seed.yaml": seed})
    wait_nothing_deferred(giver)
    assert (uid(api, "seed"), owner(api, "seed")) == (before, "taker")
    source.commit(STAYING)
    api.wait_gone("ConfigMap", "seed")


def test_drift_watch_lets_go_of_an_object_that_has_a_new_owner(flux, api):
    source = flux.source(STAYING | config_maps("moved", folder="giver", value="old"))
    (giver,) = siblings(flux, source, "giver", annotations={"kustos/drift": "watch"})
    (taker,) = siblings(flux, source, "taker")
    giver.annotate(CLOSED_WINDOW)
    giver.reconcile()
    source.commit(STAYING | config_maps("moved", folder="taker", value="new"))
    taker.wait_ready()
    giver.wait_reason("OutsideWindow")
    # Once a later drift has been corrected, the watch has seen the move too.
    api.patch("ConfigMap", "a", {"data": {"key": "edited"}})
    eventually(lambda: api.get("ConfigMap", "a")["data"] == {"key": "value"}, what="the drift to be corrected")
    assert (api.get("ConfigMap", "moved")["data"], owner(api, "moved")) == ({"key": "new"}, "taker")
