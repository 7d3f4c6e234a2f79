"""Remote bases beside the real kustomize, against Git, ssh and HTTP servers on loopback."""

import os
import shutil
import subprocess

import pytest

from kustos.kustomize import BuildError, build
from kustos.yamlio import load_all
from tests.support.archives import write_files
from tests.support.remotes import GIT_ENVIRONMENT, commit, git, http_server, ssh_server
from tests.support.rendering import config_map


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    served, keys = tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("keys")
    repository = served / "org/repo"
    with http_server(served) as http, ssh_server(keys) as (user, ssh), pytest.MonkeyPatch.context() as patch:
        for name, value in (GIT_ENVIRONMENT | {"GIT_SSH_COMMAND": ssh}).items():
            patch.setenv(name, value)
        write_files(served, {"files/a.yaml": config_map("file")})
        http.redirects["/moved.yaml"] = "/files/a.yaml"
        module = commit(served / "org/module", {"kustomization.yaml": "resources: [m]", "m": config_map("module")})
        layout = {
            "kustomization.yaml": "resources: [base]\nnamePrefix: top-",
            "base/kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: g, files: [a.yaml]}]",
            "base/a.yaml": config_map("a", "first"),
            "overlay/kustomization.yaml": f"resources: [../base, '{http.url}/org/module']\nnameSuffix: -o",
            "component/kustomization.yaml": "kind: Component\nconfigMapGenerator: [{name: c}]",
            "reaching/kustomization.yaml": "resources: [../base/a.yaml]",
            "leaving/kustomization.yaml": "resources: [../..]",
            "circle/kustomization.yaml": f"resources: ['{http.url}/org/repo//circle']",
        }
        first = commit(repository, layout)
        git(repository, "tag", "v1")
        git(repository, "branch", "release/1")
        commit(repository, {"base/a.yaml": config_map("a", "second")})
        for alias in ("deep/er/repo.git", "org/project/_git/repo", "private/repo"):
            shutil.copytree(repository, served / alias)
        commit(served / "org/outer", {".gitmodules": '[submodule "m"]\npath = m\nurl = ../module\n'})
        git(served / "org/outer", "update-index", "--add", "--cacheinfo", f"160000,{module},m")
        git(served / "org/outer", "commit", "-qm", "submodule")
        private = http.url.replace("//", "//user:hunter22@")
        yield {"http": http.url, "private": private, "ssh": f"{user}@git.test", "path": served, "first": first}


def both(folder, text):
    """What kustomize and what kustos build; None for a failure."""
    write_files(folder, {"kustomization.yaml": text})
    real = subprocess.run(["kustomize", "build", folder], capture_output=True, env=os.environ | {"TMPDIR": str(folder)})
    try:
        ours = build(folder, root=folder)
    except BuildError:
        ours = None
    return None if real.returncode else load_all(real.stdout, "kustomize"), ours


@pytest.mark.parametrize(
    "url",
    [
        "{http}/files/a.yaml",
        "{http}/moved.yaml",
        "{http}/org/repo",
        "{http}/org/repo/base?ref=v1",
        "{http}/org/repo//base?version=release/1&timeout=120",
        "git::{http}/org/repo//overlay?ref={first}",
        "{http}/deep/er/repo.git/base",
        "{http}/org/project/_git/repo/base",
        "{http}/org/outer//m",
        "{private}/private/repo//base",
        "ssh://{ssh}{path}/org/repo//base?ref=v1",
        "{ssh}:{path}/deep/er/repo.git/base",
    ],
)
def test_the_same_objects(places, tmp_path, url):
    theirs, ours = both(tmp_path, f"resources: ['{url.format(**places)}']")
    assert theirs
    assert ours == theirs


def test_components_and_origins(places, tmp_path):
    text = "resources: ['{http}/org/repo//overlay?ref=v1']\ncomponents: ['{http}/org/repo//component']\n"
    theirs, ours = both(tmp_path, text.format(**places) + "buildMetadata: [originAnnotations]")
    assert theirs
    assert ours == theirs


@pytest.mark.parametrize(
    "url",
    [
        "{http}/files/absent.yaml",
        "{http}/org/repo?ref=absent",
        "{http}/org/repo//absent",
        "{http}/org/repo//base/a.yaml",
        "{http}/org/repo//reaching",
        "{http}/org/repo//leaving",
        "{http}/org/repo//circle",
        "{http}/org/outer//m?submodules=false",
        "{http}/private/repo?timeout=20",
    ],
)
def test_the_same_refusals(places, tmp_path, url, monkeypatch):
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    assert both(tmp_path, f"resources: ['{url.format(**places)}']") == (None, None)
