"""An API server that fails, starts or lags behind makes a deletion wait, and changes no decision."""

from tests.simulation.connection import Faults
from tests.simulation.manifests import INTERVAL, tenant
from tests.simulation.test_guards import IN_SHOP, TEAM, deleted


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
