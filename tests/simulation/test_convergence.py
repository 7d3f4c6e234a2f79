"""The real controller on virtual time: commits, edits, deletions, lost events, errors and crashes in random order.

KUSTOS_TEST_SEEDS=FIRST:END runs other seeds.
"""

import asyncio
import os
import random

import pytest
import structlog

from kustos.api.meta import Key
from kustos.api.names import OWNER_NAME, REQUESTED_AT
from kustos.api.refs import ObjectRef
from kustos.controller.manager.wiring import Controller
from kustos.controller.settings import Settings
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig
from kustos.scheduler import State
from tests.simulation.api_model import ApiModel, Faults, now
from tests.simulation.repository_model import HOME, INTERVAL, Artifacts, Renders, Repository, key_of, kustomization
from tests.support.virtual_time import VirtualClock, run_virtually

SEEDS = range(*map(int, os.environ.get("KUSTOS_TEST_SEEDS", "0:100").split(":")))
SEEDS_PER_TEST = 20
STEPS = 12
RECOVERY = 900
SOURCE, ROOT = ("gitrepositories", HOME, "repo"), ("kustomizations", HOME, "root")
FIXTURES = {SOURCE, ROOT, ("namespaces", "", HOME)}


class World:
    def __init__(self, seed):
        random.seed(seed)  # The controller's own jitter.
        self.random = random.Random(seed)
        self.api = ApiModel(self.random, self._deleting)
        self.repository = Repository(self.random)
        self.published = {}
        self.events = []
        self.wrongly_deleted = []
        self.controller = self.task = None

    def retain(self, uids):
        """As the recorder, it keeps nothing for a Kustomization."""

    def emit(self, ks, *, severity, reason, message, metadata=None):
        self.events.append((now(), ks.metadata.name, severity, str(reason), message))

    def _deleting(self, key):
        if key in FIXTURES or key in self.repository.desired():
            self.wrongly_deleted.append((now(), key))

    async def start(self):
        settings = Settings(concurrent=self.random.choice([1, 2, 4]), runtime_namespace=HOME, watch_configs=False)
        self.settings = settings
        cluster = Cluster(ClusterConfig("http://model"), self.api)
        self.controller = Controller(
            settings,
            cluster,
            self,
            clock=VirtualClock(),
            artifacts=Artifacts(self.published, self.api),
            renderer=Renders(),
        )
        self.task = asyncio.create_task(self.controller.run())

    async def kill(self):
        self.task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await self.task

    def publish(self):
        self.revision = f"rev{len(self.published)}"
        self.published[self.revision] = self.repository.folders()
        source = self.api.get(SOURCE) or {"metadata": {"name": "repo", "namespace": HOME}}
        artifact = {"url": self.revision, "revision": self.revision, "digest": self.revision}
        self.api.put(SOURCE, {**source, "status": {"artifact": artifact}})

    async def commit(self):
        self.repository.change()
        self.publish()

    async def commit_broken(self):
        self.repository.change()
        self.repository.break_a_folder()
        self.publish()
        await asyncio.sleep(self.random.uniform(0, 40))
        self.repository.broken = None
        self.publish()

    async def tamper(self):
        if maps := self.api.all("configmaps"):
            key = self.random.choice(list(maps))
            if self.random.random() < 0.5:
                self.api.delete(key)
            else:
                self.api.put(key, {**maps[key], "data": {"value": "by hand"}})

    async def request(self):
        key, obj = self.random.choice(list(self.api.all("kustomizations").items()))
        obj["metadata"]["annotations"] = {REQUESTED_AT: str(self.random.random())}
        self.api.put(key, obj)

    async def crash(self):
        await self.kill()
        await asyncio.sleep(self.random.uniform(0, 5))
        await self.start()

    async def change_weather(self):
        self.api.faults = Faults(*(self.random.choice([0, 0, rate]) for rate in (0.3, 0.03, 0.15, 0.1, 0.1)))

    async def restart_server(self):
        self.api.restart()

    def differences(self):
        desired, problems = self.repository.desired(), []
        for key, (owner, obj) in desired.items():
            live = self.api.get(key)
            content = {name: value for name, value in obj.items() if name != "metadata"}
            if not live or not content.items() <= live.items() or live["metadata"]["labels"][OWNER_NAME] != owner:
                problems.append(f"{key} is not as {owner} wants it: {live}")
        # A finalization that runs out of time may leave an object, but never without saying so.
        left = "".join(message for *_, message in self.events if "is left in place" in message)
        extras = self.api.objects.keys() - desired.keys() - FIXTURES
        problems += [f"{key} is abandoned" for key in extras if f"/{key[2]} is left in place" not in left]
        for key, obj in self.api.all("kustomizations").items():
            status = obj.get("status", {})
            ready = [each for each in status.get("conditions", ()) if each["type"] != "Healthy"]
            state = (
                [each["status"] for each in ready],
                status.get("lastAppliedRevision"),
                status.get("observedGeneration"),
            )
            if state != (["True"], self.revision, obj["metadata"]["generation"]):
                problems.append(f"{key} is not Ready at {self.revision}: {ready}")
            if obj["metadata"].get("annotations", {}).get(REQUESTED_AT) != status.get("lastHandledReconcileAt"):
                problems.append(f"{key} has a request that was not handled")
            inventory = {entry["id"] for entry in status.get("inventory", {}).get("entries", ())}
            if inventory != {ObjectRef.of(each).id for owner, each in desired.values() if owner == key[2]}:
                problems.append(f"{key} has the inventory {inventory}")
        return problems

    def check_scheduler(self, *states):
        assert not self.task.done(), self.task.exception()
        scheduler = self.controller.scheduler
        assert all(scheduler.schedule.state(key) in states for key in self.controller.states)
        assert 0 <= scheduler.busy_workers <= self.settings.concurrent
        assert self.controller.healthy


async def simulate(seed):
    world = World(seed)
    world.api.put(("namespaces", "", HOME), {"metadata": {"name": HOME}})
    root = kustomization("root", "root", wait=world.random.random() < 0.3)
    world.api.put(key_of(root), root)
    world.publish()
    await world.start()
    try:
        await shake(world)
        await let_recover(world)
    except AssertionError as error:
        story = "\n".join(" ".join(event) for event in world.events[-40:])
        raise AssertionError(f"seed {seed}: {error}\n{world.repository.story}\n{story}") from None
    finally:
        await world.kill()


async def shake(world):
    steps = [
        *[world.commit] * 5,
        *(world.commit_broken, world.tamper, world.request, world.crash, world.restart_server),
        *[world.change_weather] * 2,
    ]
    for _ in range(STEPS):
        await asyncio.sleep(world.random.uniform(0, world.random.choice([0.2, 2, 2, 30])))
        await world.random.choice(steps)()
        world.check_scheduler(*State)


async def let_recover(world):
    world.api.faults = Faults()
    for _ in range(RECOVERY // 10):
        await asyncio.sleep(10)
        if not world.differences():
            break
    assert not world.wrongly_deleted, f"deleted while still desired: {world.wrongly_deleted}"
    assert not world.differences(), world.differences()

    mutations = world.api.mutations
    await asyncio.sleep(2.2 * INTERVAL)
    assert world.api.mutations == mutations, "it kept changing a converged cluster"
    assert not world.differences(), world.differences()
    assert set(world.controller.states) == {Key(*key[1:]) for key in world.api.all("kustomizations")}
    world.check_scheduler(State.WAITING, State.QUEUED, State.RUNNING)
    assert not [event for event in world.events if "internal error" in event[-1]]


@pytest.fixture
def no_crashes():
    def drop_all_but_crashes(_logger, _method, line):
        if line.get("exc_info"):
            crashes.append(structlog.processors.format_exc_info(None, None, line))
        raise structlog.DropEvent

    crashes = []
    structlog.configure(processors=[drop_all_but_crashes])
    yield
    structlog.reset_defaults()
    assert not crashes


@pytest.mark.parametrize("first", SEEDS[::SEEDS_PER_TEST])
def test_it_converges_and_deletes_nothing_that_is_desired(first, no_crashes):
    for seed in range(first, min(first + SEEDS_PER_TEST, SEEDS.stop)):
        run_virtually(simulate(seed))
