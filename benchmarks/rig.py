"""A fresh control plane with an artifact server, and a live view of its Kustomizations."""

import asyncio
import contextlib
import hashlib
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.manifests import NAMESPACE
from benchmarks.meter import cpu_seconds
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import OWNER_NAME
from kustos.apply.batch import for_each
from kustos.kube.client import Cluster
from kustos.kube.kubeconfig import load_config
from kustos.kube.resource import KUSTOMIZATIONS, Resource
from kustos.kube.watcher import Scope, Watcher
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.source import digest_of, pack, publish, source_object
from tests.support.api import Api
from tests.support.flux import install_flux
from tests.support.manifests import namespace
from tests.support.source import FaultyServer

PATIENCE = 3600
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
COMPARED_KINDS = (("", "ConfigMap"), ("", "ServiceAccount"), ("", "Service"), ("apps", "Deployment"))


def without_allocations(spec):
    """Leaves out the addresses and ports that the server picks at random for a Service."""
    picked = ("clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort")
    ports = {"ports": [without_allocations(each) for each in spec["ports"]]} if "ports" in spec else {}
    return {name: value for name, value in spec.items() if name not in picked} | ports


class Standing(NamedTuple):
    # Empty unless it is Ready.
    revision: str
    generation: int
    runs: int
    handled: str
    since: float


class Rig:
    def __init__(self, contender, folder, plane, server, api, client, options):
        self.contender, self.folder, self.plane, self.server = contender, folder, plane, server
        self.api, self.client, self.options = api, client, options
        # By name, or outside the benchmark's namespace, by key.
        self.standings = {}
        self.tasks = []
        # The kubeconfig of each Kustomization that has one. It applies to a namespace of its own name.
        self.spokes = {}
        self._sources = {}
        self._commits = 0
        self._follow(Scope(KUSTOMIZATIONS), self._note)

    def stage(self, source, files, home=NAMESPACE):
        """Packs a commit. The function returned publishes it, and returns its revision."""
        if source not in self._sources:
            self._sources[source] = self.api.create(source_object("GitRepository", source, home))
        self._commits += 1
        commit, archive = hashlib.sha1(str(self._commits).encode()).hexdigest(), pack(files)
        url, digest = self.server.add(f"/{source}/{commit}.tar.gz", archive), digest_of(archive)

        def release():
            publish(self.api, self._sources[source], url=url, digest=digest, revision=f"main@sha1:{commit}")
            return f"main@sha1:{commit}"

        return release

    async def create(self, kustomizations):
        await for_each(kustomizations, lambda each: self.client.create(KUSTOMIZATIONS, NAMESPACE, each), 8)

    async def edit(self, name, patch):
        await self.client.patch(KUSTOMIZATIONS, Key(NAMESPACE, name), patch, manager="benchmark")

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "the workload did not finish in time"
            self.contender.check()
            await asyncio.sleep(0.01 + len(self.standings) / 50_000)

    async def converge(self, revisions, changes=dict):
        """Until exactly these Kustomizations exist, each Ready at its revision."""
        await self.contender.expect(self, revisions, changes)
        await self.until(lambda: len(self.standings) == len(revisions) and self.are_ready(revisions))

    def are_ready(self, revisions):
        return all(name in self.standings and self.standings[name].revision == each for name, each in revisions.items())

    async def quiet(self):
        """Until the API server has been all but idle for half a second."""
        for _ in range(600):
            before = cpu_seconds(self.plane.apiserver_pid)
            await asyncio.sleep(0.5)
            if cpu_seconds(self.plane.apiserver_pid) - before < 0.1:
                return

    def roll_out_deployments(self):
        """Stands in for the Deployment controller and the kubelet, with one status write for each Deployment."""
        conditions = [
            {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ]
        counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
        patch, seen = {"status": {"observedGeneration": 1, "conditions": conditions, **counts}}, set()

        def heard(key, body):
            if body and key not in seen:
                seen.add(key)
                write = self.client.patch(DEPLOYMENTS, key, patch, manager="benchmark", subresource="status")
                self.tasks.append(asyncio.create_task(write))

        self._follow(Scope(DEPLOYMENTS, metadata_only=True), heard)

    async def end_state(self):
        """A digest of the applied objects and the inventories, less what the server picks or stamps."""
        lines = []
        for group, kind in COMPARED_KINDS:
            for obj in await self.client.list_all(await self.client.discovery.find(group, kind), selector=OWNER_NAME):
                metadata = {part: obj["metadata"].get(part) for part in ("name", "labels", "annotations")}
                spec = without_allocations(obj.get("spec", {}))
                lines.append(msgspec.json.encode([kind, metadata, spec, obj.get("data")], order="deterministic"))
        async for page in self.client.pages(KUSTOMIZATIONS):
            for item in page.items or ():
                ks = msgspec.json.decode(item, type=Kustomization)
                lines += (f"{ks.key} {entry.id} {entry.v}".encode() for entry in ks.status.entries)
        return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()[:12]

    def _follow(self, scope, listener):
        self.tasks.append(asyncio.create_task(Watcher(self.client, scope, listener, audit_interval=86_400).run()))

    def _note(self, key, body):
        name = key.name if key.namespace == NAMESPACE else key
        if body is None:
            del self.standings[name]
            return
        ks = msgspec.json.decode(body, type=Kustomization)
        status = ks.status
        self.standings[name] = Standing(
            status.last_applied_revision if ks.is_ready else "",
            status.observed_generation,
            sum(each.total_reconciliations for each in status.history),
            status.last_handled_reconcile_at,
            time.monotonic(),
        )


@contextlib.asynccontextmanager
async def fresh_rig(contender, options):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kustos-benchmark-")))
        os.environ.setdefault("ETCD_QUOTA_BACKEND_BYTES", str(8 << 30))
        plane = stack.enter_context(ControlPlane(folder / "plane", controller_manager=False))
        install_flux(plane)
        api = stack.enter_context(Api(plane, NAMESPACE))
        api.create(namespace(NAMESPACE))
        server = stack.enter_context(FaultyServer())
        async with Cluster(load_config(plane.kubeconfig)) as cluster:
            rig = Rig(contender, folder, plane, server, api, cluster.client, options)
            try:
                yield rig
            finally:
                await contender.close()
                for task in rig.tasks:
                    task.cancel()
                await asyncio.gather(*rig.tasks, return_exceptions=True)
