"""What the server has confirmed about one Kustomization's objects, which lets later reconciliations skip them.

An object's dry-run is skipped while two things are as they were when the server last showed the object to be as
desired: the digest of its render, and the fingerprint of its live metadata, which a watch keeps current. RBAC,
admission webhooks and defaults can change without touching either, so everything is verified again once in each
`--verify-interval`, and after a spec change, a failure or a request.
"""

from collections.abc import Collection
from typing import NamedTuple

from kustos.api.refs import ObjectRef


class Verified(NamedTuple):
    """The server itself showed that this desired state and this live state agree."""

    digest: bytes
    fingerprint: bytes
    skipped: bool


class VerifiedCache:
    """Written by whoever holds `ObjectState.writing`, and through `mark_healthy` by the health waiter."""

    __slots__ = ("_expires_at", "_generation", "_healthy", "_objects")

    def __init__(self) -> None:
        self._objects: dict[ObjectRef, Verified] = {}
        # The resourceVersion at which each object was found healthy.
        self._healthy: dict[ObjectRef, str] = {}
        self._generation = 0
        self._expires_at = 0.0

    def get(self, ref: ObjectRef) -> Verified | None:
        return self._objects.get(ref)

    def put(self, ref: ObjectRef, verified: Verified) -> None:
        self._objects[ref] = verified

    def was_healthy(self, ref: ObjectRef, resource_version: str) -> bool:
        return self._healthy.get(ref) == resource_version

    def mark_healthy(self, ref: ObjectRef, resource_version: str | None) -> None:
        """Notes the version at which an object is healthy, or with None, that it is not."""
        if resource_version is None:
            self._healthy.pop(ref, None)
        else:
            self._healthy[ref] = resource_version

    def renew_if_due(self, generation: int, now: float, lifetime: float) -> None:
        """Forgets everything if the spec has changed or the lifetime is over, and then starts a new one."""
        if generation != self._generation or now >= self._expires_at:
            self.invalidate()
            self._generation, self._expires_at = generation, now + lifetime

    def invalidate(self) -> None:
        self._objects.clear()
        self._healthy.clear()

    def retain(self, wanted: Collection[ObjectRef]) -> None:
        for ref in [each for each in self._objects if each not in wanted]:
            del self._objects[ref]
            self._healthy.pop(ref, None)
