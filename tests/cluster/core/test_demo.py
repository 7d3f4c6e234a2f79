"""`kustos demo`, as a user runs it. Each run has a control plane of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.cluster.cli.browser import chromium
from tests.support.kustomization import API_VERSION
from tests.support.manifests import config_map, deployment, manifest, namespace
from tests.support.processes import processes_in
from tests.support.source import file_bytes
from tests.support.waiting import eventually


class Demo:
    def __init__(self, home):
        self.home = home
        self.folder = home / "repository"
        self.temp = home / "tmp"
        self.folder.mkdir()
        self.temp.mkdir()
        self.process = None

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(file_bytes(content))

    def start(self, *arguments, **env):
        with (self.home / "output").open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "kustos", "demo", *arguments],
                cwd=self.home,
                env=os.environ | {"TMPDIR": str(self.temp)} | env,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run(self, *arguments, **env):
        self.start(*arguments, **env)
        return self.process.wait(180)

    @property
    def output(self):
        return (self.home / "output").read_text()

    def wait_for(self, text, times=1):
        eventually(lambda: self.output.count(text) >= times or self.process.poll() is not None, 180, repr(text))
        assert self.output.count(text) >= times

    @property
    def leftovers(self):
        return processes_in(self.home) + list(self.temp.iterdir())


@pytest.fixture
def demo(tmp_path):
    demo = Demo(tmp_path)
    yield demo
    demo.process.kill()
    demo.process.wait()
    print(demo.output)
    assert "Traceback" not in demo.output
    eventually(lambda: not demo.leftovers, what="the demo's processes and files to go")


def test_the_example_shows_a_drift_undone_and_an_object_pruned(demo):
    assert demo.run("--once") == 0
    story = [
        "No Pods run here",
        "Namespace/shop created",
        "Deployment/shop/web created",
        "Ready",
        "Namespace/backend created",
        "ConfigMap/backend/orders created",
        "5 Kustomizations: 5 Ready",
        "replicas: 2 -> 9",
        "Deployment/shop/web configured",
        "replicas: back to 2",
        "ConfigMap/shop/sale deleted",
        "Ready",
    ]
    assert re.search(".*".join(map(re.escape, story)), demo.output, re.DOTALL)


def test_once_exits_with_1_and_the_cause_on_failure(demo):
    demo.write("apps/a.yaml", config_map("nowhere"))
    assert demo.run("repository", "--once") == 1
    assert re.search("ReconciliationFailed: .*nowhere.*--target-namespace", demo.output, re.DOTALL)


def test_it_follows_edits_until_ctrl_c(demo):
    demo.write("apps/a.yaml", config_map("a"))
    demo.write("more/a.yaml", config_map("more"))
    demo.start("repository", "--path=apps", "--target-namespace=team")
    demo.wait_for("Following edits")
    kubeconfig = re.search(r"kubeconfig: +(\S+)", demo.output)[1]
    kubectl = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={demo.home / 'kubectl'}"]
    assert subprocess.check_output([*kubectl, "get", "configmaps", "-n=team", "-o=name"]).split() == [b"configmap/a"]
    by_hand = json.dumps(child("by-hand", "./more", "demo", targetNamespace="team"))
    subprocess.run([*kubectl, "create", "--filename=-"], input=by_hand, text=True, check=True)
    demo.wait_for("ConfigMap/team/more created")

    demo.write("apps/a.yaml", config_map("a", {"key": "edited"}))
    demo.wait_for("ConfigMap/team/a configured")
    demo.write("apps/b.yaml", "kind: [")
    demo.wait_for("BuildFailed")
    demo.write("apps/b.yaml", config_map("b"))
    demo.wait_for("ConfigMap/team/b created")
    (demo.folder / "apps/a.yaml").unlink()
    demo.wait_for("ConfigMap/team/a deleted")

    with chromium() as browser:
        page = browser.new_page()
        page.goto(re.search(r"status page: +(\S+)", demo.output)[1] + "#flux-system/by-hand")
        expect(page.locator("#notice")).to_contain_text("No Pods run here")
        # Copied into another terminal, a command must not reach the user's real cluster.
        expect(page.locator("#actions code").first).to_contain_text(f"--kubeconfig={kubeconfig}")

    os.killpg(demo.process.pid, signal.SIGINT)
    assert demo.process.wait(60) == 0
    assert not Path(kubeconfig).exists()


def child(name, path, source="flux-system", kind="GitRepository", **spec):
    spec |= {"interval": "1h", "prune": True, "path": path, "sourceRef": {"kind": kind, "name": source}}
    return manifest(API_VERSION, "Kustomization", name, {"spec": spec}, namespace="flux-system")


def test_it_runs_a_flux_repository_and_nothing_outlives_a_sigkill(demo):
    generator = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": [{"name": "apps", "copy": [{"from": "@repo/apps/**", "to": "@artifact/"}]}],
    }
    children = [
        child("flux-system", "./cluster"),
        child("apps", ".", "apps", "ExternalArtifact", wait=True, targetNamespace="web"),
        child("base", "./base", dependsOn=[{"name": "flux-system"}]),
        child("broken", "./absent"),
        child("remote", "./base", kubeConfig={"secretRef": {"name": "production"}}),
        child("tenant", ".", "other"),
        child("later", "./base", dependsOn=[{"name": "tenant"}]),
    ]
    demo.write("cluster/children.yaml", children)
    group = "source.extensions.fluxcd.io/v1beta1"
    demo.write(
        "cluster/g.yaml", manifest(group, "ArtifactGenerator", "g", {"spec": generator}, namespace="flux-system")
    )
    demo.write("base/web.yaml", namespace("web"))
    demo.write("apps/web.yaml", [deployment("web"), manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web")])
    demo.write("extra/a.yaml", config_map("by-hand", namespace="web"))
    demo.start("repository", "--path=cluster")
    demo.wait_for("Following edits")
    for line in (
        "HelmRelease/web/web created",
        "8 Kustomizations: 3 Ready, 1 failed, 4 not run",
        "flux-system/broken failed: kustomization path not found",
        "flux-system/remote not run: it is for another cluster",
        "flux-system/later not run: it depends on flux-system/tenant",
    ):
        assert line in demo.output

    kubeconfig = re.search(r"kubeconfig: +(\S+)", demo.output)[1]
    kubectl = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={demo.home / 'kubectl'}", "apply", "-f-"]
    subprocess.run(kubectl, input=file_bytes(child("mine", "./extra", "demo")), check=True)
    demo.wait_for("ConfigMap/web/by-hand created")
    demo.write("apps/web.yaml", deployment("web"))
    demo.wait_for("HelmRelease/web/web deleted")
    assert {"etcd", "kube-apiserver"} <= set(processes_in(demo.home))

    demo.process.kill()
    eventually(lambda: not demo.leftovers)


def test_a_failed_install_is_one_clear_error(demo):
    (cache := demo.home / "a-file").touch()
    assert demo.run("--once", PATH=str(demo.folder), XDG_CACHE_HOME=str(cache)) == 1
    assert re.search(r"Error: cannot install etcd .* from conda-forge into .*a-file.* on PATH\n$", demo.output)
