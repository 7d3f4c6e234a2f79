"""An API server that fails, starts or lags behind makes a deletion wait, and changes no decision."""

import asyncio
import contextlib

import pytest

from kustos.api.names import REQUESTED_AT
from kustos.prune.stale import StaleReader
from tests.simulation.api_model import address_of, refusal
from tests.simulation.connection import Faults
from tests.simulation.manifests import INTERVAL, OPT_OUT, custom, tenant
from tests.simulation.test_guards import IN_SHOP, NEW, OLD, SHOP, TEAM, WIDGETS, A, B, deleted, owner
from tests.simulation.world import ROOT, World


@contextlib.contextmanager
def refusing(world, code, method, path):
    """Refuses the requests whose path ends in this way."""

    def answer(request):
        if request.method == method and request.path.endswith(path):
            raise refusal(code, "")
        return usual(request)

    usual, world.api.answer = world.api.answer, answer
    yield
    world.api.answer = usual


def test_a_tenant_keeps_its_account_while_the_watch_has_yet_to_show_its_deletion(world):
    world.commit(root=[*tenant("shop"), TEAM], team=[IN_SHOP])
    world.publish({"root": [], "team": [IN_SHOP]})
    world.run(0.001)  # The commit is heard.
    world.faults = Faults(lose_event=1)
    world.run(10)
    assert deleted(world, TEAM)
    world.faults = Faults()
    world.run(5 * INTERVAL)
    assert deleted(world, *tenant("shop"), TEAM, IN_SHOP)


@pytest.mark.parametrize("code", [401, 429, 500, 503])
@pytest.mark.parametrize("step", [("DELETE", "/prices"), ("GET", "/prices")])
def test_a_tenant_keeps_its_account_while_the_server_fails_its_requests(world, code, step):
    world.commit(root=[*tenant("shop"), TEAM], team=[IN_SHOP])
    with refusing(world, code, *step):
        world.commit(root=[], team=None)
        world.run(INTERVAL)
        assert deleted(world, TEAM)
    world.run(INTERVAL)
    assert deleted(world, *tenant("shop"), TEAM, IN_SHOP)


def test_a_deleted_kustomization_spares_what_has_moved_in_a_commit_that_the_watch_has_yet_to_show(world):
    world.api.put(OLD)
    world.commit(root=[NEW], old=[A, B], new=[])
    world.faults = Faults(lose_event=1)
    world.publish({"root": [NEW], "old": [], "new": [A]})
    world.run(1)
    world.faults = Faults()
    world.api.delete(address_of(OLD))
    world.run()
    assert deleted(world, B)
    assert owner(world, A) == "new"


@pytest.mark.parametrize("code", [401, 403, 404, 500])
def test_a_source_that_cannot_be_read_does_not_count_as_gone(code):
    with World(direct_source_fetch=True) as world:
        world.api.put(OLD)
        world.commit(root=[], old=[A, B], new=[A])
        with refusing(world, code, "GET", "/gitrepositories/repo"):
            world.api.put(NEW)
            world.api.delete(address_of(OLD))
            world.run()
        world.run(INTERVAL)
        assert deleted(world, B)
        assert owner(world, A) == "new"


@pytest.mark.parametrize("staying", [SHOP, WIDGETS], ids=["the CRD leaves", "the Namespace leaves"])
@pytest.mark.parametrize("hidden_by", ["a starting server", "a gateway's 404"])
def test_contents_that_opt_out_are_not_overlooked(world, staying, hidden_by):
    world.commit(root=[SHOP, WIDGETS, custom("Widget", "w", "shop", OPT_OUT)])
    world.commit(root=[SHOP, WIDGETS])
    if hidden_by == "a starting server":
        world.api.restart(starting_for=20)
        world.commit(root=[staying])
    else:
        with refusing(world, 404, "GET", "/widgets"):
            world.commit(root=[staying])
    world.run(INTERVAL)
    assert deleted(world)
    assert "opts out" in world.condition(ROOT, "PruneDeferred")["message"]


def test_an_object_moves_to_a_new_child_that_a_starting_server_has_denied(world):
    world.commit(root=[OLD], old=[A, B])
    world.api.restart(starting_for=10)
    with refusing(world, 403, "PATCH", "/kustomizations/new"):
        world.publish({"root": [OLD, NEW], "old": [], "new": [A]})
        world.run(10)
    world.run(INTERVAL)
    assert deleted(world, B)
    assert owner(world, A) == "new"


def test_a_deferral_ends_if_the_new_owner_applies_while_the_old_one_is_looking(world, monkeypatch):
    async def then_apply(reader, stale):
        found = await read(reader, stale)
        monkeypatch.setattr(StaleReader, "read", read)
        world.edit(NEW, suspend=False)
        await asyncio.sleep(1)
        return found

    read = StaleReader.read
    world.api.put(NEW)
    world.commit(root=[OLD], old=[A], new=[])
    world.edit(NEW, suspend=True)
    world.commit(old=[], new=[A])
    world.run(INTERVAL)
    monkeypatch.setattr(StaleReader, "read", then_apply)
    world.edit(OLD, {REQUESTED_AT: "now"})
    world.run(5)
    assert (owner(world, A), world.deferral(OLD)) == ("new", None)
