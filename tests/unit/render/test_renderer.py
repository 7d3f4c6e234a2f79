import asyncio
import contextlib
import dataclasses
import gc
import os
import random
import signal
import subprocess
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import pyrage
import pytest
from prometheus_client import REGISTRY

from kustos.api.errors import ArtifactError, BuildFailed, ReconcileError
from kustos.render import Renderer
from kustos.render.capacity import Capacity
from kustos.sops import Keyring
from kustos.yamlio import dump, load_all
from tests.support.archives import pack, write_files
from tests.support.remotes import GIT_ENVIRONMENT, commit, http_server
from tests.support.rendering import config_map, inputs, rendered, widget
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.waiting import eventually

SMALL = Capacity(workers=1, slow_workers=1, worker_bytes=512 << 20, cache_bytes=1 << 20, slow_after=0.1)
APP = {"app/a.yaml": config_map("a")}
# Valid, and within every limit, but each character is tried against thousands of places in the pattern.
RUNAWAY = {"app/w.yaml": widget("a: ${v##" + "*a" * 5000 + "b}")}
RUNAWAY_SPEC = {"postBuild": {"substitute": {"v": "a" * 1_000_000}}}


class Rig:
    def __init__(self, folder, capacity=SMALL, **options):
        self.folder, self.renderer = folder, Renderer(capacity, **options)

    def artifact(self, files):
        return pack(self.folder / uuid.uuid4().hex, files)

    def render(self, files, spec=None, *, uid="uid", timeout=120, fresh=False, unwrap=None, **options):
        artifact = self.artifact(files) if isinstance(files, dict) else files
        given = inputs({"path": "app"} | (spec or {}), **options)
        call = self.renderer.render(uid, *artifact, given, timeout=timeout, fresh=fresh, unwrap=unwrap)
        return asyncio.create_task(call)

    @property
    def busy(self):
        return [worker._process.pid for worker in self.renderer._pool._busy if worker.ready]


@pytest.fixture
async def new_rig(tmp_path):
    rigs, workers_before = [], REGISTRY.get_sample_value("kustos_render_workers")

    def make(*arguments, **options):
        rigs.append(Rig(tmp_path, *arguments, **options))
        return rigs[-1]

    yield make
    for rig in rigs:
        await rig.renderer.close()
    assert REGISTRY.get_sample_value("kustos_render_workers") == workers_before


@pytest.fixture
def rig(new_rig):
    return new_rig()


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name, value in GIT_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with http_server(tmp_path / "served") as server:
        yield server


def lookups(result):
    return REGISTRY.get_sample_value("kustos_render_cache_total", {"result": result})


def until(check):
    return asyncio.to_thread(eventually, check)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def test_what_does_and_does_not_invalidate(rig):
    first, hits = await rig.render(APP), lookups("hit")
    idle = {"interval": "5s", "suspend": True, "prune": False, "wait": True, "dependsOn": [{"name": "x"}]}
    assert await rig.render(APP | {"other/b.yaml": "["}, idle) is first
    assert lookups("hit") == hits + 1
    assert rig.renderer.cached("uid", rig.artifact(APP)[1]) is first
    assert rig.renderer.cached("uid", rig.artifact({})[1]) is None
    assert await rig.render(APP, uid="other") is not first
    for change in (
        {"spec": {"targetNamespace": "t"}},
        {"spec": {"commonMetadata": {"labels": {"a": "b"}}}},
        {"spec": {"ignore": [{"paths": ["/a"]}]}},
        {"variables": {"a": "\udcff"}},
        {"secret_values": ["a"]},
        {"keys": Keyring(credentials_id="new")},
        {"strict": False},
        {"typed_substitution": True},
        {"remote_bases": False},
        {"fresh": True},
    ):
        before = await rig.render(APP)
        assert await rig.render(APP, **change) is not before
    last = await rig.render(APP)
    rig.renderer.forget("uid")
    assert await rig.render(APP) is not last


CHOICES = {
    "app/a.yaml": [config_map("a"), config_map("a", "x${v}"), "["],
    "app/notes.txt": ["1", "2"],
    "app/kustomization.yaml": ["resources: [a.yaml, ../base]", "resources: [sub]", "resources: []"],
    "app/kustomization.yml": ["resources: [a.yaml]"],
    "app/cloudbuild.yaml": ["steps: []", config_map("build")],
    "app/sub": [None],
    "app/sub/b.yaml": [config_map("b"), config_map("b", "2")],
    "app/sub/Kustomization": ["resources: [b.yaml]\nnamePrefix: sub-"],
    "app/sub/deep/c.yml": [config_map("c")],
    "base/kustomization.yaml": ["configMapGenerator: [{name: g, envs: [g.env]}]", "resources: []"],
    "base/g.env": ["A=1", "A=2"],
    "extra/kustomization.yaml": ["kind: Component\nnameSuffix: -x", "kind: Component\nnameSuffix: -y"],
    "unrelated/d.yaml": ["1", "2"],
}


@pytest.mark.programs
async def test_after_any_change_the_cache_agrees_with_a_fresh_render(rig):
    rng, files, variables = random.Random(7), {}, {"v": "1"}
    spec = {"path": "app", "components": ["../extra"], "ignoreMissingComponents": True, "postBuild": {}}
    hits, digests = lookups("hit"), set()
    for _ in range(500):
        path = rng.choice(list(CHOICES))
        # A kustomization at the top hides most of the rest, so it is seldom there.
        if rng.random() < (0.8 if path.startswith("app/kustomization") else 0.3):
            files.pop(path, None)
        else:
            files[path] = rng.choice(CHOICES[path])
        if rng.random() < 0.1:
            variables = {"v": rng.choice("12")}
        (cached,) = await asyncio.gather(rig.render(files, spec, variables=variables), return_exceptions=True)
        try:
            fresh = rendered(files, spec, variables=variables)
            assert cached == dataclasses.replace(fresh, files_digest=cached.files_digest, reads=cached.reads)
            digests.add(cached.digest)
        except ReconcileError as error:
            assert repr(cached) == repr(error)
    assert lookups("hit") - hits > 100
    assert len(digests) > 20


async def test_the_cache_is_bounded(new_rig):
    rig = new_rig(replace(SMALL, cache_bytes=35_000))
    artifact = rig.artifact({"app/a.yaml": config_map("a", "x" * 10_000)})
    for uid in "abac":
        await rig.render(artifact, uid=uid)
    await rig.render({"app/a.yaml": config_map("a", "x" * 40_000)}, uid="too large")
    assert [uid for uid in "abc" if rig.renderer.cached(uid, artifact[1])] == ["a", "c"]


async def test_concurrent_calls_share_a_render_that_one_cannot_cancel(rig):
    artifact, misses = rig.artifact(APP), lookups("miss")
    quitter, *others = (rig.render(artifact) for _ in range(4))
    await asyncio.sleep(0)
    quitter.cancel()
    assert len({id(each) for each in await asyncio.gather(*others)}) == 1
    assert lookups("miss") == misses + 1


@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes().replace(b"'1'", b"'2'"))]
)
async def test_a_damaged_copy_of_the_artifact_is_never_believed(rig, harm):
    root, index = rig.artifact(APP)
    harm(root)
    with pytest.raises(ArtifactError, match="will be downloaded again"):
        await rig.render((root, index))
    assert index.damaged


@pytest.mark.programs
async def test_runaway_builds_delay_nobody_and_are_killed(rig):
    artifact = rig.artifact(RUNAWAY)
    runaways = [rig.render(artifact, RUNAWAY_SPEC, uid=str(n)) for n in range(3)]
    assert (await rig.render(APP)).objects
    assert not any(each.done() for each in runaways)
    pids = rig.busy
    with pytest.raises(BuildFailed, match="timeout after 200ms"):
        await rig.render(artifact, RUNAWAY_SPEC, timeout=0.2)
    for each in runaways:
        each.cancel()
    await asyncio.wait(runaways)
    assert pids
    await until(lambda: not any(map(is_running, pids)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_build_over_the_memory_cap_fails_alone(new_rig):
    rig = new_rig(replace(SMALL, worker_bytes=128 << 20))
    greedy = {"app/w.yaml": widget("".join(f"k{n}: ${{v//a/${{v}}}}\n" for n in range(6)))}
    with pytest.raises(BuildFailed, match="limit of 128 MiB of memory"):
        await rig.render(greedy, {"postBuild": {"substitute": {"v": "a" * 3200}}})
    assert (await rig.render(APP)).objects


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
async def test_a_build_that_fills_the_cap_with_small_objects_fails_and_does_not_spin(new_rig):
    rig = new_rig(replace(SMALL, worker_bytes=64 << 20))
    with pytest.raises(BuildFailed, match="limit of 64 MiB of memory"):
        await rig.render({"app/w.yaml": widget(f"x: [{'[a],' * 400_000}]")})


async def test_a_worker_that_died_idle_is_replaced(rig):
    await rig.render(APP)
    (worker,) = rig.renderer._pool._idle
    os.kill(worker._process.pid, signal.SIGKILL)
    assert (await rig.render(APP, fresh=True)).objects


PARENT = """
import asyncio, pathlib, sys
from tests.unit.render.test_renderer import RUNAWAY, RUNAWAY_SPEC, Rig, until

async def main():
    rig = Rig(pathlib.Path(sys.argv[1]))
    build = rig.render(RUNAWAY, RUNAWAY_SPEC)
    await until(lambda: rig.renderer._pool._slow.full)
    print(*rig.busy, flush=True)
    await build

asyncio.run(main())
"""


@pytest.mark.programs
def test_a_busy_worker_dies_with_its_parent(tmp_path, pytestconfig):
    command, environment = [sys.executable, "-c", PARENT, tmp_path], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, env=environment, stdout=subprocess.PIPE) as parent:
        try:
            worker = int(parent.stdout.readline())
        finally:
            parent.kill()
    eventually(lambda: not is_running(worker))
    assert not list(tmp_path.glob("kustos-worker-*"))


@pytest.mark.programs
async def test_remote_bases_are_fetched_each_time(rig, server):
    files = {"app/kustomization.yaml": f"resources: ['{server.url}/org/repo//base', '{server.url}/files/b.yaml']"}
    for value in "12":
        commit(server.folder / "org/repo", {"base/Kustomization": "resources: [a]", "base/a": config_map("a", value)})
        write_files(server.folder, {"files/b.yaml": config_map("b", value)})
        assert [each.decode()["data"] for each in (await rig.render(files)).objects] == [{"key": value}] * 2
    server.requests.clear()
    with pytest.raises(BuildFailed, match="remote bases are turned off"):
        await rig.render(files, remote_bases=False)
    assert not server.requests


async def test_slow_remote_bases_delay_only_their_own_users(rig, server):
    write_files(server.folder, {"slow/files/a.yaml": config_map("a"), "files/a.yaml": config_map("a")})
    slow = rig.artifact({"app/kustomization.yaml": f"resources: ['{server.url}/slow/files/a.yaml']"})
    waiting = [rig.render(slow, uid=str(n)) for n in range(6)]
    assert (await rig.render({"app/kustomization.yaml": f"resources: ['{server.url}/files/a.yaml']"})).objects
    assert not any(each.done() for each in waiting)
    server.release.set()
    assert all(each.objects for each in await asyncio.gather(*waiting))
    assert server.requests.count("/slow/files/a.yaml") == 6


FUNCTION = {
    "app/kustomization.yaml": "generators: [function.yaml]",
    "app/function.yaml": widget("a: 1", metadata="  annotations: {config.kubernetes.io/function: 'exec: {path: f}'}\n"),
    "app/made.txt": config_map("made"),
}
CHART = {
    "app/kustomization.yaml": "helmCharts: [{name: c, releaseName: made}]",
    "app/charts/c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "app/charts/c/templates/a.yaml": config_map("{{ .Release.Name }}"),
}


def program(folder, script):
    write_files(folder, {"program": f"#!/bin/sh\n{script}\n"})
    (folder / "program").chmod(0o755)
    return {"f": str(folder / "program")}


@pytest.mark.parametrize(("files", "flag"), [(FUNCTION, "--allow-kustomize-plugin"), (CHART, "--enable-helm")])
@pytest.mark.programs
async def test_programs_run_only_if_allowed_and_are_never_cached(rig, tmp_path, files, flag):
    allowed = {"plugins": program(tmp_path, "cat made.txt"), "helm": True}
    with pytest.raises(BuildFailed, match=flag):
        await rig.render(files)
    first = await rig.render(files, **allowed)
    assert [each.ref.name for each in first.objects] == ["made"]
    assert await rig.render(files, **allowed) is not first
    assert await rig.render(APP, **allowed) is await rig.render(APP, **allowed)
    await rig.render(files, **allowed)
    assert rig.renderer.cached("uid", rig.artifact(APP)[1]) is None


@pytest.mark.programs
async def test_a_plugin_ends_with_its_build(rig, tmp_path):
    build = rig.render(FUNCTION, plugins=program(tmp_path, f'echo $$ "$PWD" > {tmp_path}/pid; exec sleep 1000'))
    pid, folder = (await until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())).split()
    build.cancel()
    await until(lambda: not is_running(pid) and not Path(folder).exists())


@pytest.mark.parametrize(("lifetime", "asked"), [(300, 1), (0, 2)])
@pytest.mark.programs
async def test_answers_of_key_services_expire(new_rig, lifetime, asked):
    rig, questions = new_rig(key_service_lifetime=lifetime), []
    secret, data_key = vault_secret()

    async def unwrap(wrapped):
        questions.append(wrapped)
        return data_key

    async def refuse(_):
        raise PermissionError("the key is revoked")

    for _ in range(2):
        result = await rig.render({"app/s.yaml": secret}, keys=Keyring(), unwrap=unwrap)
        assert result.objects[0].decode()["data"] == {"a": "Yg=="}
    assert len(questions) == asked
    with pytest.raises(BuildFailed, match="the key is revoked"):
        await rig.render({"app/s.yaml": secret}, keys=Keyring(), unwrap=refuse, fresh=True)


def vault_secret():
    """A real encrypted Secret whose data key is said to be with Vault, and that key."""
    key = AgeKey.generate()
    plain = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "b"}}
    (secret,) = load_all(encrypt_manifest(plain, age=key.recipient), "")
    identity = pyrage.x25519.Identity.from_str(key.identity.split()[-1])
    data_key = pyrage.decrypt(secret["sops"].pop("age")[0]["enc"].encode(), [identity])
    vault = {"vault_address": "http://127.0.0.1:1", "engine_path": "t", "key_name": "k", "enc": "vault:v1:x"}
    secret["sops"]["hc_vault"] = [vault | {"created_at": "2025-01-01T00:00:00Z"}]
    return dump(secret), data_key


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000\n", "memory.max": "1073741824\n"},
        {"cpu.max": "max 100000", "pod/memory.max": "1073741824", "pod/own/memory.max": "max", "pod/cpu.max": "5 10"},
        {"cpu/cpu.cfs_quota_us": "1", "cpu/cpu.cfs_period_us": "1", "memory/memory.limit_in_bytes": "1073741824"},
    ],
)
def test_the_stock_pod_is_recognised(tmp_path, files):
    write_files(tmp_path, files | {"membership": "0::/pod/own\n"})
    assert Capacity.detect(tmp_path, tmp_path / "membership") == Capacity(1, 3, 512 << 20, 256 << 20)


async def test_a_failed_render_lets_go_of_its_artifact_with_no_collection(rig):
    root, index = rig.artifact(APP)
    references = sys.getrefcount(index)
    gc.disable()
    try:
        with contextlib.suppress(ArtifactError):
            await rig.renderer.render("uid", root, index, inputs({"path": "missing"}), timeout=120)
            pytest.fail("the render did not fail")
        await asyncio.sleep(0)
        assert sys.getrefcount(index) == references
    finally:
        gc.enable()
