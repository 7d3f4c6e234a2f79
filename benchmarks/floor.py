"""Bare clients that are told the answer to a workload, and so show what the API server alone takes."""

import asyncio

import msgspec

from benchmarks.contenders import CONCURRENT
from benchmarks.manifests import NAMESPACE
from kustos.api.meta import Key, timestamp
from kustos.api.names import FIELD_MANAGER, FINALIZER, KIND, OWNER_NAME, OWNER_NAMESPACE, READY, RECONCILING, Reason
from kustos.api.refs import ObjectRef
from kustos.apply.batch import for_each
from kustos.kube.client import JSON_PATCH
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
        self._inventories = {}

    async def start(self, rig, *flags):
        self.requests = 0

    def check(self):
        """It has no process that could have crashed."""

    def stop(self):
        self._inventories.clear()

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
            labels = {OWNER_NAME: name, OWNER_NAMESPACE: NAMESPACE}
            owned = (
                {**each, "metadata": {**each["metadata"], "namespace": NAMESPACE, "labels": labels}}
                for each in self._changes[name]
            )
            after = self._inventories[name] = {ObjectRef.of(each): msgspec.json.encode(each) for each in owned}
            changed = {ref: body for ref, body in after.items() if before.get(ref) != body}
            await self._change(name, revision, changed, [ref for ref in before if ref not in after])
        message = f"Applied revision: {revision}"
        snapshot = {
            **dict.fromkeys(("firstReconciled", "lastReconciled"), timestamp()),
            "digest": "sha256:" + "0" * 64,
            "lastReconciledDuration": "1ms",
            "lastReconciledStatus": Reason.RECONCILIATION_SUCCEEDED,
            "totalReconciliations": 1,
            "metadata": {"revision": revision},
        }
        ready = _condition(READY, "True", Reason.RECONCILIATION_SUCCEEDED, message)
        await self._status(
            name, revision, [ready], lastAppliedRevision=revision, observedGeneration=1, history=[snapshot]
        )
        await self._event(name, Reason.RECONCILIATION_SUCCEEDED, message)

    async def _change(self, name, revision, changed, removed):
        await for_each(list(changed), lambda ref: self._apply(ref, changed[ref]), 4)
        await for_each(removed, self._delete, 4)

    async def _status(self, name, revision, conditions, **fields):
        inventory = {"entries": [{"id": ref.id, "v": "v1"} for ref in self._inventories[name]]}
        status = {"lastAttemptedRevision": revision, "conditions": conditions, "inventory": inventory, **fields}
        await self._patch(name, "/status", status, "status")

    async def _event(self, name, reason, message):
        involved = {"kind": KIND, "namespace": NAMESPACE, "name": name}
        event = {"metadata": {"generateName": name}, "involvedObject": involved, "reason": reason, "message": message}
        await self._send("POST", EVENTS.path(NAMESPACE), body=event)

    async def _apply(self, ref, body, dry_run=False):
        self.requests += 1
        resource = await self._rig.client.discovery.find(ref.group, ref.kind)
        await self._rig.client.apply(resource, ref.key, body, manager=FIELD_MANAGER, dry_run=dry_run)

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
        await self._rig.client.request(method, path, **options)


class CarefulFloor(Floor):
    """Adds what kustos promises around a change: dry-runs, the inventory before the apply, and an Event after it."""

    name = "careful"

    async def _change(self, name, revision, changed, removed):
        await for_each(list(changed), lambda ref: self._apply(ref, changed[ref], dry_run=True), 4)
        conditions = [
            _condition(RECONCILING, "True", Reason.PROGRESSING, f"Applying changes for revision {revision}"),
            _condition(READY, "Unknown", Reason.PROGRESSING, "Reconciliation in progress"),
        ]
        await self._status(name, revision, conditions)
        await super()._change(name, revision, changed, removed)
        await self._event(name, Reason.PROGRESSING, "\n".join(map(str, (*changed, *removed))))


def _condition(name, status, reason, message):
    return {"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": timestamp()}
