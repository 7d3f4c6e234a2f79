"""What a pin or an automatic rollback must not delete, and what must not stop one.

test_restarts.py plays every test of this file again with crashes, so each takes `world` and nothing else.
"""

from kustos.api.extensions import PIN
from tests.simulation.manifests import TIMEOUT, config_map, custom, kustomization
from tests.simulation.test_guards import WIDGET, WIDGETS, A, B, C, deleted, owner
from tests.simulation.world import ROOT

ON_FAILURE = {"kustos/rollback": "on-failure"}
SHUT = {"kustos/windows": "0 0 1 6 * 1m UTC"}
OLD, APP = kustomization("old"), kustomization("app", annotations=ON_FAILURE, wait=True)


def failing(obj):
    return obj | {"data": {"value": "bad"}, "status": {"conditions": [{"type": "Stalled", "status": "True"}]}}


def never_ready(obj):
    return obj | {"data": {"value": "bad"}, "status": {"conditions": [{"type": "Reconciling", "status": "True"}]}}


def is_back(world, obj):
    return world.live(obj)["data"] == obj["data"]


def test_a_rollback_keeps_what_the_bad_release_only_took_over(world):
    by_hand = config_map("by-hand")
    world.api.put(config_map("by-hand"))
    world.commit(root=[OLD, APP], old=[B], app=[A])
    world.commit(old=[], app=[failing(A), B, C, by_hand])
    assert world.condition(APP)["reason"] == "RolledBack"
    assert deleted(world, C)
    assert "older than the release" in world.condition(APP, "PruneDeferred")["message"]
    world.commit(old=[B], app=[A])
    assert deleted(world, C, by_hand)
    assert owner(world, B) == "old"


def test_what_moves_into_a_pinned_kustomization_waits_for_the_end_of_the_pin(world):
    world.commit(root=[OLD, APP], old=[B], app=[A])
    world.commit(app=[A, C])
    world.roll_back(APP)
    world.run()
    world.commit(old=[], app=[A, B])
    assert world.deferral(OLD) == "Transferring"
    world.edit(APP, {PIN: None})
    world.run()
    assert deleted(world, C)
    assert (owner(world, B), world.deferral(OLD)) == ("app", None)


def test_the_child_of_a_parent_that_went_back_prunes_what_its_bad_spec_added(world):
    world.edit(ROOT, ON_FAILURE, wait=True)
    world.commit(root=[A, kustomization("child", "v1")], v1=[B], v2=[B, C])
    world.commit(root=[never_ready(A), kustomization("child", "v2")])
    world.run(2 * TIMEOUT)
    assert world.condition(ROOT)["reason"] == "RolledBack"
    assert deleted(world, C)


def test_a_window_that_shuts_during_the_health_check_does_not_leave_the_release_unjudged(world):
    world.commit(root=[APP], app=[A])
    world.commit(app=[never_ready(A), B])
    world.edit(APP, SHUT)
    world.run(2 * TIMEOUT)
    assert is_back(world, A)
    assert deleted(world, B)


def test_an_api_server_that_is_starting_starts_no_rollback_but_an_unknown_kind_does(world):
    world.commit(root=[APP, WIDGETS], app=[A])
    world.api.restart(starting_for=10)
    world.commit(app=[A, WIDGET])
    world.run()
    assert world.condition(APP)["status"] == "True"
    world.commit(app=[A, WIDGET, custom("Typo", "t")])
    assert world.condition(APP)["reason"] == "RolledBack"
