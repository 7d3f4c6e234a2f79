"""Workloads on other people's files, which are given by path. Run them through `.ci/offline`."""

import io
import statistics
import subprocess
import tarfile
import time

import yaml

from benchmarks.contenders import Process
from benchmarks.floor import Floor
from benchmarks.manifests import config_map, kustomization, text
from benchmarks.meter import Reading, measure
from benchmarks.rig import fresh_rig
from benchmarks.snapshots import EMPTY, take_snapshot, write_difference
from kustos.api.refs import CRD_KIND
from tests.support.archives import write_files
from tests.support.manifests import namespace
from tests.support.stand_in_crds import NO_WAITS, documents_in, install_stand_ins

# Longer than two of upstream's pauses for a dependency.
SETTLED_AFTER = 12

# For the floor, by the number of commits. One rehearsal serves all its runs.
_snapshots = {}


async def crds(rig, size):
    """The first CRDs under `--crds`, in one Kustomization; then a commit that changes a ConfigMap beside them."""
    documents = documents_in(rig.options.crds)
    bundle = list({each["metadata"]["name"]: each for each in documents if each["kind"] == CRD_KIND[1]}.values())[:size]
    files = {f"{number}.yaml": text([each]) for number, each in enumerate(bundle)}
    await rig.create([kustomization("crds", "repo")])
    for title, value in (("first apply", "1"), ("one other object", "2")):
        objects = {"crds": [*bundle, config_map("settings", value)]}
        release = rig.stage("repo", files | {"settings.yaml": text(objects["crds"][-1:])})
        async with measure(rig) as reading:
            revision = release()
            if value == "1":
                await rig.contender.start(rig)
            await rig.converge({"crds": revision}, objects.copy)
        reading.notes[f"{len(bundle)} CRDs, KiB"] = sum(map(len, files.values())) // 1024
        yield f"CRDs, {title}", reading


async def replay(rig, size):
    """The last commits of `--repository`, from each until every Kustomization that was Ready is so again."""
    revision, releases = _stage_commits(rig, size)
    snapshots = await _rehearse(rig.options, size) if isinstance(rig.contender, Floor) else None
    if snapshots:
        await write_difference(rig, EMPTY, snapshots[0])
        await rig.quiet()
    else:
        await rig.contender.start(rig)
        await _settle(rig, revision)

    delays = []
    async with measure(rig) as reading:
        for number, release in enumerate(releases):
            ready = _ready_at(rig, revision)
            revision, started = release(), time.monotonic()
            if snapshots:
                await write_difference(rig, *snapshots[number : number + 2])
            await rig.until(_all_at(rig, ready, revision))
            delays += (rig.standings[name].since - started for name in ready if name in rig.standings)
    reading.notes["Ready"] = f"{len(ready)} of {len(rig.standings)}"
    if not snapshots:
        await _settle(rig, revision)
    yield f"replay, {size} commits", reading
    yield "replay, median to Ready", Reading(statistics.median(delays))
    yield "replay, 99th percentile", Reading(statistics.quantiles(delays, n=100)[-1])


def _stage_commits(rig, size):
    """Sets the repository up at its first commit. Returns that revision, and a function to publish each later one."""
    repository, entry = rig.options.repository, rig.options.entry
    commits = _git(repository, "rev-list", "--first-parent", "--reverse", f"-{size + 1}", "HEAD").decode().split()
    first, *later = (_files_at(repository, each) for each in commits)
    for number, files in enumerate((first, later[-1])):
        write_files(rig.folder / "repository" / str(number), files)
    install_stand_ins(rig.api, rig.folder / "repository")
    root = yaml.safe_load(first[entry])
    root["spec"].setdefault("patches", []).append(NO_WAITS)
    source, home = root["spec"]["sourceRef"]["name"], root["metadata"]["namespace"]
    rig.api.apply(namespace(home))
    revision = rig.stage(source, first, home)()
    rig.api.create(root)
    return revision, [rig.stage(source, files, home) for files in later]


async def _rehearse(options, size):
    """Returns a snapshot after each commit, from kustos on a control plane of its own."""
    if size not in _snapshots:
        async with fresh_rig(Process("kustos"), options) as rig:
            revision, releases = _stage_commits(rig, size)
            await rig.contender.start(rig)
            await _settle(rig, revision)
            _snapshots[size] = [await take_snapshot(rig.client)]
            for release in releases:
                await rig.until(_all_at(rig, _ready_at(rig, revision), revision := release()))
                await rig.quiet()
                _snapshots[size].append(await take_snapshot(rig.client))
    return _snapshots[size]


def _ready_at(rig, revision):
    return [name for name, each in rig.standings.items() if each.revision == revision]


def _all_at(rig, names, revision):
    return lambda: all(rig.standings[name].revision == revision for name in names if name in rig.standings)


async def _settle(rig, revision):
    """Waits until no further Kustomization becomes Ready. Some never do, for want of what an operator makes."""

    def settled():
        times = [each.since for each in rig.standings.values() if each.revision == revision]
        return times and time.monotonic() > max(times) + SETTLED_AFTER

    await rig.until(settled)


def _files_at(repository, commit):
    with tarfile.open(fileobj=io.BytesIO(_git(repository, "archive", commit))) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def _git(repository, *arguments):
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=True).stdout
