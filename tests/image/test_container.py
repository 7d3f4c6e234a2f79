"""The image, as a real container against a real API server."""

import base64
import json
import re
import shutil
from pathlib import Path

import pytest

from kustos.localcluster.errors import RequestFailed
from tests.support.api import Api
from tests.support.archives import write_files
from tests.support.manifests import config_map, secret
from tests.support.remotes import commit, http_server, ssh_server
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.source import file_bytes
from tests.support.waiting import eventually

LEASE = ("Lease", "kustomize-controller-leader-election", "flux-system")
BASE = {"kustomization.yaml": "resources: [a.yaml]\n", "a.yaml": file_bytes(config_map("from-base")).decode()}


def based_on(*urls):
    return {"kustomization.yaml": {"resources": list(urls)}}


@pytest.fixture(autouse=True)
def controller(flux):
    return flux.use_controller()


def test_it_runs_confined(pod):
    status = dict(re.findall(r"^(\w+):\s*(.*)$", pod.run("cat", "/proc/1/status"), re.M))
    assert set(status["Uid"].split()) == set(status["Gid"].split()) == {"65534"}
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert (
        pod.run("find", "/", "-xdev", "-type", "d", "-writable", "-print", "-o", "!", "-readable", "-prune") == "/tmp"
    )
    # Under cgroups 2, or else 1.
    limits = "cat memory.max cpu.max || cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us"
    assert pod.run("sh", "-c", f"cd /sys/fs/cgroup; {limits}").split() == [str(1 << 30), "100000", "100000"]


def test_it_has_the_pinned_versions_and_nothing_of_the_demo(pod):
    def normalized(pairs):
        return {re.sub(r"[-_.]+", "-", name).lower(): version for name, version in pairs}

    listing = (
        "import importlib.metadata as m, json; print(json.dumps([(d.name, d.version) for d in m.distributions()]))"
    )
    installed = normalized(json.loads(pod.run("python3", "-c", listing)))
    pinned = normalized(re.findall(r"^(\S+)==(\S+)", (Path(__file__).parents[2] / "constraints.txt").read_text(), re.M))
    assert {name for name, version in installed.items() if pinned.get(name) != version} == {"kustos"}
    assert not installed.keys() & {"py-rattler", "pip", "pytest"}
    pod.run("python3", "-c", "import boto3, azure.identity, azure.keyvault.keys, google.cloud.kms")


def test_it_applies_prunes_and_reports(flux, api, controller, receiver):
    app = flux.deploy({"a.yaml": config_map("a"), "b.yaml": config_map("b")}, wait=True)
    app.source.update({"b.yaml": None})
    app.wait_ready()
    assert api.names("ConfigMap") == {"a"}
    receiver.wait(f"ConfigMap/{flux.namespace}/b deleted")
    assert "gotk_reconcile_duration_seconds" in controller.metrics()
    assert controller.probe("/healthz") == 200
    assert controller.logs(level="error") == []


def test_it_decrypts(flux, api):
    key = AgeKey.generate()
    api.create(secret("keys", {"identity.agekey": key.identity}))
    encrypted = encrypt_manifest(secret("db", {"password": "hunter22"}), age=key.recipient)
    flux.deploy({"db.yaml": encrypted}, decryption={"provider": "sops", "secretRef": {"name": "keys"}})
    assert base64.b64decode(api.get("Secret", "db")["data"]["password"]) == b"hunter22"


def test_it_evaluates_cel(flux):
    source = flux.source({"a.yaml": config_map("a", {"state": "broken"})})
    expressions = {"current": "data.state == 'fine'", "failed": "data.state.startsWith('bro')"}
    app = flux.kustomization(
        source, wait=True, healthCheckExprs=[{"apiVersion": "v1", "kind": "ConfigMap", **expressions}]
    )
    app.wait_reason("HealthCheckFailed", "'Failed'")
    source.commit({"a.yaml": config_map("a", {"state": "fine"})})
    app.wait_ready()


def test_it_fetches_a_git_base_with_the_mounted_gitconfig_and_ssh_key(flux, api, pod, tmp_path):
    commit(tmp_path / "org" / "repo.git", BASE)
    (tmp_path / "empty").mkdir()
    with ssh_server(tmp_path) as (user, _), http_server(tmp_path / "empty") as empty:
        shutil.copyfile(tmp_path / "client", pod.ssh / "id_ed25519")
        shutil.copyfile(tmp_path / "known_hosts", pod.ssh / "known_hosts")
        port = re.search(r"\]:(\d+)", (tmp_path / "known_hosts").read_text())[1]
        pod.gitconfig.write_text(f'[url "ssh://{user}@127.0.0.1:{port}{tmp_path}/"]\ninsteadOf = {empty.url}/\n')
        flux.deploy(based_on(f"{empty.url}/org/repo.git?ref=main"))
    assert api.names("ConfigMap") == {"from-base"}


def test_it_trusts_a_mounted_authority(flux, api, pod, tmp_path):
    commit(tmp_path / "org" / "repo.git", BASE)
    write_files(tmp_path, {"files/b.yaml": file_bytes(config_map("from-file")).decode()})
    with http_server(tmp_path, tls=pod.server_tls) as server:
        flux.deploy(based_on(f"{server.url}/org/repo.git?ref=main", f"{server.url}/files/b.yaml"))
    assert api.names("ConfigMap") == {"from-base", "from-file"}


def test_it_survives_a_build_that_wants_more_memory_than_it_has(flux, controller):
    greedy = [config_map(f"c{n}", {"a": "${v}" * 50}) for n in range(40)]  # 50 MB each
    runaway = flux.kustomization(flux.source({"a.yaml": greedy}), postBuild={"substitute": {"v": "a" * 1_000_000}})
    runaway.wait_reason("BuildFailed", "limit of 512 MiB of memory")
    flux.deploy({"a.yaml": config_map("a")}, name="other")
    assert controller.probe("/healthz") == 200


def test_it_goes_on_while_a_build_takes_its_one_core(flux):
    source = flux.source({"a.yaml": config_map("endless", {"a": "${v##" + "*a" * 5000 + "b}"})})
    runaway = flux.kustomization(source, postBuild={"substitute": {"v": "a" * 1_000_000}}, timeout="30s")
    eventually(lambda: source.downloads)
    flux.deploy({"a.yaml": config_map("a")}, name="other")
    assert runaway.condition().get("status") != "False"
    runaway.wait_reason("BuildFailed", "timeout after")


def test_it_follows_its_token(flux, pod):
    app = flux.deploy({"a.yaml": config_map("a")})
    with Api(flux.plane, token=(pod.account / "token").read_text()) as with_old_token:
        pod.rotate_token()

        def is_refused():
            try:
                with_old_token.request("GET", "/api")
            except RequestFailed as error:
                return error.status == 401

        eventually(is_refused, what="the server to forget the old token")
    app.source.commit({"b.yaml": config_map("b")})
    app.wait_ready()


def test_sigterm_ends_it_cleanly_and_frees_the_lease(flux, api, controller):
    flux.deploy({"a.yaml": config_map("a")})
    assert api.get(*LEASE)["spec"]["holderIdentity"]
    assert controller.stop() == 0
    assert not api.get(*LEASE)["spec"].get("holderIdentity")
    assert controller.logs(level="error") == []
