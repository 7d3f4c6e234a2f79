"""An object that changes hands keeps its UID."""

import contextlib
import json

import pytest

from tests.cluster.guarantees.helpers import child, config_maps, owner, uid
from tests.support.archives import write_files
from tests.support.kustomization import KIND
from tests.support.manifests import config_map
from tests.support.remotes import http_server
from tests.support.waiting import eventually

STAYING = config_maps("a", folder="giver") | config_maps("b", folder="taker")
BEFORE = STAYING | config_maps("moved", "dropped", folder="giver")
AFTER = STAYING | config_maps("moved", folder="taker")
VARIABLES = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}


def pair(flux, giver=None, taker=None):
    source = flux.source(BEFORE)
    both = [
        flux.kustomization(source, name=name, path=name, **(spec or {}))
        for name, spec in (("giver", giver), ("taker", taker))
    ]
    for each in both:
        each.wait_ready()
    return source, *both


def assert_handed_over(api, giver, taker, before):
    giver.wait_ready()
    taker.wait_ready()
    eventually(lambda: giver.inventory_names == {"ConfigMap/a"}, what="the giver to let go")
    assert (uid(api, "moved"), owner(api, "moved")) == (before, "taker")
    assert api.find("ConfigMap", "dropped") is None


@pytest.mark.parametrize("first", ["giver", "taker"])
@pytest.mark.parametrize("order_by", ["chance", "dependsOn"])
def test_a_move_in_one_commit(flux, api, proxy, alerts, first, order_by):
    second = "taker" if first == "giver" else "giver"
    source, giver, taker = pair(flux, **({second: {"dependsOn": [{"name": first}]}} if order_by == "dependsOn" else {}))
    before = uid(api, "moved")
    with proxy.delay(plural="kustomizations", name=second) if order_by == "chance" else contextlib.nullcontext():
        source.commit(AFTER)
        (giver if first == "giver" else taker).wait_ready()
    assert_handed_over(api, giver, taker, before)
    assert alerts() == []


def test_a_move_under_an_unchanged_revision(flux, api, proxy):
    """As when a repository that the source includes has changed."""
    source, giver, taker = pair(flux)
    before = uid(api, "moved")
    with proxy.delay(plural="kustomizations", name="taker"):
        source.commit(AFTER, revision=source.revision)
        giver.reconcile()
        api.wait_gone("ConfigMap", "dropped")
    taker.reconcile()
    assert_handed_over(api, giver, taker, before)


def test_a_slow_build_of_the_taker_defers_the_prune_with_no_alert(flux, api, alerts, tmp_path):
    source, giver, taker = pair(flux)
    before = uid(api, "moved")
    with http_server(write_files(tmp_path / "served", {"slow/files/base.yaml": json.dumps(config_map("c"))})) as server:
        resources = ["b.yaml", "moved.yaml", f"{server.url}/slow/files/base.yaml"]
        source.commit(AFTER | {"taker/kustomization.yaml": {"resources": resources}})
        giver.wait_ready()
        assert giver.inventory_names == {"ConfigMap/a", "ConfigMap/moved", "ConfigMap/dropped"}
        server.release.set()
        assert_handed_over(api, giver, taker, before)
    assert alerts() == []


def test_a_move_to_a_kustomization_that_the_commit_breaks(flux, api):
    source, giver, taker = pair(flux)
    before = uid(api, "moved")
    source.commit(AFTER | {"taker/typo.yaml": "a: ["})
    giver.wait_ready()
    source.update(config_maps("a", folder="giver", value="an unrelated commit"))
    giver.wait_ready()
    source.update({"taker/typo.yaml": None})
    assert_handed_over(api, giver, taker, before)


def test_a_sibling_that_was_already_broken_does_not_hold_back_a_prune(flux, api):
    source, giver, taker = pair(flux)
    source.update({"taker/typo.yaml": "a: ["})
    giver.wait_ready()
    taker.wait_reason("BuildFailed")
    source.update({"giver/dropped.yaml": None})
    api.wait_gone("ConfigMap", "dropped")


def test_a_move_while_the_variables_of_a_lagging_taker_cannot_be_read(flux, api, proxy):
    api.create(config_map("vars"))
    source, giver, taker = pair(flux, taker={"postBuild": VARIABLES, "retryInterval": "1s"})
    before = uid(api, "moved")
    with proxy.refuse(504, name="vars"):
        for files in (BEFORE, AFTER):
            source.commit(files)
            giver.wait_ready()
    assert_handed_over(api, giver, taker, before)


@pytest.mark.parametrize("fleet_source", ["the same", "another"])
def test_a_renamed_kustomization(flux, api, proxy, fleet_source):
    apps = flux.source(config_maps("a", "b", folder="app"))
    fleet = apps if fleet_source == "the same" else flux.source(name="fleet")
    fleet.update({"fleet/app.yaml": flux.manifest(apps, name="old", path="app")})
    flux.kustomization(fleet, name="parent", path="fleet")
    child(api, "old", apps).wait_ready()
    before = uid(api, "a"), uid(api, "b")
    with proxy.delay(plural="kustomizations", name="new", subresource="status"):
        fleet.update({"fleet/app.yaml": flux.manifest(apps, name="new", path="app")})
        eventually(lambda: proxy.seen(verb="get", plural="configmaps", name="a", status=200) and finalizing(api, "old"))
    child(api, "new", apps).wait_ready()
    api.wait_gone(KIND, "old")
    assert (uid(api, "a"), uid(api, "b"), owner(api, "a")) == (*before, "new")


def finalizing(api, name):
    obj = api.find(KIND, name)
    return obj is None or "deletionTimestamp" in obj["metadata"]


def test_a_move_to_a_kustomization_that_the_same_commit_creates(flux, api, proxy):
    source = flux.source()
    fleet = {f"fleet/{name}.yaml": flux.manifest(source, name=name, path=name) for name in ("giver", "taker")}
    source.commit(BEFORE | {"fleet/giver.yaml": fleet["fleet/giver.yaml"]})
    parent = flux.kustomization(source, name="parent", path="fleet")
    giver = child(api, "giver", source)
    giver.wait_ready()
    parent.wait_ready()
    before = uid(api, "moved")
    with proxy.delay(plural="kustomizations", name="taker"):
        source.commit(AFTER | fleet)
        giver.wait_ready()
    assert_handed_over(api, giver, child(api, "taker", source), before)


@pytest.mark.parametrize("leaver", ["one", "two"])
@pytest.mark.parametrize("by", ["a commit", "deletion"])
def test_an_object_with_two_claimants_survives_until_both_let_go(flux, api, leaver, by):
    both = {name: flux.deploy(config_maps("shared", name), name=name) for name in ("one", "two")}
    before = uid(api, "shared")
    leaving = both.pop(leaver)
    ((name, staying),) = both.items()
    if by == "deletion":
        leaving.delete()
    else:
        leaving.source.commit(config_maps(leaver))
        leaving.wait_ready()
        eventually(lambda: leaving.inventory_names == {f"ConfigMap/{leaver}"})
    assert uid(api, "shared") == before
    staying.source.commit(config_maps(name))
    api.wait_gone("ConfigMap", "shared")


def test_two_claimants_get_a_warning_that_names_both(flux, api):
    flux.deploy(config_maps("shared"), name="one")
    event = flux.deploy(config_maps("shared"), name="two").wait_event(f"{flux.namespace}/one")
    assert event["type"] == "Warning"
    assert all(f"{flux.namespace}/{name}" in event["message"] for name in ("shared", "one", "two"))
