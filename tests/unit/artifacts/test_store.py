import asyncio
import errno
import hashlib
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from blake3 import blake3

from kustos.api.errors import ArtifactError, ArtifactMissing
from kustos.api.sources import Artifact
from kustos.artifacts import ArtifactStore, download
from kustos.artifacts.archive import Limits
from kustos.tree.pack import PackedTree
from tests.support.archives import tar_gz


class Server:
    def __init__(self):
        self.bodies, self.faults, self.requests = {}, [], []
        self.asked, self.release = asyncio.Event(), asyncio.Event()
        self.http = RawTestServer(self.handle, host="127.0.0.1")

    def publish(self, name, content="content"):
        body = self.bodies[f"/{name}"] = tar_gz({"file": content})
        return Artifact(url=str(self.http.make_url(f"/{name}")), digest=f"sha256:{hashlib.sha256(body).hexdigest()}")

    async def handle(self, request):
        self.requests.append(request.path)
        self.asked.set()
        if request.path.startswith("/slow"):
            await self.release.wait()
        fault = self.faults.pop(0) if self.faults else None
        if fault == "cut":
            response = web.StreamResponse(headers={"Content-Length": "9999"})
            await response.prepare(request)
            await response.write(b"partial")
            request.transport.close()
            return response
        if fault in ("silence", "trickle", "steady"):
            body = self.bodies[request.path]
            step = {"silence": 0, "trickle": 1, "steady": len(body) // 15}[fault]
            response = web.StreamResponse(headers={"Content-Length": str(len(body))})
            await response.prepare(request)
            while body and not self.release.is_set() and request.transport:
                await response.write(body[:step])
                body = body[step:]
                await asyncio.sleep(0.1)
            return response
        if fault or request.path not in self.bodies:
            return web.Response(status=fault or 404)
        return web.Response(body=self.bodies[request.path], headers={"Content-Encoding": "gzip"})


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.001)
    server = Server()
    async with server.http:
        yield server
        server.release.set()


@pytest.fixture
async def new_store(tmp_path):
    stores = []

    def make(**options):
        stores.append(ArtifactStore(tmp_path, **{"retries": 3} | options))
        return stores[-1]

    yield make
    for store in stores:
        await store.close()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def store(new_store):
    return new_store()


async def content(store, artifact, source="source", timeout=60):
    async with store.open(source, artifact, timeout=timeout) as unpacked:
        with PackedTree(unpacked.root) as tree:
            return tree.read("file").decode()


def packs(folder):
    return len(list(folder.iterdir()))


async def test_one_download_serves_all_users_of_a_source(server, store):
    artifact = server.publish("a")
    assert await asyncio.gather(*(content(store, artifact) for _ in range(50))) == ["content"] * 50
    await content(store, artifact)
    assert len(server.requests) == 1


async def test_knowing_a_digest_does_not_open_the_artifact_of_another_source(server, store):
    artifact = server.publish("a")
    await content(store, artifact)
    with pytest.raises(ArtifactMissing):
        await content(store, Artifact(url=artifact.url + "-absent", digest=artifact.digest), "other")


@pytest.mark.parametrize("prefix", ["", "sha256:", "sha384:", "sha512:", "blake3:"])
async def test_digests(server, store, prefix):
    url, body = server.publish("a").url, server.bodies["/a"]
    value = (blake3(body) if prefix == "blake3:" else hashlib.new(prefix[:-1] or "sha256", body)).hexdigest()
    with pytest.raises(ArtifactError, match="doesn't match"):
        await content(store, Artifact(url=url, digest=prefix + value[::-1]))
    assert await content(store, Artifact(url=url, digest=prefix + value)) == "content"


@pytest.mark.parametrize(("digest", "problem"), [("", "empty digest"), ("md5:00", "not one of"), ("sha256:0", "64")])
async def test_a_malformed_digest_is_refused_before_the_download(server, store, digest, problem):
    with pytest.raises(ArtifactError, match=problem):
        await content(store, Artifact(url=server.publish("a").url, digest=digest))
    assert not server.requests


@pytest.mark.parametrize("url", ["", "file:///archive.tar.gz", "http://", "http://[", "http://127.0.0.1:port/"])
async def test_a_malformed_url_is_refused(server, store, url):
    with pytest.raises(ArtifactError, match="not an http or https URL"):
        await content(store, Artifact(url=url, digest=server.publish("a").digest))


async def test_transient_faults_are_retried(server, store):
    server.faults = [503, "cut", 429]
    assert await content(store, server.publish("a")) == "content"


@pytest.mark.parametrize(("faults", "problem"), [([500] * 4, r"giving up after 4 .*500"), ([403], "403")])
async def test_a_failure_is_reported_and_not_remembered(server, store, faults, problem):
    server.faults, artifact = list(faults), server.publish("a")
    with pytest.raises(ArtifactError, match=problem) as caught:
        await content(store, artifact)
    assert caught.value.transient == (faults[0] == 500)
    assert len(server.requests) == len(faults)
    assert await content(store, artifact) == "content"


@pytest.mark.parametrize(("name", "faults"), [("slow", []), ("a", ["silence"]), ("a", ["trickle"])])
async def test_a_stalled_download_ends_and_is_transient(server, store, monkeypatch, name, faults):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.3)
    server.faults = list(faults)
    with pytest.raises(ArtifactError, match="stalled for 300ms") as caught:
        await content(store, server.publish(name))
    assert caught.value.transient
    assert len(server.requests) == 1


async def test_a_slow_but_steady_download_has_not_stalled(server, store, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 1.2)
    monkeypatch.setattr(download, "STALL_BYTES", 1)
    server.faults = ["steady"]
    assert await content(store, server.publish("a")) == "content"


@pytest.mark.parametrize(("code", "transient"), [(errno.ENOSPC, True), (errno.EDQUOT, True), (errno.EROFS, False)])
async def test_a_full_disk_is_transient_and_frees_what_is_idle(server, store, tmp_path, monkeypatch, code, transient):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    artifact = server.publish("a")
    await content(store, artifact, "idle")
    async with store.open("pinned", artifact, timeout=60) as pinned:
        with monkeypatch.context() as patch, pytest.raises(ArtifactError, match=os.strerror(code)) as caught:
            patch.setattr("kustos.tree.pack.PackWriter.finish", fail)
            await content(store, artifact)
        assert (caught.value.transient, packs(tmp_path)) == (transient, 1 if transient else 2)
        assert pinned.root.exists()
    assert await content(store, artifact) == "content"


async def test_an_oversized_archive_is_refused(server, new_store):
    with pytest.raises(ArtifactError, match="over the limit of 10 bytes"):
        await content(new_store(limits=Limits(archive_bytes=10)), server.publish("a"))


async def test_a_slow_server_delays_only_its_own_users(server, store):
    slow = [asyncio.create_task(content(store, server.publish("slow"), f"slow-{n}")) for n in range(110)]
    await server.asked.wait()
    assert await content(store, server.publish("a")) == "content"
    server.release.set()
    assert set(await asyncio.gather(*slow)) == {"content"}


async def test_a_download_outlives_waiters_who_give_up(server, store):
    artifact = server.publish("slow")
    hasty = asyncio.create_task(content(store, artifact, timeout=0.05))
    cancelled = asyncio.create_task(content(store, artifact))
    with pytest.raises(ArtifactError, match="timeout after 50ms") as caught:
        await hasty
    assert caught.value.transient
    await server.asked.wait()
    cancelled.cancel()
    await asyncio.wait([cancelled])
    server.release.set()
    assert await content(store, artifact) == "content"
    assert len(server.requests) == 1


async def test_a_download_that_timed_out_is_started_afresh(server, store):
    artifact = server.publish("slow")
    with pytest.raises(ArtifactError, match="timeout"):
        await content(store, artifact, timeout=0.05)
    server.release.set()
    assert await content(store, artifact) == "content"


async def test_an_old_revision_goes_once_unpinned(server, store, tmp_path):
    async with store.open("source", server.publish("old", "old"), timeout=60) as old:
        assert await content(store, server.publish("new", "new")) == "new"
        assert old.root.exists()
    assert not old.root.exists()
    assert packs(tmp_path) == 1
    store.forget("source")
    assert packs(tmp_path) == 0


async def test_a_late_old_revision_does_not_displace_the_new_one(server, store, tmp_path):
    old, new = asyncio.create_task(content(store, server.publish("slow", "old"))), server.publish("new", "new")
    await server.asked.wait()
    await content(store, new)
    server.release.set()
    assert (await old, await content(store, new)) == ("old", "new")
    assert (len(server.requests), packs(tmp_path)) == (2, 1)


async def test_a_source_forgotten_in_use_goes_afterwards(server, store, tmp_path):
    user = asyncio.create_task(content(store, server.publish("slow")))
    await server.asked.wait()
    store.forget("source")
    server.release.set()
    assert await user == "content"
    assert packs(tmp_path) == 0


async def test_disk_is_bounded_but_pins_hold(server, new_store, tmp_path):
    store, artifact = new_store(disk_budget=3 * 4096), server.publish("a")
    async with store.open("pinned", artifact, timeout=60) as pinned:
        for n in range(10):
            await content(store, artifact, f"source-{n}")
        assert pinned.root.exists()
    assert packs(tmp_path) == 3
    await content(store, artifact, "source-9")
    assert len(server.requests) == 11


@pytest.mark.parametrize("harm", [lambda each: each.root.unlink(), lambda each: setattr(each.index, "damaged", True)])
async def test_a_lost_copy_is_downloaded_again(server, store, tmp_path, harm):
    artifact = server.publish("a")
    async with store.open("source", artifact, timeout=60) as unpacked:
        harm(unpacked)
    assert await content(store, artifact) == "content"
    assert (len(server.requests), packs(tmp_path)) == (2, 1)


async def test_what_a_crash_left_is_removed(new_store, tmp_path):
    (tmp_path / "left.pack").write_bytes(b"")
    new_store()
    assert packs(tmp_path) == 0


async def test_the_host_can_be_overridden(server, store, monkeypatch):
    monkeypatch.setenv("SOURCE_CONTROLLER_LOCALHOST", f"127.0.0.1:{server.http.port}")
    assert await content(store, Artifact(url="http://127.0.0.1:1/a", digest=server.publish("a").digest)) == "content"


def test_source_watcher_has_its_own_override(monkeypatch):
    monkeypatch.setenv("SOURCE_CONTROLLER_LOCALHOST", "127.0.0.1:1")
    monkeypatch.setenv("SOURCE_WATCHER_LOCALHOST", "127.0.0.1:2")
    assert str(download._address("http://source-watcher.flux-system.svc./a")) == "http://127.0.0.1:2/a"
