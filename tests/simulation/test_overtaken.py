"""A reconciliation that the next commit overtakes before its prune."""

import pytest

from tests.simulation.manifests import config_map
from tests.simulation.source_model import TYPO
from tests.simulation.test_guards import A, B, deleted

# Applying these takes long enough for the next commit to be heard of.
FILLERS = [config_map(f"filler-{number}") for number in range(20)]


@pytest.mark.parametrize("newer", [[A, B], [A, B, TYPO]], ids=["reverted", "broken"])
def test_it_does_not_prune_what_that_commit_may_have_again(world, newer):
    world.commit(root=[A, B])
    world.publish({"root": [A, *FILLERS]})
    while not world.live(FILLERS[0]):
        world.run(0.001)
    world.commit(root=newer)
    assert world.live(B)
    world.commit(root=[A, B])
    assert deleted(world, *FILLERS)
