"""Downloading, verifying and unpacking."""

import gzip
import hashlib
import io
import tarfile

import pytest
from blake3 import blake3

from kustos.localcluster.source import pack
from tests.support.manifests import config_map
from tests.support.source import file_bytes
from tests.support.waiting import eventually

FILES = {"a.yaml": config_map("a")}
OTHER_ARCHIVE = pack({"b.yaml": file_bytes(config_map("b"))})


def assert_refused(app, containing=""):
    """The new artifact is refused, and what the last good one brought stays."""
    assert app.wait_reason("ArtifactFailed", containing)["status"] == "False"
    assert app.inventory_names == {"ConfigMap/a"}
    assert app.api.names("ConfigMap") == {"a"}


@pytest.mark.parity
def test_each_digest_algorithm_is_verified(flux):
    app = flux.deploy(FILES)
    for name, algorithm in {"sha384": hashlib.sha384, "sha512": hashlib.sha512, "blake3": blake3}.items():
        archive = pack({"a.yaml": file_bytes(config_map(name))})
        app.source.publish(archive, digest=f"{name}:{algorithm(archive).hexdigest()}")
        app.wait_ready()
        assert app.inventory_names == {f"ConfigMap/{name}"}


@pytest.mark.parity
def test_a_wrong_digest_is_refused(flux):
    app = flux.deploy(FILES)
    app.source.publish(OTHER_ARCHIVE, digest=f"sha256:{'0' * 64}")
    assert_refused(app, "digest")

    app.source.publish(OTHER_ARCHIVE)
    app.wait_ready()


@pytest.mark.parity
@pytest.mark.parametrize(
    "archive",
    [
        pytest.param(OTHER_ARCHIVE[: len(OTHER_ARCHIVE) // 2], id="truncated gzip"),
        pytest.param(gzip.compress(gzip.decompress(OTHER_ARCHIVE)[:530]), id="truncated tar"),
        pytest.param(b"<html>Bad gateway</html>", id="no archive"),
        pytest.param(b"", id="empty"),
    ],
)
def test_a_damaged_archive_with_a_true_digest_is_refused(flux, archive):
    app = flux.deploy(FILES)
    app.source.publish(archive)
    assert_refused(app)


@pytest.mark.parity
def test_a_member_outside_the_archive_is_refused(flux):
    app = flux.deploy(FILES)
    app.source.publish(pack({"../escaped.yaml": file_bytes(config_map("b"))}))
    assert_refused(app, "escaped.yaml")
    assert not list(flux.controller.folder.rglob("escaped.yaml"))


@pytest.mark.parity
def test_symbolic_links_are_dropped(flux, tmp_path):
    (tmp_path / "outside.yaml").write_bytes(file_bytes(config_map("outside")))
    (content := tmp_path / "content").mkdir()
    (content / "a.yaml").write_bytes(file_bytes(config_map("a")))
    (content / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path in sorted(content.iterdir()):
            archive.add(path, path.name)

    source = flux.source()
    source.publish(buffer.getvalue())
    app = flux.kustomization(source)
    app.wait_ready()
    assert app.inventory_names == {"ConfigMap/a"}


@pytest.mark.parametrize("fault", [pytest.param(503, marks=pytest.mark.parity), "cut"])
def test_a_failed_download_is_retried(flux, fault):
    source = flux.source(FILES)
    source.fail_downloads(fault)
    flux.kustomization(source).wait_ready()
    assert source.downloads >= 2


@pytest.mark.parity
def test_an_artifact_that_is_not_served_yet_is_waited_for(flux):
    app = flux.deploy(FILES)
    app.source.fail_downloads(*[404] * 100)
    app.source.publish(OTHER_ARCHIVE)
    assert_refused(app, "not found")

    app.source.fail_downloads()
    app.request_reconcile()
    app.wait_ready()


@pytest.mark.parity
def test_a_stalled_download_holds_up_no_other_source(flux):
    slow = flux.source(FILES)
    with slow.stalled_downloads():
        app = flux.kustomization(slow)
        eventually(lambda: slow.downloads)
        flux.deploy({"b.yaml": config_map("b")}, name="other")
        assert app.condition().get("status") != "True"
    app.wait_ready()


def test_one_download_serves_all_kustomizations_of_a_source(flux):
    source = flux.source({f"{name}/a.yaml": config_map(name) for name in "abc"})
    apps = [flux.kustomization(source, name=name, path=name) for name in "abc"]
    for app in apps:
        app.wait_ready()
    assert source.downloads == 1


@pytest.mark.parity
def test_a_deleted_source_prunes_nothing(flux):
    app = flux.deploy(FILES)
    app.source.delete()
    eventually(lambda: app.reconcile() and app.condition()["status"] == "False")
    assert_refused(app, "not found")
