"""Bare clients that are told the answer to a workload, and so show what the API server alone takes."""

import asyncio
from collections import Counter

import msgspec

from benchmarks.contenders import CONCURRENT
from benchmarks.manifests import NAMESPACE
from kustos.api.meta import Key, timestamp
from kustos.api.names import FIELD_MANAGER, FINALIZER, KIND, OWNER_NAME, OWNER_NAMESPACE, READY, RECONCILING, Reason
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.kube.client import JSON_PATCH, Cluster
from kustos.kube.kubeconfig import load_config, tenant_config
from kustos.kube.pace import MOST_IN_FLIGHT
from kustos.kube.resource import EVENTS, KUSTOMIZATIONS


class Floor:
    """Makes only the writes that no controller can avoid.

    For each Kustomization those are its finalizer, the objects that change, one status and the success Event.
    It reads nothing, builds nothing and dry-runs nothing.
    """

    name = "floor"
    pid = None

    def __init__(self):
        self.requests = 0
        self._inventories, self._runs = {}, Counter()
        # Connections of its own, by the Kustomization that applies through each. None stands for all.
        self._clusters = {}

    async def start(self, rig, *flags, kubeconfig=None):
        if kubeconfig:
            self._clusters[None] = Cluster(load_config(kubeconfig))
        for name, text in rig.spokes.items():
            self._clusters[name] = Cluster(tenant_config(text.encode(), allow_exec=False, allow_insecure_tls=False))

    def check(self):
        """It has no process that could have crashed."""

    def stop(self):
        """It has no process to stop, and still knows the answer afterwards."""

    async def close(self):
        for cluster in self._clusters.values():
            await cluster.close()

    async def expect(self, rig, revisions, changes):
        """`revisions` has each Kustomization's revision, and `changes()` gives the objects of those that change."""
        self._rig, self._changes = rig, changes()
        order = sorted(revisions, key=lambda name: name not in self._changes)
        parents = {name for name, objects in self._changes.items() if any(each["kind"] == KIND for each in objects)}
        for batch in ([name for name in order if name in parents], [name for name in order if name not in parents]):
            await for_each(batch, lambda name: self._write(name, revisions[name]), CONCURRENT)

    async def _write(self, name, revision):
        if name not in self._inventories:
            await self._patch(name, "/metadata/finalizers", [FINALIZER])
        before = self._inventories.setdefault(name, {})
        if name in self._changes:
            home = name if name in self._rig.spokes else NAMESPACE
            owned = (_owned(each, name, home) for each in self._changes[name])
            after = self._inventories[name] = {ObjectRef.of(each): msgspec.json.encode(each) for each in owned}
            changed = {ref: body for ref, body in after.items() if before.get(ref) != body}
            await self._change(name, revision, changed, [ref for ref in before if ref not in after])
        self._runs[name] += 1
        message = f"Applied revision: {revision}"
        snapshot = {
            **dict.fromkeys(("firstReconciled", "lastReconciled"), timestamp()),
            "digest": "sha256:" + "0" * 64,
            "lastReconciledDuration": "1ms",
            "lastReconciledStatus": Reason.RECONCILIATION_SUCCEEDED,
            "totalReconciliations": self._runs[name],
            "metadata": {"revision": revision},
        }
        ready = _condition(READY, "True", Reason.RECONCILIATION_SUCCEEDED, message)
        await self._status(
            name, revision, [ready], lastAppliedRevision=revision, observedGeneration=1, history=[snapshot]
        )
        await self._event(name, Reason.RECONCILIATION_SUCCEEDED, message)

    async def _change(self, name, revision, changed, removed):
        await self._apply_all(name, changed)
        await for_each(removed, self._delete, 4)

    async def _status(self, name, revision, conditions, **fields):
        inventory = {"entries": [{"id": ref.id, "v": "v1"} for ref in self._inventories[name]]}
        status = {"lastAttemptedRevision": revision, "conditions": conditions, "inventory": inventory, **fields}
        await self._patch(name, "/status", status, "status")

    async def _event(self, name, reason, message):
        involved = {"kind": KIND, "namespace": NAMESPACE, "name": name}
        event = {"metadata": {"generateName": name}, "involvedObject": involved, "reason": reason, "message": message}
        await self._send("POST", EVENTS.path(NAMESPACE), body=event)

    async def _apply_all(self, name, bodies, dry_run=False):
        client = self._client_for(name)

        async def apply(ref):
            self.requests += 1
            resource = await self._rig.client.discovery.find(ref.group, ref.kind)
            await client.apply(resource, ref.key, bodies[ref], manager=FIELD_MANAGER, dry_run=dry_run)

        await for_each(list(bodies), apply, 4 if client is self._rig.client else MOST_IN_FLIGHT)

    def _client_for(self, name=None):
        cluster = self._clusters.get(name) or self._clusters.get(None)
        return cluster.client if cluster else self._rig.client

    async def _delete(self, ref):
        await self._send("DELETE", (await self._rig.client.discovery.find(ref.group, ref.kind)).path(*ref.key))
        if ref.kind == KIND:
            await asyncio.gather(*map(self._delete, self._inventories.pop(ref.name)))
            await self._patch(ref.name, "/metadata/finalizers", [])

    async def _patch(self, name, path, value, subresource=""):
        address = KUSTOMIZATIONS.path(*Key(NAMESPACE, name), subresource)
        await self._send("PATCH", address, body=[{"op": "add", "path": path, "value": value}], content_type=JSON_PATCH)

    async def _send(self, method, path, **options):
        self.requests += 1
        await self._client_for().request(method, path, **options)


class CarefulFloor(Floor):
    """Adds what kustos promises around a change: dry-runs, the inventory before the apply, and an Event after it."""

    name = "careful"

    async def _change(self, name, revision, changed, removed):
        await self._apply_all(name, changed, dry_run=True)
        conditions = [
            _condition(RECONCILING, "True", Reason.PROGRESSING, f"Applying changes for revision {revision}"),
            _condition(READY, "Unknown", Reason.PROGRESSING, "Reconciliation in progress"),
        ]
        await self._status(name, revision, conditions)
        await super()._change(name, revision, changed, removed)
        await self._event(name, Reason.PROGRESSING, "\n".join(map(str, (*changed, *removed))))


def _owned(obj, owner, home):
    metadata = obj["metadata"] | ({} if obj["kind"] == CRD_KIND[1] else {"namespace": home})
    labels = (metadata.get("labels") or {}) | {OWNER_NAME: owner, OWNER_NAMESPACE: NAMESPACE}
    return obj | {"metadata": metadata | {"labels": labels}}


def _condition(name, status, reason, message):
    return {"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": timestamp()}
