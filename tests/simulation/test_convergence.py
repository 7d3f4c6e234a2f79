"""Commits, edits, lost events, errors and crashes in random order, with a referee for every deletion."""

import pytest

from kustos.api.meta import Key
from kustos.scheduler import State
from tests.simulation.connection import Faults
from tests.simulation.history import History, history_of, seed_batches
from tests.simulation.manifests import INTERVAL

STEPS = [
    *[History.commit] * 7,
    *[History.crash, History.change_weather] * 2,
    *(History.change_settings, History.approve, History.tamper, History.request, History.restart_server),
]
LENGTH = 14
RECOVERY = 900


@pytest.mark.parametrize("seeds", seed_batches("0:40"), ids=lambda seeds: f"from-{seeds[0]}")
def test_it_deletes_nothing_wanted_and_explains_all_that_stays(seeds):
    for seed in seeds:
        with history_of(seed) as history:
            shake(history)
            calm_down(history)
            mend(history)
            stay_still(history)


def shake(history):
    world, random = history.world, history.random
    world.run(random.choice([0.2, 5, 5]))
    for _ in range(LENGTH):
        random.choice(STEPS)(history)
        world.run(random.uniform(0, random.choice([0.2, 2, 5, 30])))
        check_scheduler(world, *State)


def calm_down(history):
    """The faults end, and whatever is broken, suspended or held stays so."""
    history.world.faults = Faults()
    wait_until_none(history, history.referee.unexplained)


def mend(history):
    history.mend()
    wait_until_none(history, history.referee.differences, meanwhile=history.approve)


def stay_still(history):
    world = history.world
    mutations = world.api.mutations
    world.run(1.1 * INTERVAL)
    assert world.api.mutations == mutations, "it kept changing a converged cluster"
    assert not history.referee.differences(), history.referee.differences()
    assert set(world.controller.states) == {Key(*address[1:]) for address in world.api.all("kustomizations")}
    check_scheduler(world, State.WAITING, State.QUEUED, State.RUNNING)
    assert not world.has_announced("internal error")


def wait_until_none(history, problems, meanwhile=lambda: None):
    for _ in range(RECOVERY // 15):
        history.world.run(15)
        assert not history.referee.wrong_deletions, history.referee.wrong_deletions
        if not problems():
            return
        meanwhile()
    raise AssertionError(problems())


def check_scheduler(world, *states):
    if controller := world.controller:
        assert all(controller.scheduler.schedule.state(key) in states for key in controller.states)
        assert 0 <= controller.scheduler.busy_workers <= world.settings["concurrent"]
        assert controller.healthy
