"""The real controller on virtual time, with a model of the API server and of one source.

A test calls it like blocking code. Time passes only inside `run`.
"""

import asyncio
import random
from typing import NamedTuple

from kustos.actions.pins import rollback_target
from kustos.api.extensions import APPROVE_PRUNE, PIN
from kustos.api.kustomization import Kustomization
from kustos.api.names import PRUNE_DEFERRED, READY, SOURCE_GROUP
from kustos.api.prune_record import KEEP_PREFIX, approval_token, awaiting_approval
from kustos.controller.manager.wiring import Controller
from kustos.controller.settings import Settings
from kustos.kube.client import Cluster
from tests.simulation.api_model import Address, ApiModel, address_of, decode
from tests.simulation.connection import Connection, Faults
from tests.simulation.manifests import HOME, kustomization
from tests.simulation.source_model import Artifacts, Packs, Renders
from tests.support.manifests import manifest, namespace
from tests.support.virtual_time import VirtualClock, VirtualLoop

# What upstream would prune is pruned within this time.
PROMPTLY = 30
SOURCE, ROOT = Address("gitrepositories", HOME, "repo"), Address("kustomizations", HOME, "root")
FIXTURES = {SOURCE, ROOT, Address("namespaces", "", HOME)}


class Event(NamedTuple):
    time: float
    name: str
    reason: str
    message: str


class World:
    """It starts with the Kustomization `root`, which builds the folder `root`. Keywords go to `Settings`."""

    def __init__(self, seed=0, **settings):
        random.seed(seed)  # The controller's own jitter.
        self.random = random.Random(seed)
        self._runner = asyncio.Runner(loop_factory=VirtualLoop)
        self.now = self._runner.get_loop().time
        self.api = ApiModel(self.now)
        self.faults = Faults()
        self.settings = {"runtime_namespace": HOME, "watch_configs": False} | settings
        # The folders of each revision, and the revisions that can be downloaded.
        self.commits, self.artifacts = {}, set()
        self.revision = ""
        self.events = []
        # The addresses of all that the controller's requests have deleted, in order.
        self.deleted = []
        self.writes = 0
        self.controller = None
        self._crash_at, self._downtime = 0, 0
        self.connection = self._supervisor = None
        self.api.on_delete.append(lambda address, _obj, _asked: self.deleted.append(address))
        self.api.put(namespace(HOME))
        self.api.put(kustomization(ROOT.name))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._runner.close()

    # What people and machines do

    def run(self, seconds=PROMPTLY):
        """Lets time pass. The controller starts with the first call."""
        self._supervisor = self._supervisor or self._runner.get_loop().create_task(self._keep_running())
        self._runner.run(asyncio.wait([self._supervisor], timeout=seconds))
        if self._supervisor.done():
            self._supervisor.result()

    def run_until(self, condition):
        """Lets time pass in steps that are shorter than most requests."""
        deadline = self.now() + PROMPTLY
        while not condition():
            assert self.now() < deadline, "the condition never held"
            self.run(0.005)

    def publish(self, folders):
        """Makes these folders the source's next revision. No time passes."""
        self.revision = revision = f"rev{len(self.commits)}"
        self.commits[revision] = {path: list(objects) for path, objects in folders.items()}
        self.artifacts.add(revision)
        source = self.api.get(SOURCE) or manifest(f"{SOURCE_GROUP}/v1", "GitRepository", SOURCE.name, namespace=HOME)
        self.api.put(source | {"status": {"artifact": dict.fromkeys(("url", "revision", "digest"), revision)}})
        self.note(f"commit {revision}")

    def commit(self, **changes):
        """Publishes the last folders with these changes, where None removes one, and lets the controller work."""
        folders = self.commits.get(self.revision, {}) | changes
        self.publish({path: objects for path, objects in folders.items() if objects is not None})
        self.run()

    def edit(self, target, annotations=None, **spec):
        """Edits a live object by hand. An annotation that is None is removed."""
        obj = self.live(target)
        merged = obj["metadata"].get("annotations", {}) | (annotations or {})
        obj["metadata"]["annotations"] = {name: value for name, value in merged.items() if value is not None}
        self.api.put(obj | ({"spec": obj["spec"] | spec} if spec else {}))
        self.note(f"edit {address_of(obj)}: {annotations or ''} {spec or ''}")

    def approve(self, target, *, keep=False):
        """Does what `kustos approve` does. Returns the inventory ids that it approves."""
        ks = decode(self.api.objects[_address(target)], type=Kustomization)
        if ids := [ref.id for ref in awaiting_approval(ks)]:
            self.edit(target, {APPROVE_PRUNE: KEEP_PREFIX * keep + approval_token(ks.metadata.uid, ids)})
        return ids

    def roll_back(self, target):
        """Does what `kustos rollback` does. Returns the id of the kept revision."""
        kept = rollback_target(decode(self.api.objects[_address(target)], type=Kustomization)).kept
        self.edit(target, {PIN: kept})
        return kept

    def crash(self, *, after_writes=0, downtime=0):
        """Kills the controller now, or once the server has stored that many more of its writes. It then restarts."""
        self._crash_at, self._downtime = self.writes + after_writes, downtime
        if not after_writes and self.connection:
            self.connection.cut.set()

    def note(self, text):
        """Adds a line to the story that a failure shows."""
        self.events.append(Event(self.now(), "*", "", text))

    # What they see. A target is a manifest or an Address.

    def live(self, target):
        return self.api.get(_address(target))

    def condition(self, target, name=READY):
        conditions = self.live(target).get("status", {}).get("conditions", ())
        return next((each for each in conditions if each["type"] == name), {})

    def deferral(self, target):
        """The reason of a Kustomization's PruneDeferred condition, or None."""
        return self.condition(target, PRUNE_DEFERRED).get("reason")

    def inventory(self, target):
        return {each["id"] for each in self.live(target).get("status", {}).get("inventory", {}).get("entries", ())}

    def has_announced(self, text):
        return any(text in each.message for each in self.events if each.reason)

    def story(self, lines=80):
        return "\n".join(f"{at:8.2f} {name} {reason} {text}" for at, name, reason, text in self.events[-lines:])

    # For the controller and its connection

    def retain(self, uids):
        """As the recorder, it keeps nothing for a Kustomization."""

    def emit(self, ks, *, severity, reason, message, metadata=None):
        if not self.connection.cut.is_set():
            self.events.append(Event(self.now(), ks.metadata.name, str(reason), message))

    def count_write(self):
        self.writes += 1
        if self.writes == self._crash_at:
            self.connection.cut.set()

    async def _keep_running(self):
        while True:
            self.connection = Connection(self)
            self.controller = Controller(
                Settings(**self.settings),
                Cluster(self.connection.config, self.connection),
                self,
                clock=VirtualClock(),
                artifacts=Artifacts(self),
                renderer=Renders(),
                packer=Packs(),
            )
            async with asyncio.TaskGroup() as group:
                process = group.create_task(self.controller.run())
                await self.connection.cut.wait()
                process.cancel()
            self.controller = None
            self.note("crash")
            await asyncio.sleep(self._downtime)


def _address(target):
    return target if isinstance(target, Address) else address_of(target)
