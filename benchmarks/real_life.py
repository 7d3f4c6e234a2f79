"""Workloads with restarts, distant servers and idle time."""

import asyncio
import time

from benchmarks.manifests import NAMESPACE, app, config_map, kustomization, text
from benchmarks.meter import measure, open_sockets
from benchmarks.relay import distant_kubeconfig
from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import namespace, secret

SPOKE_ROUND_TRIP = 0.03
# Long enough for the round trips to outweigh all the work.
COUNTING_ROUND_TRIP = 0.5
IDLE_SETTLING, IDLE_MINUTES = 60, 2


async def restart(rig, size):
    """A restart with nothing changed, until each Kustomization of 10 objects has been reconciled once more."""
    names = [f"app-{number:05}" for number in range(size)]
    objects = {name: app(name) + [config_map(f"{name}-{number}") for number in range(6)] for name in names}
    yield "restart", await _restart(rig, objects)


async def restart_one(rig, size):
    """The same for one Kustomization of many objects."""
    yield "restart of one", await _restart(rig, {"app": [config_map(f"map-{number}") for number in range(size)]})


async def _restart(rig, objects):
    revision = rig.stage("repo", {f"{name}/all.yaml": text(each) for name, each in objects.items()})()
    await rig.create([kustomization(name, "repo", name) for name in objects])
    await rig.contender.start(rig)
    await rig.converge(dict.fromkeys(objects, revision), objects.copy)
    await rig.quiet()
    rig.contender.stop()
    before = {name: each.runs for name, each in rig.standings.items()}
    async with measure(rig) as reading:
        await rig.contender.start(rig)
        await rig.converge(dict.fromkeys(objects, revision))
        await rig.until(lambda: all(rig.standings[name].runs > runs for name, runs in before.items()))
    return reading


async def hub(rig, size):
    """Spokes at 30 ms with 50 objects each; then a commit that changes one object of each. They share one server."""
    names = [f"spoke-{number:03}" for number in range(size)]
    for name in names:
        rig.api.create(namespace(name))
        rig.spokes[name] = await distant_kubeconfig(rig, rig.plane.kubeconfig_text(), SPOKE_ROUND_TRIP)
        rig.api.create(secret(name, {"value": rig.spokes[name]}))

    def objects(value):
        return [config_map(f"map-{number}", "1" if number else value) for number in range(50)]

    def release(value):
        return rig.stage("repo", {"all.yaml": text(objects(value))})

    revision = release("1")()
    await rig.create(
        [kustomization(name, "repo", targetNamespace=name, kubeConfig={"secretRef": {"name": name}}) for name in names]
    )
    async with measure(rig) as reading:
        await rig.contender.start(rig)
        await rig.converge(dict.fromkeys(names, revision), lambda: dict.fromkeys(names, objects("1")))
    yield "hub, first apply", reading
    second = release("2")
    async with measure(rig) as reading:
        await rig.converge(dict.fromkeys(names, second()), lambda: dict.fromkeys(names, objects("2")))
    if rig.contender.name == "kustos":
        reading.notes["longest stall, s"] = round(rig.contender.metric("kustos_event_loop_longest_stall_seconds"), 2)
    yield "hub, one object each", reading


async def distant(rig, size):
    """The first apply of some objects by a controller that is already running, half a second from its API server."""
    path = rig.folder / "distant.json"
    path.write_text(await distant_kubeconfig(rig, rig.plane.controller_kubeconfig.read_text(), COUNTING_ROUND_TRIP))
    objects = {name: [config_map(f"{name}-{number}") for number in range(size)] for name in ("first", "second")}
    files = {f"{name}/all.yaml": text(each) for name, each in objects.items()}
    revision = rig.stage("repo", files)()
    await rig.contender.start(rig, kubeconfig=path)
    await rig.create([kustomization("first", "repo", "first")])
    await rig.converge({"first": revision}, objects.copy)
    async with measure(rig) as reading:
        await rig.create([kustomization("second", "repo", "second")])
        await rig.converge(dict.fromkeys(objects, revision), objects.copy)
    reading.notes["serial round trips"] = round(reading.seconds / COUNTING_ROUND_TRIP)
    yield "distant first apply", reading


async def idle(rig, size):
    """Two minutes in which nothing happens, from a minute after one object of each of many kinds was applied."""
    kinds = [f"Kind{number}" for number in range(size)]
    for kind in kinds:
        rig.api.create(schemaless_crd(kind, "bench.example.com"))
    await rig.quiet()
    metadata = {"name": "one", "namespace": NAMESPACE}
    objects = [{"apiVersion": "bench.example.com/v1", "kind": kind, "metadata": metadata} for kind in kinds]
    revision = rig.stage("repo", {"all.yaml": text(objects)})()
    await rig.create([kustomization("kinds", "repo", retryInterval="5s")])
    await rig.contender.start(rig)
    await rig.converge({"kinds": revision})
    await asyncio.sleep(IDLE_SETTLING)
    started = time.monotonic()
    async with measure(rig) as reading:
        await asyncio.sleep(60 * IDLE_MINUTES)
    reading.notes["requests a minute"] = round(reading.requests * 60 / (time.monotonic() - started))
    reading.notes["sockets"] = open_sockets(rig.contender.pid)
    yield "idle", reading
