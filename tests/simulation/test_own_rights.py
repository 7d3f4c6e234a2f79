"""A deleted Kustomization that applies its own ServiceAccount or RBAC deletes those last."""

import pytest

from tests.simulation.api_model import address_of
from tests.simulation.manifests import HOME, OPT_OUT, TIMEOUT, config_map, kustomization, tenant
from tests.simulation.test_guards import IN_SHOP, NEW, PROTECTED, SHOP, TEAM, A, B
from tests.simulation.test_outages import refusing
from tests.simulation.test_remote_clusters import Spoke
from tests.support.manifests import namespace, service_account

_, ACCOUNT, BINDING = tenant("shop")
PATIENT = {"deletionPolicy": "WaitForTermination", "timeout": "300s"}
either_rights = pytest.mark.parametrize("rights", [[ACCOUNT, BINDING], [BINDING]], ids=["both", "binding"])


@pytest.fixture(autouse=True)
def bootstrapped(world):
    for each in (SHOP, ACCOUNT, BINDING, NEW):
        world.api.put(each)


def team(**spec):
    return kustomization("team", namespace="shop", serviceAccountName="tenant", **spec)


def lingering(obj):
    return obj | {"metadata": obj["metadata"] | {"finalizers": ["example.com/slow"]}}


def let_go(world, obj):
    live = world.live(obj)
    world.api.put(live | {"metadata": live["metadata"] | {"finalizers": []}})


def left(world, *objects):
    return [address_of(each) for each in objects if world.live(each)]


@either_rights
def test_they_stay_until_its_deletions_are_approved(world, rights):
    guarded = team(annotations=PROTECTED)
    world.commit(root=[guarded], team=[*rights, IN_SHOP], new=[])
    world.commit(root=[])
    world.run(3 * TIMEOUT)
    assert world.deleted == [address_of(guarded)]
    world.approve(guarded)
    world.run()
    assert left(world, guarded, IN_SHOP, *rights) == []


def test_one_approval_covers_them_too(world):
    guarded = team(annotations={"kustos/prune-limit": "0"}, **PATIENT)
    world.commit(root=[guarded], team=[ACCOUNT, BINDING, lingering(IN_SHOP)], new=[])
    world.commit(root=[])
    world.approve(guarded)
    world.run(10)
    world.crash()
    let_go(world, IN_SHOP)
    world.run()
    assert left(world, guarded, IN_SHOP, ACCOUNT, BINDING) == []


@either_rights
def test_they_go_when_it_stops_waiting(world, rights):
    world.commit(root=[TEAM], team=[*rights, IN_SHOP], new=[])
    world.edit(NEW, suspend=True)
    world.commit(root=[], team=None, new=[IN_SHOP])
    world.run(2 * TIMEOUT)
    assert left(world, TEAM, IN_SHOP, *rights) == [address_of(IN_SHOP)]


@either_rights
@pytest.mark.parametrize("verb", ["GET", "DELETE"])
@pytest.mark.parametrize("code", [403, 503])
def test_they_outlast_a_failure(world, rights, verb, code):
    world.commit(root=[TEAM], team=[*rights, IN_SHOP], new=[])
    with refusing(world, code, verb, "/prices"):
        world.publish({"root": [], "new": []})
        world.run(10)
    world.run(1000)
    assert left(world, TEAM, IN_SHOP, *rights) == []


@either_rights
@pytest.mark.parametrize("restart", [False, True])
def test_they_outlast_the_wait_for_termination(world, rights, restart):
    patient = team(**PATIENT)
    world.commit(root=[patient], team=[*rights, lingering(IN_SHOP)], new=[])
    world.commit(root=[])
    if restart:
        world.crash()
    world.run(10)
    assert all(map(world.live, (patient, *rights)))
    let_go(world, IN_SHOP)
    world.run()
    assert left(world, patient, IN_SHOP, *rights) == []


def test_its_namespace_is_judged_again_after_the_wait_for_termination(world):
    admin = service_account("admin", namespace="shop")
    app = kustomization("app", namespace="shop", serviceAccountName="admin", **PATIENT)
    world.api.put(admin)
    world.api.put(app)
    world.commit(root=[], app=[SHOP, admin, lingering(A), B], new=[])
    world.api.delete(address_of(app))
    world.run(60)
    precious = config_map("precious", "shop", OPT_OUT)
    world.commit(root=[precious])
    world.run(600)
    assert left(world, app, admin, B, SHOP, precious) == [address_of(SHOP), address_of(precious)]


def test_they_do_not_make_a_parent_wait_for_a_denied_child_for_good(world):
    moved = config_map("moved", "else")
    world.api.put(namespace("else"))
    world.api.put(BINDING | {"metadata": {"name": "tenant", "namespace": "else"}})
    world.commit(root=[SHOP, TEAM], team=[IN_SHOP, moved, ACCOUNT, BINDING], new=[])
    world.edit(NEW, suspend=True)
    with refusing(world, 403, "DELETE", "/prices"):
        world.commit(root=[], team=None, new=[moved])
        world.run(TIMEOUT)
    assert left(world, TEAM, SHOP, moved) == [address_of(moved)]


@pytest.mark.parametrize("beside", ["own account", "lingering object"])
def test_a_dependant_and_its_dependency_do_not_wait_for_each_other(world, beside):
    admin, base = service_account("admin", namespace=HOME), kustomization("base")
    world.api.put(admin)
    app = kustomization("app", serviceAccountName="admin", depends_on=[base], deletionPolicy="WaitForTermination")
    world.commit(
        root=[base, app], base=[IN_SHOP], app=[SHOP, admin if beside == "own account" else lingering(A)], new=[]
    )
    world.commit(root=[], base=None, app=None)
    world.run(3 * TIMEOUT)
    assert left(world, base, app, SHOP, IN_SHOP) == []


def test_a_dependency_waits_until_they_have_gone(world):
    base = kustomization("base", namespace="shop")
    patient = team(depends_on=[base], **PATIENT)
    world.commit(root=[base, patient], base=[ACCOUNT], team=[BINDING, lingering(IN_SHOP)], new=[])
    world.commit(root=[])
    let_go(world, IN_SHOP)
    world.run()
    assert world.deleted[-2:] == [address_of(BINDING), address_of(ACCOUNT)]


def test_a_binding_in_a_remote_cluster_stays_too(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    _, account, binding = tenant(HOME)
    world.api.put(account)
    spoke.api.put(binding)
    one = kustomization(
        "one", kubeConfig={"secretRef": {"name": "one"}}, serviceAccountName="tenant", annotations=PROTECTED
    )
    world.commit(root=[one], one=[binding, A], new=[])
    world.commit(root=[])
    assert spoke.data()
    world.approve(one)
    world.run()
    assert (world.live(one), spoke.data(), spoke.api.get(address_of(binding))) == (None, {}, None)
