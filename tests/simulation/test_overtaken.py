"""A reconciliation that the next commit overtakes before its prune."""

import pytest

from kustos.api.meta import Key
from tests.simulation.manifests import HOME
from tests.simulation.source_model import TYPO
from tests.simulation.test_guards import OLD, A, B, deleted


@pytest.mark.parametrize("newer", [[A, B], [A, B, TYPO]], ids=["reverted", "broken"])
def test_it_does_not_prune_what_that_commit_may_have_again(world, newer):
    world.commit(root=[OLD], old=[A, B])
    world.publish({"root": [OLD], "old": [A]})
    while world.revision not in (world.controller.states[Key(HOME, "old")].progress.source or ()):
        world.run(0.001)
    world.commit(old=newer)
    world.commit(old=[A, B])
    assert deleted(world)
