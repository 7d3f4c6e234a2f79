"""One bad release, undone by a pin or automatically, under every combination of the other extensions."""

import itertools

import pytest

from kustos.api.extensions import IGNORE_WINDOW, PIN
from tests.simulation.api_model import address_of
from tests.simulation.manifests import config_map, kustomization
from tests.simulation.test_rollback_guards import ON_FAILURE, SHUT, failing
from tests.simulation.world import World

LIMIT, PROTECT = "kustos/prune-limit", "kustos/protect"
SWITCHES = [
    SHUT,
    {LIMIT: "0"},
    {PROTECT: "ConfigMap"},
    {"kustos/limit-to-namespace": "true"},
    {"kustos/wait-for": "ConfigMap"},
    {"kustos/depends-on": "[{apiVersion: v1, kind: ConfigMap, name: needed}]"},
]
EDITED, REMOVED, ADDED = map(config_map, ("edited", "removed", "added"))


@pytest.mark.parametrize("drift", ["correct", "watch", "report"])
@pytest.mark.parametrize("by_hand", [True, False], ids=["pin", "automatic"])
def test_it_goes_back_stays_there_and_returns_to_the_source(by_hand, drift):
    for chosen in itertools.product(*(({}, each) for each in SWITCHES)):
        annotations = {name: value for each in chosen for name, value in each.items()} | {"kustos/drift": drift}
        with World(keep_revisions=3) as world:
            try:
                play(world, annotations, by_hand)
            except AssertionError as error:
                raise AssertionError(f"with {annotations}: {error}\n{world.story()}") from None


def play(world, annotations, by_hand):
    annotations = annotations | ({} if by_hand else ON_FAILURE)
    app = kustomization("app", annotations=annotations, wait="kustos/wait-for" not in annotations)
    needs_approval = LIMIT in annotations or PROTECT in annotations
    world.api.put(config_map("needed"))
    world.api.put(app)

    def settle():
        """Lets the controller work, and approves a prune if one is held. Returns whether one was."""
        world.run(5)
        if held := bool(world.approve(app)):
            world.run(5)
        return held

    def release(*objects):
        world.publish({"root": [], "app": objects})
        world.edit(app, {IGNORE_WINDOW: world.revision})
        return settle()

    def values():
        return [live and live["data"]["value"] for live in map(world.live, (EDITED, REMOVED, ADDED))]

    release(EDITED, REMOVED)
    assert release(failing(EDITED), ADDED) == needs_approval
    if by_hand:
        world.roll_back(app)
    assert settle() == needs_approval
    assert values() == ["first", "first", None]
    assert world.condition(app)["reason"] == ("ReconciliationSucceeded" if by_hand else "RolledBack")

    # Neither a restart nor a commit that leaves the files alone brings the release back.
    world.api.put(world.live(EDITED) | {"data": {"value": "drifted"}})
    world.crash()
    release(failing(EDITED), ADDED)
    assert values() == ["drifted" if annotations["kustos/drift"] == "report" else "first", "first", None]

    world.edit(app, {PIN: None}, suspend=True)
    world.publish({"root": [], "app": [EDITED | {"data": {"value": "fixed"}}, REMOVED, ADDED]})
    world.run(1)
    world.edit(app, {IGNORE_WINDOW: world.revision}, suspend=False)
    settle()
    assert values() == ["fixed", "first", "first"]
    assert (world.condition(app)["status"], world.condition(app, "Pinned")) == ("True", {})
    assert [each for each in world.deleted if each.plural != "secrets"] == [address_of(REMOVED), address_of(ADDED)]
