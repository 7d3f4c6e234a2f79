"""A restart changes no decision: wherever the controller is killed, the same objects are deleted."""

import os
import random

import pytest

from tests.simulation import test_guards, test_rollback_guards
from tests.simulation.history import History, history_of, seed_batches
from tests.simulation.manifests import TIMEOUT
from tests.simulation.world import World

SCENARIOS = {
    name: each for name, each in (vars(test_guards) | vars(test_rollback_guards)).items() if name.startswith("test_")
}
# With further seeds, a crash is tried after every single write.
STRIDE = 1 if "KUSTOS_TEST_SEEDS" in os.environ else 5
STEPS = [*[History.commit] * 5, History.change_settings]
LENGTH = 6


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_guard_holds_whichever_write_is_the_last_before_a_crash(name):
    with World() as steady:
        SCENARIOS[name](steady)
    for write in range(steady.writes, 0, -STRIDE):
        with World(seed=write) as world:
            world.crash(after_writes=write)
            try:
                SCENARIOS[name](world)
            except AssertionError as error:
                raise AssertionError(f"with a crash after write {write}: {error}\n{world.story()}") from None


@pytest.mark.parametrize("seeds", seed_batches("0:10"), ids=lambda seeds: f"from-{seeds[0]}")
def test_a_restart_at_each_step_of_a_random_history_gives_the_same_deletions(seeds):
    for seed in seeds:
        with history_of(seed) as history:
            steady = list(play(history, lambda _step: None))
        with history_of(seed) as history:
            choose = random.Random(seed).randint

            def crash(step, world=history.world, steady=steady, choose=choose):
                world.crash(after_writes=choose(0, steady[step][1]), downtime=choose(0, 3))

            for step, (deleted, _) in enumerate(play(history, crash)):
                assert deleted == steady[step][0], f"step {step} deleted {deleted}, not {steady[step][0]}"


def play(history, before_step):
    """Lets each commit take its full effect. Yields what it deleted, and how many writes it began with."""
    world = history.world
    world.run(2 * TIMEOUT)
    for step in range(LENGTH):
        deletions, writes = len(world.deleted), world.writes
        before_step(step)
        history.random.choice(STEPS)(history)
        world.run(20)
        writes = world.writes - writes
        world.run(3 * TIMEOUT)
        assert not history.referee.wrong_deletions, history.referee.wrong_deletions
        yield sorted(world.deleted[deletions:]), writes
