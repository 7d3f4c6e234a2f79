"""The workloads. Each takes a fresh rig and a size, and yields a name and a reading for each stretch it measures."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import preflight, real_files, real_life, rollbacks
from benchmarks.manifests import NAMESPACE, app, config_map, folder, kustomization, service_account, text
from benchmarks.meter import Reading, cpu_seconds, measure, open_files, private_mib, resident_mib
from kustos.api.names import REQUESTED_AT
from kustos.apply.batch import for_each

CHILDREN_PER_PARENT = 500
COMMITS = 5
NEVER_HEALTHY = 11


def _names(count, prefix="app", first=0):
    return [f"{prefix}-{number:05}" for number in range(first, first + count)]


async def cold(rig, size):
    """Cold start: each Kustomization has its own source, 4 objects, impersonation, substitution and `wait`."""
    rig.api.create(service_account("tenant"))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "tenant", "namespace": NAMESPACE}]
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "tenant"}}
    rig.api.create({**binding, "roleRef": role, "subjects": subjects})
    names, files = _names(size), folder("app", app=app("${name}"))
    revisions = {name: rig.stage(name, files)() for name in names}
    spec = {"path": "app", "serviceAccountName": "tenant", "wait": True}
    await rig.create([kustomization(name, name, postBuild={"substitute": {"name": name}}, **spec) for name in names])
    rig.roll_out_deployments()
    async with measure(rig) as reading:
        await rig.contender.start(rig)
        await rig.converge(revisions, lambda: {name: app(name) for name in names})
    yield "cold start", reading


async def monorepo(rig, size):
    """One file changed in a monorepo of 10 objects for each Kustomization; then an interval pass over it."""

    def settings(name, value="1"):
        return [config_map(f"{name}-{number}", value if number == 0 else "1") for number in range(6)]

    names = _names(size)
    changed = names[size * 3 // 4]
    files = {
        path: data for name in names for path, data in folder(name, app=app(name), settings=settings(name)).items()
    }
    revision = rig.stage("repo", files)()
    await rig.create([kustomization(name, "repo", name) for name in names])
    async with measure(rig) as reading:
        await rig.contender.start(rig)
        await rig.converge(dict.fromkeys(names, revision), lambda: {name: app(name) + settings(name) for name in names})
    yield "monorepo, first apply", reading

    release = rig.stage("repo", files | {f"{changed}/settings.yaml": text(settings(changed, "2"))})
    downloads = rig.server.downloads.total()
    async with measure(rig) as reading:
        revision, started = release(), time.monotonic()
        await rig.converge(dict.fromkeys(names, revision), lambda: {changed: app(changed) + settings(changed, "2")})
    reading.notes["the changed one, s"] = round(rig.standings[changed].since - started, 2)
    reading.notes["downloads"] = rig.server.downloads.total() - downloads
    yield "monorepo, one file", reading

    if rig.contender.pid:
        # The edit itself causes a pass, which is not the one measured.
        await for_each(names, lambda name: rig.edit(name, {"spec": {"interval": "30s"}}), 8)
        await rig.until(lambda: all(each.generation == 2 for each in rig.standings.values()))
        runs = sum(each.runs for each in rig.standings.values())
        async with measure(rig) as reading:
            await rig.until(lambda: sum(each.runs for each in rig.standings.values()) >= runs + size)
            reading.notes["keeps running"] = True
        yield "monorepo, interval pass", reading


async def chain(rig, size):
    """A commit that changes every link of a chain of `dependsOn`."""
    names = _names(size)

    def release(value):
        return rig.stage("repo", {f"{name}/map.yaml": text([config_map(name, value)]) for name in names})

    revision = release("1")()
    # Against the order of names, which is the order in which a controller would happen to run them.
    links = zip(names, [*names[1:], None], strict=True)
    await rig.create([kustomization(name, "repo", name, dependsOn=[{"name": up}] if up else []) for name, up in links])
    await rig.contender.start(rig)
    await rig.converge(dict.fromkeys(names, revision), lambda: {name: [config_map(name)] for name in names})
    await rig.quiet()
    second = release("2")
    async with measure(rig) as reading:
        await rig.converge(dict.fromkeys(names, second()), lambda: {name: [config_map(name, "2")] for name in names})
    yield "chain", reading


async def unhealthy(rig, size):
    """A request to reconcile one Kustomization, while 11 others wait for health that never comes."""
    names = _names(size)
    stuck, healthy = names[:NEVER_HEALTHY], names[NEVER_HEALTHY:]
    files = {f"{name}/app.yaml": text(app(name) if name in stuck else [config_map(name)]) for name in names}
    revision = rig.stage("repo", files)()
    await rig.create([kustomization(name, "repo", name, wait=True) for name in names])
    await rig.contender.start(rig)
    await rig.until(lambda: rig.are_ready(dict.fromkeys(healthy, revision)))
    await rig.quiet()
    async with measure(rig) as reading:
        await rig.edit(healthy[0], {"metadata": {"annotations": {REQUESTED_AT: "now"}}})
        await rig.until(lambda: rig.standings[healthy[0]].handled == "now")
    yield "request among the unhealthy", reading


async def large(rig, size):
    """One Kustomization of many objects, with a prefix."""
    names = _names(size // 4)
    revision = rig.stage("repo", {f"{name}.yaml": text(app(name)) for name in names})()
    await rig.create([kustomization("large", "repo", namePrefix="big-")])

    def prefixed():
        objects = [obj for name in names for obj in app(f"big-{name}")]
        for obj in objects:  # A prefix leaves labels alone.
            label = {"app": obj["metadata"]["name"].removeprefix("big-")}
            if obj["kind"] == "Service":
                obj["spec"]["selector"] = label
            if obj["kind"] == "Deployment":
                obj["spec"]["selector"]["matchLabels"] = obj["spec"]["template"]["metadata"]["labels"] = label
        return {"large": objects}

    async with measure(rig) as reading:
        await rig.contender.start(rig)
        await rig.converge({"large": revision}, prefixed)
    yield "large", reading


def _fleet(parents, names):
    """Parents that apply the Kustomizations of one source. One inventory of them all would not fit in etcd."""
    objects = {name: [config_map(name)] for name in names} | {parent: [] for parent in parents}
    for name in names:
        objects[parents[int(name.rpartition("-")[2]) % len(parents)]].append(kustomization(name, "repo", name))
    return objects


async def fleet(rig, size):
    """Many Kustomizations of one source and one object each; then commits that each add and remove a fortieth."""
    parents, churn = _names(max(size // CHILDREN_PER_PARENT, 1), "parent"), max(size // 40, 1)
    await rig.create([kustomization(name, "repo", name) for name in parents])
    before = {}
    for commit in range(COMMITS + 1):
        objects = _fleet(parents, _names(size, first=commit * churn))
        files = {f"{name}/all.yaml": text(each) for name, each in objects.items()}
        changes = {name: each for name, each in objects.items() if each != before.get(name)}
        release, before = rig.stage("repo", files), objects
        async with measure(rig) as reading:
            revision = release()
            if not commit:
                # With the lease, a stall that is long enough to lose it ends the process and the benchmark.
                await rig.contender.start(rig, "--enable-leader-election")
            await rig.converge(dict.fromkeys(objects, revision), functools.partial(dict, changes))
        if rig.contender.name == "kustos":
            reading.notes["longest stall, s"] = round(
                rig.contender.metric("kustos_event_loop_longest_stall_seconds"), 2
            )
            reading.notes["errors so far"] = rig.contender.controllers[0].log_text.count('"level":"error"')
            reading.notes["events dropped"] = round(rig.contender.metric("kustos_events_dropped_total"))
        yield f"fleet of {size}, " + (f"commit {commit}" if commit else "cold start"), reading


async def shards(rig, size):
    """Two label shards, where every second Kustomization depends on one in the other; a third only looks on."""
    names = _names(size)
    revision = rig.stage("repo", {f"{name}/app.yaml": text(app(name)) for name in (*names, "lone")})()
    await rig.create([kustomization("lone", "repo", "lone", {"shard": "onlooker"})])
    await rig.contender.start(rig, "--watch-label-selector=shard=onlooker")
    await rig.converge({"lone": revision})
    await rig.quiet()
    onlooker = rig.contender.pid
    cpu_before, memory_before = cpu_seconds(onlooker), resident_mib(onlooker)
    await rig.create(
        [
            kustomization(name, "repo", name, {"shard": "ab"[at % 2]}, dependsOn=[{"name": names[at - 1]}] * (at % 2))
            for at, name in enumerate(names)
        ]
    )
    async with measure(rig) as reading:
        for shard in "ab":
            await rig.contender.start(rig, f"--watch-label-selector=shard={shard}")
        await rig.converge(dict.fromkeys((*names, "lone"), revision))
    reading.controller_cpu = reading.peak_mib = 0
    for shard, controller in zip("ab", rig.contender.controllers[1:], strict=True):
        finished = {line["name"] for line in controller.logs() if line["msg"].startswith("Reconciliation finished")}
        costs = f"{cpu_seconds(controller.pid):.1f} s of CPU, {resident_mib(controller.pid):.0f} MiB"
        reading.notes[f"shard {shard}"] = f"{len(finished)} reconciled, {costs}"
    cpu, memory = cpu_seconds(onlooker) - cpu_before, resident_mib(onlooker) - memory_before
    reading.notes["the onlooker, for each"] = f"{cpu * 1000 / size:.2f} ms of CPU, {memory * 1024 / size:.1f} KiB"
    yield "two shards", reading


async def soak(rig, minutes):
    """Minutes of commits, each of which edits one of 50 Kustomizations, adds one and removes one."""
    await rig.create([kustomization("parent-0", "repo", "parent-0")])
    await rig.contender.start(rig)
    started, commit = time.monotonic(), 0
    for stretch in range(1, 7):
        while time.monotonic() < started + minutes * 10 * stretch:
            names = _names(50, first=(commit := commit + 1))
            objects = _fleet(["parent-0"], names) | {names[25]: [config_map(names[25], str(commit))]}
            rig.server.archives.clear()
            revision = rig.stage("repo", {f"{name}/all.yaml": text(each) for name, each in objects.items()})()
            await asyncio.gather(rig.converge(dict.fromkeys(objects, revision)), asyncio.sleep(5))
        pid, scratch = rig.contender.pid, rig.contender.scratch
        disk = sum(each.stat().st_size for each in scratch.rglob("*") if each.is_file())
        notes = {
            "commits": commit,
            "private MiB": round(private_mib(pid), 1),
            "open files": open_files(pid),
            "disk, KiB": disk // 1024,
        }
        yield f"soak, minute {minutes * stretch / 6:g}", Reading(notes=notes)


class Workload(NamedTuple):
    run: Callable
    size: int
    has_floor: bool = True
    has_peer: bool = True
    # The options without which it cannot run.
    needs: tuple = ()


WORKLOADS = {
    "cold": Workload(cold, 1000),
    "monorepo": Workload(monorepo, 1000),
    "kept": Workload(rollbacks.kept, 1000, has_floor=False, has_peer=False),
    "rollback": Workload(rollbacks.rollback, 10, has_floor=False, has_peer=False),
    "chain": Workload(chain, 10),
    "unhealthy": Workload(unhealthy, 128, has_floor=False),
    "large": Workload(large, 4000),
    "preflight": Workload(preflight.preflight, 1000, has_floor=False),
    "restart": Workload(real_life.restart, 200),
    "restart-one": Workload(real_life.restart_one, 50),
    "hub": Workload(real_life.hub, 50),
    "distant": Workload(real_life.distant, 50),
    "idle": Workload(real_life.idle, 300, has_floor=False),
    "crds": Workload(real_files.crds, 100, needs=("crds",)),
    "replay": Workload(real_files.replay, 10, needs=("repository", "entry")),
    # Upstream unpacks the whole artifact for every run, so its time grows with the square of this size.
    "fleet": Workload(fleet, 20_000, has_peer=False),
    "shards": Workload(shards, 2000, has_floor=False, has_peer=False),
    "soak": Workload(soak, 30, has_floor=False, has_peer=False),
}
