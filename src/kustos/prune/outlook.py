"""What other Kustomizations are about to apply, as whoever gathers the facts can find out."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Protocol

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.prune_record import FilesSeen, Position
from kustos.api.refs import ObjectRef
from kustos.api.sources import Artifact
from kustos.kube.client import TenantClient
from kustos.kube.resource import Resource


@dataclass(frozen=True, slots=True)
class Want:
    """A Kustomization renders an object. The reference is as its files spell it."""

    claimant: Kustomization
    ref: ObjectRef
    # A parent is still at work on the claimant, and may be about to give it the right to apply the object.
    rights_pending: bool = False


@dataclass(frozen=True, slots=True)
class Unrenderable:
    """A Kustomization whose objects are not known, because its render fails or takes too long."""

    kustomization: Kustomization
    # The digest of its files now, and what its status says about them. For one that a parent is about to create or
    # edit, these are the parent's.
    files_digest: str
    files_seen: FilesSeen | None
    # It is suspended or slow, so its status may never catch up.
    silent: bool = False

    def may_have_gained(self, left_after: Position | None) -> bool:
        """Whether its files changed while an object left, which the source last had at `left_after`."""
        seen = self.files_seen
        if seen is None or left_after is None:
            return not self.silent
        if seen.digest == self.files_digest:
            return seen.first.is_after(left_after)
        # They changed after it last looked. If that was before the object left, they may have changed before too.
        return not (self.silent and left_after.is_after(seen.last))


@dataclass(frozen=True)
class Outlook:
    wants: Sequence[Want] = ()
    unrenderable: Sequence[Unrenderable] = ()
    # Why the answer is not complete yet. Empty when it is.
    pending: str = ""
    # The artifact of the asker's own source that the answer is about.
    artifact: Artifact | None = None


class Lookahead(Protocol):
    async def outlook(self, ks: Kustomization, refs: Collection[ObjectRef], powerless: Set[Key]) -> Outlook:
        """Tells who renders objects of these kinds and names in the cluster of `ks`, and who cannot be rendered.

        Those in `powerless` track some of the objects, but could not apply them. They need not be waited for.
        """


class Routes(Protocol):
    """The kubeconfigs of other Kustomizations, which only the controller can use."""

    async def identify(self, cluster: str, client: TenantClient) -> None:
        """Tells the cache of Kustomizations which references lead to the same cluster as this one and its client."""

    async def may(self, ks: Kustomization, verb: str, resource: Resource, key: Key) -> bool | None:
        """Asks for a right through a Kustomization's own kubeconfig. None if that leads to no answer."""
