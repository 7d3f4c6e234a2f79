"""Random histories with bad releases, pins and automatic rollbacks, beside every other extension."""

import base64
import json

import pytest

from kustos.actions.pins import rollback_target
from kustos.actions.runs import ActionFailed
from kustos.api.extensions import PIN
from kustos.api.kustomization import Kustomization
from kustos.api.refs import ObjectRef
from kustos.scheduler import State
from tests.simulation.api_model import INVALID, address_of, decode
from tests.simulation.history import History, history_of, seed_batches
from tests.simulation.referee import Referee, owner_of
from tests.simulation.repository import ANNOTATIONS, Repository
from tests.simulation.test_convergence import STEPS, calm_down, check_scheduler, mend, stay_still

DATA_KINDS = ("namespaces", "customresourcedefinitions", "kustomizations")
STALLED = {"conditions": [{"type": "Stalled", "status": "True"}]}
LENGTH = 16


class RiskyRepository(Repository):
    """Half of its children roll back by themselves, and each has any subset of the other extensions."""

    def add_child(self):
        child = super().add_child()
        child.spec["wait"] = self._chance(0.6)
        for annotation in (*ANNOTATIONS, {"kustos/protect": "Namespace"}):
            child.annotations |= annotation if self._chance(0.15) else {}
        child.annotations |= {"kustos/rollback": "on-failure"} if self._chance(0.5) else {}
        return child

    def release(self, *, bad):
        """Adds an object to a child, and edits one. A bad edit is refused by the server, or is never healthy."""
        self._previous = None
        self.add_object()
        if places := [(each, obj) for each in self.children for obj in each.objects if "data" in obj]:
            folder, obj = self.random.choice(places)
            flaw = self.random.choice([{"data": INVALID}, {"status": STALLED}]) if bad else {}
            folder.objects[folder.objects.index(obj)] = _sound(obj, self._name("value")) | flaw
        return ["a bad release" if bad else "a release"]

    def mend(self):
        super().mend()
        for folder in (self.root, *self.children):
            folder.objects = [_sound(obj, "mended") if "data" in obj else obj for obj in folder.objects]


class RollbackReferee(Referee):
    """A Kustomization that has gone back wants the objects of that earlier commit."""

    def __init__(self, world, repository):
        super().__init__(world, repository)
        self.pins = {}

    def saw_commit(self):
        super().saw_commit()
        # A pinned Kustomization whose folder cannot be built claims only the objects of its pin.
        self._forfeit |= {
            each
            for each, (folder, _) in self.wanted.items()
            if folder.broken and folder.address in self.pins and each not in self.pins[folder.address]
        }

    def objects_of(self, ks, kept_id):
        """The addresses that a kept revision lists."""
        for address, secret in self.world.api.all("secrets").items():
            if address.name == f"kustos-{ks['metadata']['uid']}-{kept_id}":
                (objects,) = json.loads(base64.b64decode(secret["data"]["files.tar.gz"])).values()
                return set(map(address_of, objects))
        return None

    def gone_back_to(self, address):
        """The objects of the kept revision that a Kustomization is applying. None if it follows its source."""
        ks = self.world.live(address)
        entries = _log_of(ks).get("entries") if ks and "deletionTimestamp" not in ks["metadata"] else None
        return self.objects_of(ks, entries[0]["kept"]) if entries and "via" in entries[0] else None

    def _objection(self, address, obj, is_direct):
        if address.plural == "secrets":
            owners = (
                each for each in self._kustomizations() if each["metadata"]["uid"] in obj["metadata"]["labels"].values()
            )
            named = any(address.name.rpartition("-")[2] in json.dumps(_log_of(each)) for each in owners)
            return "its Kustomization's log names it" if named else None
        earlier = self.gone_back_to(owner_of(obj)) if is_direct else None
        if earlier is not None:
            if address in earlier:
                return "its Kustomization has gone back to a revision that lists it"
            if address.plural in DATA_KINDS:
                return "a rollback keeps what holds data"
            if address in self.wanted and self.wanted[address][0].address == owner_of(obj):
                self._forfeit.add(address)
        return super()._objection(address, obj, is_direct)

    def _is_explained(self, address, mended):
        if address.plural == "secrets":
            return True  # A kept revision. One that a fault has left behind goes with the hourly sweep.
        earlier = None if mended else self.gone_back_to(owner_of(self.world.live(address)))
        if earlier is not None and (address in earlier or address.plural in DATA_KINDS):
            return True
        if earlier is not None and self._was_taken_over(address):
            return True
        return super()._is_explained(address, mended)

    def _was_taken_over(self, address):
        """Whether status says that an object is older than a release of its owner, and that is true."""
        obj = self.world.live(address)
        owner = self.world.live(owner_of(obj))
        said = self.world.condition(owner, "PruneDeferred").get("message", "")
        is_older = obj["metadata"]["creationTimestamp"] < _log_of(owner)["entries"][1]["time"]
        return is_older and f"{ObjectRef.of(obj)} is not pruned yet: it is older" in said

    def _is_unsettled(self):
        return bool(self.pins) or super()._is_unsettled()

    def flaps(self):
        """Lists the renders that were tried again after their rollback, with nothing else in between."""
        found = []
        for address, ks in self.world.api.all("kustomizations").items():
            entries = _log_of(ks).get("entries", [])
            asked = "reconcile.fluxcd.io/requestedAt" in ks["metadata"].get("annotations", {})
            for again, back, first in zip(entries, entries[1:], entries[2:], strict=False):
                if back.get("via") == "rollback" and again["digest"] == first["digest"] and not asked:
                    found.append(f"{address} tried {first['revision']} again")
        return found


class RiskyHistory(History):
    repository_type, referee_type = RiskyRepository, RollbackReferee

    def release(self):
        self._publish(self.repository.release(bad=False))

    def bad_release(self):
        self._publish(self.repository.release(bad=True))

    def pin(self):
        """Does what `kustos rollback` does, to one of the children that have somewhere to go."""
        targets = {}
        for address in {each.address for each in self.repository.children} & self.world.api.objects.keys():
            try:
                targets[address] = rollback_target(decode(self.world.api.objects[address], type=Kustomization))
            except ActionFailed:
                continue
        if targets:
            address = self.random.choice(sorted(targets))
            self.world.edit(address, {PIN: targets[address].kept})
            self.referee.pins[address] = self.referee.objects_of(self.world.live(address), targets[address].kept)
            self.referee.saw_commit()

    def unpin(self):
        for address in self.referee.pins.keys() & self.world.api.objects.keys():
            self.world.edit(address, {PIN: None})
        self.referee.pins.clear()

    def mend(self):
        self.unpin()
        super().mend()


RISKY_STEPS = [*STEPS, *[RiskyHistory.release, RiskyHistory.bad_release, RiskyHistory.pin] * 4, RiskyHistory.unpin]


@pytest.mark.parametrize("seeds", seed_batches("0:20"), ids=lambda seeds: f"from-{seeds[0]}")
def test_going_back_deletes_nothing_wanted_never_flaps_and_ends_at_the_source(seeds):
    ways_back = set()
    for seed in seeds:
        with history_of(seed, RiskyHistory, keep_revisions=3) as history:
            world, random = history.world, history.random
            world.run(10)
            for _ in range(LENGTH):
                step = random.choice(RISKY_STEPS)
                getattr(history, step.__name__)()
                world.run(random.uniform(0, random.choice([0.2, 5, 30])))
                check_scheduler(world, *State)
                assert not history.referee.flaps(), history.referee.flaps()
            calm_down(history)
            mend(history)
            stay_still(history)
            ways_back |= {each.reason for each in world.events} & {"Pinned", "RolledBack"}
    assert len(seeds) < 10 or ways_back == {"Pinned", "RolledBack"}


def _sound(obj, value):
    return {name: part for name, part in obj.items() if name != "status"} | {"data": {"value": value}}


def _log_of(ks):
    history = ks.get("status", {}).get("history") or [{}]
    return json.loads(history[0].get("metadata", {}).get("kustos/changes", "{}"))
