"""Two references to a second cluster, whose watches lose events, with moves, drift and crashes in random order."""

import base64
import json
import random

import pytest

from kustos.api.names import REQUESTED_AT
from kustos.controller.inputs import clusters
from kustos.controller.reconciler.finalize import KUBECONFIG_WAIT
from kustos.kube.client import Cluster
from tests.simulation.api_model import Address, ApiModel, address_of
from tests.simulation.connection import Connection, Faults
from tests.simulation.history import seed_batches
from tests.simulation.manifests import HOME, INTERVAL, config_map, kustomization
from tests.simulation.world import World
from tests.support.manifests import manifest, namespace

APPS = ("one", "two")
ROOT = [kustomization(name, kubeConfig={"secretRef": {"name": name}}) for name in APPS]
NAMES = [f"map-{number}" for number in range(8)]
# The longest that an audit takes to find a lost event, and then an interval, with room for retries.
RECOVERY = 900


class Spoke:
    """The second cluster. It shares the first one's faults, and its connections end with the controller's process."""

    def __init__(self, world, monkeypatch):
        self.api, self.requests, self.deleted = ApiModel(world.now), [], []
        self.api.put(namespace(HOME))
        self.api.on_delete.append(lambda address, _obj, _asked: self.deleted.append(address.name))
        answer = self.api.answer
        self.api.answer = lambda request: self.requests.append(request) or answer(request)
        for name in APPS:
            data = {"value": base64.b64encode(kubeconfig(token=name).encode()).decode()}
            world.api.put(manifest("v1", "Secret", name, {"data": data}, namespace=HOME))
        monkeypatch.setattr(
            clusters, "Cluster", lambda config, **_: Cluster(config, Connection(world, self.api, config))
        )

    def data(self):
        return {address.name: each["data"] for address, each in self.api.all("configmaps").items()}

    def dry_runs(self):
        """Returns the names that were dry-run since the last call."""
        names = {each.path.rpartition("/")[2] for each in self.requests if "dryRun" in (each.params or ())}
        self.requests.clear()
        return names


def kubeconfig(token):
    return json.dumps(
        {
            "clusters": [{"name": "spoke", "cluster": {"server": "https://spoke.test"}}],
            "users": [{"name": "spoke", "user": {"token": token}}],
            "contexts": [{"name": "spoke", "context": {"cluster": "spoke", "user": "spoke"}}],
            "current-context": "spoke",
        }
    )


def folders(owners):
    return {"root": ROOT} | {app: [config_map(name) for name in owners if owners[name] == app] for app in APPS}


@pytest.mark.parametrize("seeds", seed_batches("0:6"), ids=lambda seeds: f"from-{seeds[0]}")
def test_it_converges_and_no_move_deletes(seeds, monkeypatch):
    for seed in seeds:
        with World(seed) as world:
            spoke, chance = Spoke(world, monkeypatch), random.Random(seed)
            owners, removed = {name: chance.choice(APPS) for name in NAMES}, set()
            world.commit(**folders(owners))
            world.faults = Faults(lose_event=0.3, freeze_watch=0.03)
            for _ in range(12):
                name = chance.choice(sorted(owners))
                match chance.choice(["move", "move", "remove", "drift", "drift", "vanish", "crash"]):
                    case "move":
                        owners[name] = chance.choice(APPS)
                    case "remove" if len(owners) > 2:
                        removed.add(name)
                        del owners[name]
                    case "drift" if live := spoke.api.get(address_of(config_map(name))):
                        spoke.api.put(live | {"data": {"value": "by hand"}})
                    case "vanish":
                        spoke.api.delete(address_of(config_map(name)))
                    case "crash":
                        world.crash(after_writes=chance.randrange(4), downtime=chance.uniform(0, 5))
                world.publish(folders(owners))
                world.run(chance.uniform(0, chance.choice([1, 30, INTERVAL])))
            world.faults = Faults()
            world.run(RECOVERY)
            assert set(spoke.deleted) <= removed, f"seed {seed}\n{world.story()}"
            assert spoke.data() == {name: {"value": "first"} for name in owners}, f"seed {seed}\n{world.story()}"


def test_a_restart_verifies_only_near_what_drifted_meanwhile(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    world.commit(**folders(dict.fromkeys(NAMES, "one")))
    world.run(1.5 * INTERVAL)
    spoke.dry_runs()
    world.crash(downtime=10)
    world.run(5)
    spoke.api.put(spoke.api.get(address_of(config_map("map-0"))) | {"data": {"value": "by hand"}})
    world.run()
    assert spoke.data()["map-0"] == {"value": "first"}
    assert spoke.dry_runs() == {"map-0"}


def test_a_kubeconfig_may_be_replaced_however_long_the_finalization_has_lasted(world, monkeypatch):
    spoke = Spoke(world, monkeypatch)
    world.commit(**folders({"map-0": "one"}))
    world.edit(ROOT[0], {"kustos/protect": "ConfigMap"})
    world.commit(root=ROOT[1:])
    secret = world.live(Address("secrets", HOME, "one"))
    for _ in range(2):
        world.run(INTERVAL)
        world.api.delete(address_of(secret))
        world.edit(ROOT[0], {REQUESTED_AT: str(world.now())})
        world.run(KUBECONFIG_WAIT - 5)
        world.api.put(secret)
    world.run()
    world.approve(ROOT[0])
    world.run()
    assert (spoke.data(), world.live(ROOT[0])) == ({}, None)
