"""What exec functions and helm are not allowed to do."""

import fcntl
import json
import subprocess
import sys
import time

import pytest

from kustos.kustomize import BuildError
from kustos.kustomize.engine import build_folder
from kustos.kustomize.external import ExternalPlugins
from tests.support.archives import write_files

# The child holds a lock for as long as it lives.
LINGERS = f"""{sys.executable} -c '
import fcntl, time
lock = open("lock", "w"); fcntl.flock(lock, fcntl.LOCK_EX); open("started", "w"); time.sleep(600)' &
wait"""


def tree(folder, script, function="exec: {path: listed}"):
    config = {"apiVersion": "example.com/v1", "kind": "F", "metadata": {"name": "f"}}
    config["metadata"]["annotations"] = {"config.kubernetes.io/function": function}
    files = {"root/f.yaml": json.dumps(config), "root/kustomization.yaml": "generators: [f.yaml]"}
    write_files(folder, files | dict.fromkeys(("program", "root/listed"), f"#!/bin/sh\n{script}\n"))
    for name in ("program", "root/listed"):
        (folder / name).chmod(0o755)
    return folder / "root"


def run(folder, script, *function, timeout=100):
    root = tree(folder, script, *function)
    return build_folder(root, root, plugins=ExternalPlugins({"listed": str(folder / "program")}, False, timeout))


def eventually(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return True


def is_unlocked(path):
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_the_listed_program_runs_with_a_clean_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    [made] = run(tmp_path, 'echo "{kind: A, metadata: {name: a}, token: x$TOKEN, program: $0}"')
    assert (made["token"], made["program"]) == ("x", str(tmp_path / "program"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("exec: {path: ./listed}", "./listed is not allowed"),
        ("exec: {path: listed, envs: [A=b]}", "may not be given envs"),
        ("container: {image: a}", "only exec functions"),
        ("", "only exec functions"),
    ],
)
def test_other_functions_never_run(tmp_path, function, message):
    with pytest.raises(BuildError, match=message):
        run(tmp_path, "touch ran", function)
    assert not (tmp_path / "root/ran").exists()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no key >&2; exit 3", "listed failed with status 3: no key"),
        ("yes", "more than the limit"),
        ("echo x", "output of"),
    ],
)
def test_failures(tmp_path, script, message):
    with pytest.raises(BuildError, match=message):
        run(tmp_path, script)


def test_the_time_limit_ends_children_too(tmp_path):
    with pytest.raises(BuildError, match="did not finish within 1s"):
        run(tmp_path, LINGERS, timeout=1)
    assert eventually(lambda: is_unlocked(tmp_path / "root/lock"))


def test_a_function_dies_with_the_build(tmp_path):
    root = tree(tmp_path, LINGERS)
    flag = f"--allow-kustomize-plugin=listed={tmp_path / 'program'}"
    with subprocess.Popen([sys.executable, "-m", "kustos", "build", root, flag], env={"TMPDIR": tmp_path}) as process:
        try:
            eventually((root / "started").exists)
        finally:
            process.kill()
    assert eventually(lambda: is_unlocked(root / "lock"))


@pytest.mark.parametrize(
    ("kustomization", "message"),
    [
        ("helmCharts: [{name: linked}]", "outside the root"),
        ("helmCharts: [{name: app, valuesFile: ../outside}]", "outside the root"),
        ("helmCharts: [{name: app}]\nhelmGlobals: {chartHome: ..}", "outside the root"),
        ("helmCharts: [{name: app}]\nhelmGlobals: {configHome: mine}", "configHome is not allowed"),
        ("helmCharts: [{name: app, releaseName: --help}]", "helm failed .*release name"),
        ("helmCharts: [{name: other}]", "no chart at charts/other"),
        ("helmCharts: [{name: other, repo: 'http://127.0.0.1:1'}]", "remote bases are turned off"),
    ],
)
@pytest.mark.programs
def test_charts_stay_inside_the_root(tmp_path, kustomization, message):
    chart = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
    files = {"outside": "a: b", "root/charts/app/Chart.yaml": chart, "root/charts/linked/Chart.yaml": chart}
    root = write_files(tmp_path, files | {"root/kustomization.yaml": kustomization}) / "root"
    (root / "charts/linked/values.yaml").symlink_to(tmp_path / "outside")
    with pytest.raises(BuildError, match=message):
        build_folder(root, root, remote_bases=False, plugins=ExternalPlugins({}, True, 100))
