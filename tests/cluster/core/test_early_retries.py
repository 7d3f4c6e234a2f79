"""A shortage on the controller's side is retried soon. The intervals here are an hour."""

import subprocess
from pathlib import Path

import pytest

from tests.support.controller import KUSTOS, with_constants
from tests.support.manifests import config_map

FILES = {"a.yaml": config_map("a")}
OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]


def test_a_stalled_download_is_retried(flux):
    flux.start_controller(program=with_constants({"kustos.artifacts.download.STALL_SECONDS": 1}))
    source = flux.source(FILES)
    with source.stalled_downloads():
        app = flux.kustomization(source)
        app.wait_reason("ArtifactFailed", "stalled")
    app.wait_ready()


def test_a_full_disk_is_retried(flux):
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *OWN_MOUNTS], capture_output=True, check=False).returncode:
        pytest.skip("the controller cannot be given a small disk of its own here")
    small_disk = 'mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@"'
    controller = flux.start_controller(program=[*OWN_MOUNTS, "sh", "-c", small_disk, "sh", *KUSTOS])
    filler = Path(f"/proc/{controller.pid}/root{controller.temp_folder}/filler")
    with pytest.raises(OSError, match="No space left"):
        filler.write_bytes(bytes(2 << 20))

    app = flux.kustomization(flux.source(FILES))
    app.wait_reason("ArtifactFailed", "No space left")
    filler.unlink()
    app.wait_ready()
