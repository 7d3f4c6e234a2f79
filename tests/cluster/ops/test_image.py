"""The Dockerfile without Docker: its install steps and its entry point, in a folder that stands for the image's root.

Run as root, the test does both as the image's user. It needs the package index.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.manifests import config_map

REPOSITORY = Path(__file__).parents[3]
# As `flux install` writes them, but for the address.
STOCK_ARGUMENTS = ["--watch-all-namespaces=true", "--log-level=info", "--log-encoding=json", "--enable-leader-election"]


def stages():
    """For each stage of the Dockerfile, its instructions and their arguments."""
    text = re.sub(r"\\\n", "", (REPOSITORY / "Dockerfile").read_text())
    return [re.findall(r"^([A-Z]+) (.*)$", stage, re.M) for stage in re.split(r"^FROM .*$", text, flags=re.M)[1:]]


@pytest.fixture
def root():
    # Not pytest's folder, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="kustos-image-") as folder:
        yield Path(folder)


def python_for(as_user):
    """One that the user may run: ours may be in root's home."""
    check = "import sys, ensurepip; assert sys.version_info >= (3, 11)"
    for python in (os.path.realpath(sys.executable), "/usr/local/bin/python3", "/usr/bin/python3"):
        if subprocess.run([*as_user, python, "-c", check], capture_output=True, check=False).returncode == 0:
            return python
    pytest.fail("there is no Python with venv that the image's user may run")


def test_the_install_steps_and_the_entry_point(flux, api, receiver, root):
    build, final = stages()
    settings = dict(final)
    assert settings["USER"] == "65534:65534"
    as_user = ["env", f"--chdir={root}"]
    if os.getuid() == 0:
        as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *as_user]

    def rooted(text):
        return re.sub(r"(?<![\w/])/(build|opt|tmp)\b", rf"{root}/\1", text)

    for folder in ("build", "tmp"):
        (root / folder).mkdir()
    context = {line[1:] for line in (REPOSITORY / ".dockerignore").read_text().split() if line.startswith("!")}
    for *sources, target in (rooted(argument).split() for word, argument in build if word == "COPY"):
        assert context >= set(sources)
        for source in (REPOSITORY / name for name in sources):
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, target)
    (root / "kubeconfig").write_text(flux.plane.kubeconfig_text())
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", "65534:65534", root], check=True)

    # No extras: the cloud SDKs would add a minute.
    environment = os.environ | {"EXTRAS": "", "HOME": str(root / "build"), "TMPDIR": str(root / "build")}
    python = python_for(as_user)
    for step in (rooted(argument) for word, argument in build if word == "RUN"):
        command = [*as_user, "sh", "-c", re.sub("^python3", python, step)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    shutil.rmtree(root / "build")
    subprocess.run(["chmod", "-R", "a-w", root / "opt"], check=True)

    variables = dict(pair.split("=") for pair in shlex.split(rooted(settings["ENV"]).replace("$PATH", os.defpath)))
    init, separator, *program = json.loads(settings["ENTRYPOINT"])
    entry_point = [shutil.which(init), separator, *program] if shutil.which(init) else program
    controller = flux.start_controller(
        f"--events-addr={receiver.url}",
        *STOCK_ARGUMENTS,
        program=[*as_user, *entry_point],
        kubeconfig=root / "kubeconfig",
        env=variables | {"TMPDIR": root / "tmp", "RUNTIME_NAMESPACE": flux.namespace, "GOMEMLIMIT": 1 << 30},
    )
    flux.deploy({"a.yaml": config_map("a")}, wait=True)
    receiver.wait("created")
    assert Path(f"/proc/{controller.pid}").stat().st_uid == (os.getuid() or 65534)
    assert api.get("Lease", "kustomize-controller-leader-election")["spec"]["holderIdentity"]
    assert controller.stop() == 0
    assert controller.logs(level="error") == []
