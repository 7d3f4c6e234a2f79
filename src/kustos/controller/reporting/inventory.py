"""The draft of a Kustomization's inventory and prune record, which are saved with each write of its status."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from kustos.api.extensions import PruneLimit
from kustos.api.kustomization import Inventory, InventoryEntry, Kustomization
from kustos.api.objects import DesiredObject
from kustos.api.prune_record import Position, PruneRecord, prune_record
from kustos.prune.gather import baseline_of

# etcd takes 1.5 MiB unless it is set otherwise. The rest of the Kustomization needs some of that.
LARGEST_INVENTORY = 1_450_000


class InventoryDraft:
    """Which objects one reconciliation tracks, and what it must remember in order to delete them."""

    def __init__(self, ks: Kustomization) -> None:
        self.record = prune_record(ks)
        self._ks = ks
        # None while they are as stored.
        self._entries: dict[str, str] | None = None
        self._fits = True

    @property
    def entries(self) -> dict[str, str]:
        """The API version of each tracked object, by its inventory id."""
        return self._ks.status.versions if self._entries is None else self._entries

    def add(self, entries: Mapping[str, str]) -> None:
        self._entries = self.entries | dict(entries)

    def reset(self, entries: Mapping[str, str]) -> None:
        """Tracks exactly these, as after a prune. They may fit where the earlier ones did not."""
        self._entries, self._fits = dict(entries), True

    def revert(self, stored: Kustomization) -> None:
        """Drops the entries that could not be saved, and so were never applied."""
        self._entries = stored.status.versions or None

    def proved_too_large(self) -> None:
        self._fits = False

    def to_store(self, stored: Kustomization) -> Inventory | None:
        """Returns the inventory for the next write. One that has proved too large gives way to the stored one."""
        return inventory_of(self._entries) if self._entries is not None and self._fits else stored.status.inventory

    def fits_once_pruned(self, objects: Iterable[DesiredObject]) -> bool:
        """Whether these objects are fewer than the tracked ones, and can be stored without those."""
        wanted = {each.ref.id: each.version for each in objects}
        return len(wanted) < len(self.entries) and len(msgspec.json.encode(inventory_of(wanted))) <= LARGEST_INVENTORY

    def saw_files(self, files_digest: str, position: Position) -> None:
        """Notes the digest of the Kustomization's files, by which its siblings tell whether a commit touched it."""
        if files_digest:
            self.record = self.record.seeing(files_digest, position)

    def decided(self, record: PruneRecord) -> None:
        """Takes the prune record as it must be stored before anything is deleted."""
        self.record = replace(record, files=self.record.files)

    def fix_baseline(self, limit: PruneLimit | None) -> None:
        """Notes the size that a share is taken of, or entries that are added now would dilute it after a crash."""
        if limit and limit.percent and not self.record.baseline:
            self.record = replace(self.record, baseline=baseline_of(self._ks, self.record))


def inventory_of(versions: Mapping[str, str]) -> Inventory:
    return Inventory(tuple(InventoryEntry(*entry) for entry in versions.items()))
