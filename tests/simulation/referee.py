"""Judges a random history in both directions: nothing wanted is deleted, and nothing unwanted stays unexplained.

It goes by the repository and by what a user can see in the cluster, and shares no code with the prune decision.
"""

from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE, PRUNE_DEFERRED, REQUESTED_AT
from kustos.api.refs import ObjectRef
from tests.simulation.api_model import Address, containers_of
from tests.simulation.manifests import OPT_OUT
from tests.simulation.repository import PROTECT, PRUNE_LIMIT
from tests.simulation.world import FIXTURES


class Referee:
    def __init__(self, world, repository):
        self.world, self.repository = world, repository
        self.wrong_deletions = []
        # Inventory ids.
        self.approved = set()
        self.wanted = {}
        # Objects whose deletion is no fault, even if they are wanted now.
        self._forfeit = set()
        # Kustomizations that leave their objects behind, as their spec asks.
        self._orphaning = set()
        world.api.on_delete.append(self._judge_deletion)

    def saw_commit(self):
        before, self.wanted = self.wanted, self.repository.wanted()
        self._forfeit |= before.keys() - self.wanted.keys()
        self._orphaning |= {each.address for each in self.repository.children if not each.spec["prune"]}
        self._forfeit |= {each for each, (folder, _) in self.wanted.items() if self._is_unforeseeable(each, folder)}

    def _is_unforeseeable(self, address, folder):
        """Whether a wanted object falls under the limits that docs/deletion.md states."""
        live, ks = self.world.live(address), self.world.live(folder.address)
        if not live:
            # It was not there to be seen when its Namespace or CRD left the source.
            return bool(self._forfeit.intersection(containers_of(address)))
        is_suspended = folder.spec.get("suspend") or (ks and ks["spec"].get("suspend"))
        return owner_of(live) != folder.address and folder.broken and bool(is_suspended)

    # Nothing wanted is deleted

    def _judge_deletion(self, address, obj, asked):
        if address.plural == "kustomizations" and obj["spec"].get("suspend"):
            self._orphaning.add(address)
        if objection := self._objection(address, obj, is_direct=address == asked):
            self.wrong_deletions.append(f"{address} was deleted at {self.world.now():.2f}, but {objection}")
            self.world.note(self.wrong_deletions[-1])

    def _objection(self, address, obj, is_direct):
        # The contents of a Namespace or a CRD are protected by an inventory, or by an opt-out.
        is_tracked = is_direct or any(ObjectRef.of(obj).id in self.world.inventory(ks) for ks in self._kustomizations())
        if address in FIXTURES or (address in self.wanted and address not in self._forfeit and is_tracked):
            return "it is wanted"
        if _opts_out(obj) and (is_direct or address not in self._forfeit):
            return "it opts out"
        if not is_direct:
            return None
        owner = self.world.live(owner_of(obj))
        spec = owner["spec"] if owner else {}
        if not spec.get("prune") or (spec.get("suspend") and "deletionTimestamp" in owner["metadata"]):
            return "its Kustomization does not prune"
        guards = owner["metadata"].get("annotations", {})
        is_guarded = guards.get(PRUNE_LIMIT) == "0" or guards.get(PROTECT) == obj["kind"]
        return "nobody approved" if is_guarded and ObjectRef.of(obj).id not in self.approved else None

    # Nothing unwanted stays without a stated reason

    def unexplained(self, *, mended=False):
        """Lists the unwanted objects that stay for no reason. Once all is `mended`, only lasting reasons count."""
        extras = sorted(self.world.api.objects.keys() - self.wanted.keys() - FIXTURES)
        return [f"{each} stays for no reason" for each in extras if not self._is_explained(each, mended)]

    def _is_explained(self, address, mended):
        world, obj = self.world, self.world.live(address)
        ref = ObjectRef.of(obj)
        if _opts_out(obj) or owner_of(obj) in self._orphaning:
            return True
        if world.has_announced(f"{ref} is left in place") or world.has_announced(f"{ref} is not deleted"):
            return True
        if "deletionTimestamp" in obj["metadata"]:
            # It lingers for its contents or its inventory, which are judged themselves.
            return not mended and (address.plural != "kustomizations" or bool(world.inventory(address)))
        owner = world.live(owner_of(obj))
        if owner is None or ref.id not in world.inventory(owner):
            return world.has_announced(f"\n{ref}") and world.has_announced("unable to prune objects")
        deferral = world.condition(owner, PRUNE_DEFERRED)
        if f"{ref} is not pruned yet" in deferral.get("message", "") and self._may_be_deferred(address, deferral):
            return True
        ready = world.condition(owner)
        is_stopped = ready.get("status") == "False" or ready.get("reason") == "OutsideWindow"
        return not mended and bool(is_stopped or owner["spec"].get("suspend"))

    def _may_be_deferred(self, address, deferral):
        """Whether the reason that the condition gives can be true."""
        ref = ObjectRef.of(self.world.live(address))
        line = next(each for each in deferral["message"].splitlines() if each.startswith(f"{ref} "))
        if "would go with it" in line or "still has objects in it" in line:
            return any(address in containers_of(each) for each in self.world.api.objects) or self._is_unsettled()
        if "cannot be built" in line:
            return any(each.broken for each in (self.repository.root, *self.repository.children))
        if "needs it" in line:
            return bool(self.world.api.all("kustomizations").keys() - self.wanted.keys() - FIXTURES)
        is_transfer = "has applied it, or no longer lists it" in line
        return "awaits approval" in line or (is_transfer and self._is_unsettled())

    def _is_unsettled(self):
        return any(
            self.world.condition(each).get("reason") != "ReconciliationSucceeded" or each["spec"].get("suspend")
            for each in self._kustomizations()
        )

    # All that is wanted is there

    def differences(self):
        """Lists how the cluster differs from a repository that has been mended."""
        world, problems = self.world, self.unexplained(mended=True)
        for address, (folder, obj) in self.wanted.items():
            live, content = world.live(address), {name: value for name, value in obj.items() if name != "metadata"}
            if not live or not content.items() <= live.items() or owner_of(live) != folder.address:
                problems.append(f"{address} is not as {folder.name} wants it: {live}")
        for address, ks in world.api.all("kustomizations").items():
            status, ready = ks.get("status", {}), world.condition(address)
            state = ready.get("status"), status.get("lastAppliedRevision"), status.get("observedGeneration")
            if state != ("True", world.revision, ks["metadata"]["generation"]):
                problems.append(f"{address} is not Ready at {world.revision}: {ready}")
            if ks["metadata"].get("annotations", {}).get(REQUESTED_AT) != status.get("lastHandledReconcileAt"):
                problems.append(f"{address} has a request that was not handled")
            listed = {ObjectRef.of(obj).id for folder, obj in self.wanted.values() if folder.address == address}
            extra, deferral = world.inventory(address) - listed, world.deferral(address)
            if not listed <= world.inventory(address) or deferral != ("HasContents" if extra else None):
                problems.append(f"{address} has the inventory {world.inventory(address)}, deferred for {deferral}")
        return problems

    def _kustomizations(self):
        return self.world.api.all("kustomizations").values()


def owner_of(obj):
    labels = obj["metadata"].get("labels", {})
    return Address("kustomizations", labels.get(OWNER_NAMESPACE), labels.get(OWNER_NAME))


def _opts_out(obj):
    return OPT_OUT.items() <= obj["metadata"].get("annotations", {}).items()
