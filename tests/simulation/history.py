"""A random history: a World, a Repository that changes, a Referee, and the steps that can happen to them.

To add a feature, give `Repository` a step or an annotation for it, say in `Repository.wanted` what it makes the
cluster hold, and undo it in `Repository.mend`. What people do to the cluster itself is a step of `History`.
"""

import contextlib
import os
import random

from kustos.api.names import REQUESTED_AT
from tests.simulation.connection import Faults
from tests.simulation.referee import Referee
from tests.simulation.repository import Repository
from tests.simulation.world import ROOT, World


def seed_batches(default, size=10):
    """Splits the seeds into one range for each test. KUSTOS_TEST_SEEDS=FIRST:END replaces the default."""
    seeds = range(*map(int, os.environ.get("KUSTOS_TEST_SEEDS", default).split(":")))
    return [seeds[start : start + size] for start in range(0, len(seeds), size)]


@contextlib.contextmanager
def history_of(seed, kind=None, **settings):
    """Yields a history at its first commit. A failure gets the seed and the story."""
    with World(seed, concurrent=(1, 2, 4)[seed % 3], **settings) as world:
        try:
            yield (kind or History)(world, seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}\n{world.story()}") from None


class History:
    repository_type, referee_type = Repository, Referee

    def __init__(self, world, seed):
        self.world = world
        # Each has a generator of its own, so that the commits do not depend on what the controller does.
        self.random = random.Random(f"steps {seed}")
        self.repository = self.repository_type(random.Random(f"commits {seed}"))
        self.referee = self.referee_type(world, self.repository)
        world.edit(ROOT, wait=self.random.random() < 0.3)
        self._publish([])

    def commit(self):
        self._publish(self.repository.change_files())

    def change_settings(self):
        self._publish(self.repository.change_settings())

    def mend(self):
        self.repository.mend()
        self._publish(["mend"])

    def approve(self):
        for address in self.world.api.all("kustomizations"):
            self.referee.approved.update(self.world.approve(address))

    def tamper(self):
        if maps := self.world.api.all("configmaps"):
            address = self.random.choice(list(maps))
            self.world.note(f"tamper with {address}")
            if self.random.random() < 0.5:
                self.world.api.delete(address)
            else:
                self.world.api.put(maps[address] | {"data": {"value": "by hand"}})

    def request(self):
        address = self.random.choice(list(self.world.api.all("kustomizations")))
        self.world.edit(address, {REQUESTED_AT: str(self.random.random())})

    def crash(self):
        self.world.crash(after_writes=self.random.choice([0, 0, 1, 2, 3, 5, 8]), downtime=self.random.uniform(0, 5))

    def change_weather(self):
        self.world.faults = Faults(*(self.random.choice([0, 0, rate]) for rate in (0.3, 0.03, 0.15, 0.1, 0.1)))
        self.world.note(str(self.world.faults))

    def restart_server(self):
        self.world.note("the API server restarts")
        self.world.api.restart(starting_for=self.random.uniform(0, 5))

    def _publish(self, changes):
        self.world.note(", ".join(changes))
        self.world.publish(self.repository.folders())
        self.referee.saw_commit()
