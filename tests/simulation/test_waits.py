"""A deferred deletion ends on time, whatever else is wrong, and costs little while it lasts."""

import math

import pytest

from tests.simulation.api_model import INVALID, Address, address_of, refusal
from tests.simulation.manifests import HOME, INTERVAL, OPT_OUT, config_map, kustomization, tenant
from tests.simulation.source_model import TYPO
from tests.simulation.test_guards import IN_SHOP, NEW, OLD, PROTECTED, SHOP, TEAM, A, B, owner
from tests.simulation.test_outages import refusing
from tests.simulation.test_remote_clusters import Spoke
from tests.simulation.world import ROOT
from tests.support.manifests import manifest, namespace

ACCOUNT = Address("serviceaccounts", "shop", "tenant")
LINGERING = A | {"metadata": A["metadata"] | {"finalizers": ["example.com/slow"]}}
SELDOM = {"interval": "1h", "retryInterval": "1h"}


def checking(name):
    return {"healthChecks": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "namespace": HOME}]}


def unavailable(_request):
    raise refusal(503, "")


def alerts(world, name, reason):
    return [each.time for each in world.events if (each.name, each.reason) == (name, reason)]


def child_with_kubeconfig(world, *others, **spec):
    """Commits both into the parent's folder."""
    secret = manifest(
        "v1", "Secret", "own", {"data": world.live(Address("secrets", HOME, "one"))["data"]}, namespace=HOME
    )
    child = kustomization("one", kubeConfig={"secretRef": {"name": "own"}}, **spec)
    world.commit(root=[secret, child, *others], one=[config_map("map-0")], team=[IN_SHOP])
    return secret, child


@pytest.mark.parametrize("code", [401, 503])
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_removed_child_keeps_its_kubeconfig_until_its_timeout(world, monkeypatch, code, comes_back):
    def fail(_request):
        raise refusal(code, "")

    spoke = Spoke(world, monkeypatch)
    secret, child = child_with_kubeconfig(world, timeout="100s")
    answer, spoke.api.answer = spoke.api.answer, fail
    world.publish({"root": []})
    world.run(45)
    if comes_back:
        spoke.api.answer = answer
    else:
        world.run(50)
        assert world.live(secret)
    world.run(3 * INTERVAL)
    assert (world.live(secret), world.live(child)) == (None, None)
    assert list(spoke.data()) == ([] if comes_back else ["map-0"])
    warned = any("unable to prune" in each.message and "map-0" in each.message for each in world.events)
    assert warned is not comes_back


@pytest.mark.parametrize("parent", ["healthy", "unhealthy"])
@pytest.mark.parametrize(("denies_after", "goes_after"), [(math.inf, 150), (0, 20), (70, 70)])
def test_a_parent_stops_waiting_for_a_child_on_time(world, monkeypatch, parent, denies_after, goes_after):
    """The child's cluster fails, and later denies. By then the parent seldom looks of its own accord."""

    def fail(_request):
        raise refusal(403 if world.now() - removed_at >= denies_after else 500, "")

    spoke = Spoke(world, monkeypatch)
    secret, _ = child_with_kubeconfig(world, timeout="150s", retryInterval="5s")
    if parent == "unhealthy":
        world.edit(ROOT, **checking("missing"), **SELDOM)
        world.run()
    spoke.api.answer, removed_at = fail, world.now()
    world.publish({"root": []})
    world.run(goes_after - 1)
    assert world.live(secret)
    world.run(8)
    assert world.live(secret) is None


def test_each_child_has_its_own_time(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    held = kustomization("team", namespace="shop", serviceAccountName="tenant", annotations=PROTECTED)
    secret, child = child_with_kubeconfig(world, *tenant("shop"), held, timeout="300s")
    world.commit(root=[secret, child])
    world.run(600)
    answer, spoke.api.answer = spoke.api.answer, unavailable
    world.commit(root=[])
    world.run(200)
    spoke.api.answer = answer
    world.run(2 * INTERVAL)
    assert (spoke.data(), world.live(secret), bool(world.live(ACCOUNT))) == ({}, None, True)


def test_an_outage_at_a_late_approval_does_not_cost_the_child_its_kubeconfig(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    secret, child = child_with_kubeconfig(world, timeout="300s", annotations=PROTECTED)
    world.commit(root=[])
    world.run(600)
    answer, spoke.api.answer = spoke.api.answer, unavailable
    world.approve(child)
    world.run(10)
    spoke.api.answer = answer
    world.run()
    assert world.approve(child)
    world.run()
    assert (spoke.data(), world.live(child), world.live(secret)) == ({}, None, None)


def test_a_child_goes_soon_after_its_kubeconfig(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    secret, child = child_with_kubeconfig(world, timeout="400s", **SELDOM)
    spoke.api.answer = unavailable
    world.commit(root=[])
    world.run(400)
    assert (world.live(secret), world.live(child)) == (None, None)


@pytest.mark.parametrize("new_owner", ["suspended", "failing"])
def test_a_move_does_not_keep_a_denied_child_for_good(world, new_owner):
    moved = config_map("moved", "shop")
    world.api.put(NEW)
    world.commit(root=[*tenant("shop", "no-delete"), TEAM], team=[IN_SHOP, moved], new=[])
    world.edit(NEW, suspend=new_owner == "suspended")
    world.commit(root=[SHOP], team=None, new=[moved, A | {"data": INVALID}])
    assert (world.live(ACCOUNT), world.live(TEAM), bool(world.live(moved))) == (None, None, True)


def test_a_child_that_has_recovered_from_a_denial_keeps_its_account(world):
    moved, invalid = config_map("moved", "shop"), A | {"data": INVALID}
    world.api.put(NEW)
    world.commit(root=[*tenant("shop"), TEAM], team=[IN_SHOP, moved], new=[])
    with refusing(world, 403, "DELETE", "/prices"):
        world.publish({"root": [SHOP], "new": [moved, invalid]})
        world.run(10)
    world.run(INTERVAL)
    assert (world.live(TEAM), world.live(ACCOUNT), owner(world, moved)) == (None, None, "new")


def test_a_parent_that_waits_for_termination_ends_its_deferrals_first(world):
    parent = kustomization("old", deletionPolicy="WaitForTermination", timeout="600s")
    world.commit(root=[parent], old=[*tenant("shop", "no-delete"), TEAM, LINGERING], team=[IN_SHOP])
    world.publish({"root": []})
    world.run(5)
    with refusing(world, 503, "GET", "/tenant"):
        world.run(5)
    world.crash()
    world.run()
    assert (world.live(ACCOUNT), world.live(TEAM)) == (None, None)
    assert sum("ConfigMap/flux/a deleted" in each.message for each in world.events) == 1

    world.run(300)
    assert world.live(parent)
    world.api.put(world.live(A) | {"metadata": world.live(A)["metadata"] | {"finalizers": []}})
    world.run()
    assert (world.live(A), world.live(parent)) == (None, None)


def test_a_moved_object_is_handed_over_before_the_wait_for_termination(world):
    invalid = config_map("c") | {"data": INVALID}
    world.api.put(NEW)
    world.commit(root=[kustomization("old", deletionPolicy="WaitForTermination")], old=[LINGERING, B], new=[])
    world.commit(root=[], old=None, new=[B, invalid])
    assert owner(world, B) == "new"


def test_a_parent_that_cannot_be_built_keeps_and_tracks_what_it_has_deferred(world):
    world.commit(root=[*tenant("shop", "no-delete"), TEAM], team=[IN_SHOP])
    world.publish({"root": [SHOP]})
    world.run(5)
    world.commit(root=[SHOP, TYPO])
    world.run(600)
    assert world.live(ACCOUNT)
    assert world.deferral(ROOT) == "NeededByChild"
    world.commit(root=[SHOP])
    assert (world.live(ACCOUNT), world.live(TEAM)) == (None, None)


@pytest.mark.parametrize("spec", [{}, checking("missing")], ids=["healthy", "unhealthy"])
def test_a_cause_that_ends_unheard_is_noticed_within_minutes(world, spec):
    kept = config_map("kept", "shop", OPT_OUT)
    world.edit(ROOT, **spec, **SELDOM)
    world.commit(root=[SHOP, kept])
    world.commit(root=[])
    world.run(1000)
    world.api.delete(address_of(kept))
    world.run(301)
    assert world.live(SHOP) is None


def test_a_deferral_neither_hides_an_alert_nor_repeats_it_early(world):
    kept = config_map("kept", "shop", OPT_OUT)
    world.edit(ROOT, **checking("a"), **SELDOM)
    world.commit(root=[SHOP, kept, A])
    world.commit(root=[A])
    broken_at = world.now()
    world.commit(root=[B])
    world.run(1.5 * 3600)
    first, second = alerts(world, "root", "HealthCheckFailed")
    assert (first - broken_at < 70, 3600 <= second - first < 4000) == (True, True)


@pytest.mark.parametrize("trouble", ["denied", "unhealthy"])
def test_two_that_wait_for_each_other_do_not_keep_waking_each_other(world, trouble):
    staying = {"old": [config_map("a", "two")], "new": [config_map("a", "one")]}
    world.commit(root=[OLD, NEW], old=[namespace("one")], new=[namespace("two")])
    world.commit(
        old=[namespace("one"), config_map("stuck", "two"), *staying["old"]],
        new=[namespace("two"), config_map("stuck", "one"), *staying["new"]],
    )
    spec = checking("missing") if trouble == "unhealthy" else {}
    world.commit(root=[kustomization(name, **spec, **SELDOM) for name in staying])
    with refusing(world, 403, "DELETE" if trouble == "denied" else "", "/stuck"):
        world.commit(**staying)
        world.run(200)
        before = len(world.events), world.writes
        world.run(600)
    assert (world.deferral(OLD) is not None, world.deferral(NEW) is not None) == (True, True)
    assert not any(each.name in staying for each in world.events[before[0] :])
    assert world.writes - before[1] < 40
