"""Workloads for kept revisions and automatic rollbacks."""

import asyncio
import statistics
import time

from benchmarks.manifests import NAMESPACE, app, config_map, folder, kustomization, text
from benchmarks.meter import Reading, measure
from kustos.api.meta import Key
from kustos.kube.resource import CONFIG_MAPS
from kustos.kube.watcher import Scope, Watcher
from tests.support.controller import RUNTIME_NAMESPACE

# A ConfigMap stands for a workload: it is healthy, still rolling out or failed, as its label `state` says.
_STATE = "has(metadata.labels.state) && metadata.labels.state == "
_HEALTH = {"apiVersion": "v1", "kind": "ConfigMap", "current": "data.version == 'good'", "failed": _STATE + "'failed'"}


async def kept(rig, size):
    """The first apply of `monorepo`, with `--keep-revisions=5`. Compare it with that workload's first row."""
    names = [f"app-{number:05}" for number in range(size)]
    settings = {name: [config_map(f"{name}-{number}") for number in range(6)] for name in names}
    files = {
        path: data for name in names for path, data in folder(name, app=app(name), settings=settings[name]).items()
    }
    revision = rig.stage("repo", files)()
    await rig.create([kustomization(name, "repo", name) for name in names])
    async with measure(rig) as reading:
        await rig.contender.start(rig, "--keep-revisions=5")
        await rig.converge(dict.fromkeys(names, revision))
    stored = rig.api.list("Secret", RUNTIME_NAMESPACE, labelSelector="kustos/revision-of")
    assert len(stored) == size, f"{len(stored)} revisions were kept"
    reading.notes["kept, KiB"] = sum(len(part) * 3 // 4 for each in stored for part in each["data"].values()) // 1024
    yield "monorepo, first apply, keeping revisions", reading


async def rollback(rig, releases):
    """Bad releases of 10 objects: from the write that fails the health check until all the old objects are back."""
    names = [f"map-{number}" for number in range(10)]
    written = {}

    def heard(key, _body):
        written[key.name] = written.get(key.name, (0, 0))[0] + 1, time.monotonic()

    def release(value):
        return rig.stage("repo", {"all.yaml": text([config_map(name, value) for name in names])})()

    def versions():
        return {each["data"]["version"] for each in rig.api.list("ConfigMap") if each["metadata"]["name"] in names}

    scope = Scope(CONFIG_MAPS, NAMESPACE, metadata_only=True)
    rig.tasks.append(asyncio.create_task(Watcher(rig.client, scope, heard, audit_interval=86_400).run()))
    good, manifest = release("good"), kustomization("app", "repo", wait=True, healthCheckExprs=[_HEALTH])
    manifest["metadata"]["annotations"] = {"kustos/rollback": "on-failure"}
    await rig.create([manifest])
    await rig.contender.start(rig)
    await rig.converge({"app": good})

    async def mark(state):
        patch = {"metadata": {"labels": {"state": state}}}
        await rig.client.patch(CONFIG_MAPS, Key(NAMESPACE, names[0]), patch, manager="benchmark")

    seconds = []
    for number in range(releases):
        release(f"bad-{number}")
        await rig.until(lambda number=number: versions() == {f"bad-{number}"})
        await rig.quiet()
        wanted = {name: written[name][0] + 1 + (name == names[0]) for name in names}
        started = time.monotonic()
        await mark("failed")
        await rig.until(lambda wanted=wanted: all(written[name][0] >= count for name, count in wanted.items()))
        seconds.append(max(written[name][1] for name in names) - started)
        assert versions() == {"good"}
        await mark(None)
        await rig.quiet()
    yield (
        "automatic rollback, median",
        Reading(seconds=statistics.median(seconds), notes={"slowest, s": round(max(seconds), 2)}),
    )
