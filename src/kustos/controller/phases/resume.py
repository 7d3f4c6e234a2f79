"""Takes up skipping where an earlier reconciliation left it, in this process or in another."""

import random
from collections.abc import Sequence

from kustos import __version__
from kustos.api.clock import Clock
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import ObjectRef
from kustos.apply.change import scoped
from kustos.controller.cache.seal import SEAL_KEY, seal, unseal
from kustos.controller.cache.verified import Verified
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import ChangeSet, DesiredState, ReconcileRequest
from kustos.controller.settings import Settings

# These may lack the owner label, and so be in no watch. The first needs no request anyway.
_NOT_SEALED = Mark.IGNORE | Mark.IF_NOT_PRESENT


class Resumption:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock

    async def prepare(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> None:
        """Brings the cache of verified objects, and the watches that it relies on, up to date. Raises KubeError."""
        ks, verified, now = request.kustomization, request.state.verified, self._clock.monotonic()
        stored = self._stored_seal(request, desired) if verified.is_new else ""
        lifetime = self._settings.verify_interval * random.uniform(0.75, 1)
        verified.renew_if_due((ks.metadata.generation, cluster.identity), now, lifetime)
        if not (stored or verified):
            return
        discovery = cluster.client.discovery
        kinds = {(*each.ref.group_kind, each.version) for each in desired.objects if not each.marks & Mark.IGNORE}
        if not any(discovery.known(*kind) for kind in kinds):
            await discovery.refresh()
        await cluster.applied.prepare(filter(None, (discovery.known(*kind) for kind in sorted(kinds))))
        if stored:
            self._restore(stored, request, cluster, desired)

    def seal(
        self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState, changes: ChangeSet
    ) -> str:
        """Returns what status is to store about the objects that are verified now."""
        cache = request.state.verified
        digests = {each.ref: each.desired.digest for each in changes.entries if not each.desired.marks & _NOT_SEALED}

        def fingerprint(ref: ObjectRef) -> bytes | None:
            found = cache.get(ref)
            return found.fingerprint if found and found.digest == digests[ref] and not found.skipped else None

        def healthy_version(ref: ObjectRef) -> bytes | None:
            version = cache.healthy_version(ref)
            return None if version is None else version.encode()

        expires_at = self._clock.wall() + cache.expires_at - self._clock.monotonic()
        salt = self._salt(request, cluster, desired)
        return seal(salt, digests, fingerprint, healthy_version, expires_at) if digests else ""

    def _stored_seal(self, request: ReconcileRequest, desired: DesiredState) -> str:
        ks = request.kustomization
        if request.forced or not (ks.is_ready and ks.status.history and ks.status.history[0].digest == desired.digest):
            return ""
        return (ks.status.history[0].metadata or {}).get(SEAL_KEY, "")

    def _restore(
        self, stored: str, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState
    ) -> None:
        cache, objects = request.state.verified, _by_ref(cluster, desired.objects)
        observed = {ref: version for ref in objects if (version := cluster.applied.observed(ref))}
        unsealed = unseal(
            stored,
            self._salt(request, cluster, desired),
            objects,
            lambda ref: observed[ref].fingerprint if ref in observed else None,
            lambda ref: observed[ref].resource_version.encode() if ref in observed else None,
        )
        remaining = unsealed.expires_at - self._clock.wall()
        if remaining <= 0 or not unsealed.verified:
            return
        cache.expire_by(self._clock.monotonic() + remaining)
        for ref in unsealed.verified:
            cache.put(ref, Verified(objects[ref].digest, observed[ref].fingerprint, skipped=False))
        for ref in unsealed.healthy:
            cache.mark_healthy(ref, observed[ref].resource_version)

    def _salt(self, request: ReconcileRequest, cluster: ClusterConnection, desired: DesiredState) -> str:
        """Names all that a verification depends on beside the live objects, so that a new version starts afresh."""
        ks, settings = request.kustomization, self._settings
        flags = settings.default_service_account, settings.override_managers, settings.migrate_api_version
        # A request counts as handled even where a closed window has kept it from verifying anything.
        subject = ks.metadata.uid, ks.metadata.generation, ks.requested_at, cluster.identity
        return f"{__version__} {subject} {desired.digest} {flags} {settings.verify_interval}"


def _by_ref(cluster: ClusterConnection, objects: Sequence[DesiredObject]) -> dict[ObjectRef, DesiredObject]:
    known = cluster.client.discovery.known
    return {scoped(each.ref, known(*each.ref.group_kind)): each for each in objects if not each.marks & _NOT_SEALED}
