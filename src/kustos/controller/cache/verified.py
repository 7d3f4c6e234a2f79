"""What the server has confirmed about one Kustomization's objects, which lets later reconciliations skip them.

An object's dry-run is skipped while two things are as they were when the server last showed the object to be as
desired: the digest of its render, and the fingerprint of its live metadata, which a watch keeps current. RBAC,
admission webhooks and defaults can change without touching either, so everything is verified again once in each
`--verify-interval`, and after a spec change, a failure or a request. `seal.py` carries the cache over a restart.
"""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from kustos.api.refs import ObjectRef


class Verified(NamedTuple):
    """The server itself showed that this desired state and this live state agree."""

    digest: bytes
    fingerprint: bytes
    skipped: bool


class VerifiedCache:
    """The objects that the server has shown to be as desired.

    Whoever holds `ObjectState.writing` writes it, and so does the health waiter, through `mark_healthy`.
    """

    __slots__ = ("_healthy", "_objects", "_subject", "expires_at")

    def __init__(self) -> None:
        self._objects: dict[ObjectRef, Verified] = {}
        # The resourceVersion at which each object was found healthy.
        self._healthy: dict[ObjectRef, str] = {}
        self._subject: Hashable = None
        self.expires_at = 0.0

    def __len__(self) -> int:
        return len(self._objects)

    @property
    def is_new(self) -> bool:
        """Whether this process has neither verified nor distrusted anything of the Kustomization yet."""
        return self._subject is None

    def get(self, ref: ObjectRef) -> Verified | None:
        return self._objects.get(ref)

    def put(self, ref: ObjectRef, verified: Verified) -> None:
        self._objects[ref] = verified

    def healthy_version(self, ref: ObjectRef) -> str | None:
        return self._healthy.get(ref)

    def mark_healthy(self, ref: ObjectRef, resource_version: str | None) -> None:
        """Notes the version at which an object is healthy, or with None, that it is not."""
        if resource_version is None:
            self._healthy.pop(ref, None)
        else:
            self._healthy[ref] = resource_version

    def renew_if_due(self, subject: Hashable, now: float, lifetime: float) -> None:
        """Forgets everything and starts a new lifetime, if the last is over or was for another spec or identity."""
        if subject != self._subject or now >= self.expires_at:
            self.invalidate()
            self._subject, self.expires_at = subject, now + lifetime

    def expire_by(self, moment: float) -> None:
        self.expires_at = min(self.expires_at, moment)

    def invalidate(self) -> None:
        self._subject = self._subject or ()
        self._objects.clear()
        self._healthy.clear()

    def retain(self, wanted: Collection[ObjectRef]) -> None:
        for ref in [each for each in self._objects if each not in wanted]:
            del self._objects[ref]
            self._healthy.pop(ref, None)
