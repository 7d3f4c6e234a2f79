"""Who does a workload: a controller's process, or the floor."""

import asyncio
import re
import shutil
import tempfile
from pathlib import Path

import msgspec

from benchmarks.manifests import NAMESPACE
from kustos.api.meta import Key, timestamp
from kustos.api.names import FIELD_MANAGER, FINALIZER, KIND, OWNER_NAME, OWNER_NAMESPACE
from kustos.api.refs import ObjectRef
from kustos.apply.batch import for_each
from kustos.kube.client import JSON_PATCH
from kustos.kube.resource import EVENTS, KUSTOMIZATIONS
from tests.support.controller import KUSTOS, Controller

CONCURRENT = 20
# As Flux's guide to vertical scaling has them.
FLAGS = (f"--concurrent={CONCURRENT}", "--requeue-dependency=5s", "--http-retry=9")


class Process:
    """kustos, or the program at `path`. Its temporary folder is in memory."""

    requests = 0

    def __init__(self, name, path=None):
        self.name, self._program = name, path or KUSTOS
        self.controllers = []
        self.scratch = None

    @property
    def pid(self):
        return self.controllers[0].pid if self.controllers else None

    async def start(self, rig, *flags):
        self.scratch = self.scratch or Path(tempfile.mkdtemp(dir="/dev/shm"))
        folder = rig.folder / f"controller-{len(self.controllers)}"
        env = {"TMPDIR": self.scratch}
        controller = Controller(folder, rig.plane.controller_kubeconfig, [*FLAGS, *flags], env, self._program)
        self.controllers.append(controller.start(wait=False))

    async def expect(self, rig, revisions, changes):
        """A controller finds out by itself."""

    def check(self):
        for controller in self.controllers:
            controller.check()

    def metric(self, name, controller=0):
        """The sum over its labels."""
        page = self.controllers[controller].metrics()
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page, re.MULTILINE)))

    def stop(self):
        while self.controllers:
            self.controllers.pop().kill()
        if self.scratch:
            shutil.rmtree(self.scratch)
            self.scratch = None


class Floor:
    """A bare client that is told the answer, and makes only the writes that no controller can avoid.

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
            changed = [ref for ref, body in after.items() if before.get(ref) != body]
            await for_each(changed, lambda ref: self._apply(ref, after[ref]), 4)
            await for_each([ref for ref in before if ref not in after], self._delete, 4)
        now, message = timestamp(), f"Applied revision: {revision}"
        reason = "ReconciliationSucceeded"
        ready = {"type": "Ready", "status": "True", "reason": reason, "message": message, "lastTransitionTime": now}
        snapshot = {
            **dict.fromkeys(("firstReconciled", "lastReconciled"), now),
            "digest": "sha256:" + "0" * 64,
            "lastReconciledDuration": "1ms",
            "lastReconciledStatus": reason,
            "totalReconciliations": 1,
            "metadata": {"revision": revision},
        }
        status = {
            **dict.fromkeys(("lastAppliedRevision", "lastAttemptedRevision"), revision),
            "observedGeneration": 1,
            "conditions": [ready],
            "history": [snapshot],
            "inventory": {"entries": [{"id": ref.id, "v": "v1"} for ref in self._inventories[name]]},
        }
        await self._patch(name, "/status", status, "status")
        involved = {"kind": KIND, "namespace": NAMESPACE, "name": name}
        event = {"metadata": {"generateName": name}, "involvedObject": involved, "reason": reason, "message": message}
        await self._send("POST", EVENTS.path(NAMESPACE), body=event)

    async def _apply(self, ref, body):
        self.requests += 1
        resource = await self._rig.client.discovery.find(ref.group, ref.kind)
        await self._rig.client.apply(resource, ref.key, body, manager=FIELD_MANAGER)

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
