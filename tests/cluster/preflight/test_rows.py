"""Plants each "!" row of docs/differences.md, and expects preflight to name it.

Upstream's binary applies the cases where it is there. Else, and where a case needs a cloud, its result is written out.
"""

import base64
import gzip
import json
import re
from pathlib import Path
from typing import NamedTuple

import yaml

from kustos.api.meta import timestamp
from kustos.localcluster.source import pack
from tests.cluster.guarantees.test_slow_webhooks import dead_webhook  # noqa: F401
from tests.cluster.preflight.helpers import PEER, as_if_applied
from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.kustomization import Kustomization
from tests.support.manifests import config_map, deployment, manifest, namespace, secret
from tests.support.sops import AgeKey, encrypt, encrypt_manifest
from tests.support.source import file_bytes

PAGE = Path(__file__).parents[3] / "docs/differences.md"
OF_A_DEPLOYMENT = {"cancel-health-wait", "go-metrics", "build-time-and-memory"}
OF_A_SERVER = {"slow-apply", "weak-tls"}
CIPHERTEXT = "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]"


class Case(NamedTuple):
    files: dict | bytes
    spec: dict = {}  # noqa: RUF012
    # What upstream makes of the files.
    applied: list = []  # noqa: RUF012
    # A commit that upstream has not seen yet.
    then: dict | None = None
    needs_cloud: bool = False


def one_map(name, more=None, **spec):
    return Case({"a.yaml": config_map(name), **(more or {})}, spec, [config_map(name)])


def checked_by(name, expression):
    return one_map(name, wait=True, healthCheckExprs=[{"apiVersion": "v1", "kind": "ConfigMap", "current": expression}])


def sealed_for(key, service, **recipient):
    obj = yaml.safe_load(encrypt_manifest(secret("a", {"a": "b"}), age=key.recipient))
    del obj["sops"]["age"]
    obj["sops"][service] = [recipient | {"enc": "YQ==", "created_at": timestamp()}]
    return Case({"a.yaml": obj}, {"decryption": {"provider": "sops"}}, needs_cloud=True)


def claim(storage_class):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", "data", {"spec": spec | {"storageClassName": storage_class}})


def decrypted_with(name):
    return {"decryption": {"provider": "sops", "secretRef": {"name": name}}}


def cases(flux, api, tmp_path):
    key, shared, own = AgeKey.generate(), namespace(flux.unique("shared")), namespace(flux.unique("own"))
    (tmp_path / "token").write_text(flux.plane.token)
    kubeconfig = json.loads(flux.plane.kubeconfig_text())
    kubeconfig["users"][0]["user"] = {"tokenFile": str(tmp_path / "token")}
    api.create(secret("kubeconfig", {"value": json.dumps(kubeconfig)}))
    federated = {
        "type": "external_account",
        "audience": "a",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "http://127.0.0.1:1",
        "credential_source": {"file": str(tmp_path / "token")},
    }
    api.create(secret("gcp", {"sops.gcp-kms": json.dumps(federated)}))
    api.create(secret("age", {"a.agekey": key.identity}))
    template = deployment("job")["spec"]["template"]
    template["spec"]["restartPolicy"] = "Never"
    api.create(manifest("batch/v1", "Job", "job", {"spec": {"template": template}}))
    now, done = timestamp(), [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    api.set_status("Job", "job", {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": done})
    job = {"apiVersion": "batch/v1", "kind": "Job"}
    tar = gzip.decompress(pack({"a.yaml": file_bytes(config_map("tar"))})).rstrip(b"\0")
    url = flux.artifact_server.add("/by-url.yaml", file_bytes(config_map("url")))
    hundred = f"[{','.join('0' * 110)}]"
    generated = {"secretGenerator": [{"name": "layout", "files": ["values.yaml"]}]}
    return {
        "artifact-size": one_map("size", {"d/" * 300 + "file": ""}),
        "tar-end-marker": Case(gzip.compress(tar + bytes(-len(tar) % 512)), {}, [config_map("tar")]),
        "all-documents-read": Case(
            {
                "kustomization.yaml": {"resources": ["a.yaml"]},
                "a.yaml": file_bytes([config_map("first"), config_map("second")]).decode().encode("utf-16"),
            },
            applied=[config_map("first")],
        ),
        "build-size": Case({"a.yaml": file_bytes(config_map("deep")) + b"x: " + b"[" * 250 + b"]" * 250}),
        "unknown-kustomization-field": Case({"kustomization.yaml": {"resuorces": ["a.yaml"]}}),
        "file-remote-base": Case({"kustomization.yaml": {"resources": ["file:///none//a?ref=b"]}}, needs_cloud=True),
        "url-file": Case({"kustomization.yaml": {"resources": [url]}}),
        "substituted-identity": Case(
            {"a.yaml": [config_map("${name}"), config_map("named")]}, {"postBuild": {"substitute": {"name": ""}}}
        ),
        "force-protected": Case({"a.yaml": claim("a")}, {"force": True}, [claim("a")], {"a.yaml": claim("b")}),
        "container-in-use": Case(
            {"a.yaml": shared},
            {"targetNamespace": None},
            [shared],
            {"a.yaml": config_map("c", namespace=flux.namespace)},
        ),
        "holder": Case(
            {"a.yaml": config_map("held")},
            {"targetNamespace": shared["metadata"]["name"], "dependsOn": [{"name": "container-in-use"}]},
            [config_map("held", namespace=shared["metadata"]["name"])],
        ),
        "own-namespace": Case(
            {"a.yaml": own}, {"targetNamespace": None}, [own], {"a.yaml": config_map("o", namespace=flux.namespace)}
        ),
        "broken-sibling": Case(
            {"a/a.yaml": [config_map("moves"), config_map("stays")], "b/b.yaml": config_map("sibling")},
            {"path": "a"},
            [config_map("moves"), config_map("stays")],
            {"a/a.yaml": config_map("stays"), "b/b.yaml": "a: ["},
        ),
        "job-health-expression": one_map(
            "job",
            healthChecks=[job | {"name": "job", "namespace": flux.namespace}],
            healthCheckExprs=[job | {"current": "status.succeeded == 2"}],
        ),
        "cel-cost": checked_by("cost", f"{hundred}.all(a, {hundred}.all(b, a == b))"),
        "cel-format": checked_by("format", "string(timestamp('2020-01-01T00:00:00+02:00')).endsWith('+02:00')"),
        "cel-literal": checked_by("literal", "{'a': 1, 'a': 1}.a == 1"),
        "leftover-ciphertext": Case({"a.yaml": secret("left", {"a": CIPHERTEXT})}),
        "vault-token": sealed_for(key, "hc_vault", vault_address="http://127.0.0.1:1", engine_path="t", key_name="k"),
        "key-vault-domain": sealed_for(key, "azure_kv", vault_url="https://a.vault.invalid", name="k", version="1"),
        "gcp-external-account": one_map("gcp", **decrypted_with("gcp")),
        "unsupported-key": sealed_for(key, "hckms", key_id="region:key"),
        "decrypted-yaml-layout": Case(
            {
                "kustomization.yaml": generated,
                "values.yaml": encrypt(
                    'a:\n  - - # first\n      # second\n      b\nc:\n  - "  d\\ne\\n"\n', age=key.recipient
                ),
            },
            decrypted_with("age"),
            [secret("layout-0123456789", {"values.yaml": "as sops prints it"})],
        ),
        "kubeconfig-token-file": one_map("token-file", kubeConfig={"secretRef": {"name": "kubeconfig"}}),
    }


def rows_in(findings, category):
    return {each["row"] for each in findings if each["category"] == category and "row" in each}


def test_each_row_of_a_repository_is_named(flux, api, shared_controller, kustos, deployed, tmp_path, monkeypatch):
    shared_controller.kill()
    planted, sources = cases(flux, api, tmp_path), {}

    def plant(name, case):
        source = sources[name] = flux.source(name=name)
        source.publish(case.files) if isinstance(case.files, bytes) else source.commit(case.files)
        api.create(flux.manifest(source, name=name, **case.spec))

    for_peer = {name: case for name, case in planted.items() if PEER and not case.needs_cloud}
    if for_peer:
        peer = flux.start_controller("--no-remote-bases", program=PEER)
        for name, case in for_peer.items():
            plant(name, case)
        for name in for_peer:
            Kustomization(api, name, source=sources[name]).wait_ready()
        peer.kill()
    for name, case in planted.items():
        if name not in for_peer:
            plant(name, case)
            as_if_applied(api, name, sources[name].revision, case.applied)
    api.create(flux.manifest(sources["broken-sibling"], name="sibling", path="b"))
    as_if_applied(api, "sibling", sources["broken-sibling"].revision, [config_map("sibling")])
    for name, case in planted.items():
        if case.then:
            sources[name].commit(case.then)
    monkeypatch.setenv("VAULT_TOKEN", "token")
    env = [{"name": "RUNTIME_NAMESPACE", "value": flux.unique("own")}, {"name": "VAULT_TOKEN", "value": "token"}]
    deployed("--no-remote-bases", env=env)

    # The sibling's own failure is unchecked, since upstream has not tried that revision.
    results = kustos.json("preflight", code=2)["kustomizations"]
    results = [each for each in results if each["name"] != "file-remote-base"]
    deployed(env=env)
    results += kustos.json("preflight", "file-remote-base", code=1)["kustomizations"]
    named = {each["name"]: rows_in(each["findings"], "difference") for each in results}
    wrong = [each for each in results if named[each["name"]] != {each["name"]} - {"holder", "sibling"}]
    assert not wrong, json.dumps(wrong, indent=1)
    on_the_page = set(re.findall(r'<a id="([^"]+)"', PAGE.read_text()))
    assert OF_A_DEPLOYMENT.union(OF_A_SERVER, *named.values()) == on_the_page


def test_a_slow_apply_is_named(flux, api, shared_controller, kustos, dead_webhook, monkeypatch):  # noqa: F811
    shared_controller.kill()
    maps = [config_map(name) for name in "abcdef"]
    source = flux.source({"a.yaml": maps})
    api.create(flux.manifest(source, timeout="5s"))
    as_if_applied(api, "app", source.revision, maps)
    dead_webhook("Ignore")
    monkeypatch.setattr("kustos.api.kustomization.SHORTEST_TIMEOUT", 1)
    report = json.loads(kustos("preflight", "-o", "json", "--", "--concurrent-ssa=1", code=2).stdout)
    assert rows_in(report["kustomizations"][0]["findings"], "unchecked") == {"slow-apply"}


def test_each_row_of_a_deployment_is_named(flux, api, shared_controller, kustos, deployed, monkeypatch):
    shared_controller.kill()
    source = flux.source({"a.yaml": file_bytes(config_map("large")) + b"x: [" + b"[a]," * 400_000 + b"]"})
    api.create(flux.manifest(source))
    as_if_applied(api, "app", source.revision)
    api.apply(secret("vault", {"VAULT_TOKEN": "the-token"}, namespace=RUNTIME_NAMESPACE))
    proxy = {"HTTP_PROXY": "http://user:the-password@127.0.0.1:1"}
    deployed(
        "--no-such-flag",
        env=[{"name": name, "value": value} for name, value in proxy.items()],
        envFrom=[{"secretRef": {"name": "vault"}}],
        resources={"limits": {"memory": "128Mi"}},
    )
    # The smallest real limit would take a build of many seconds to reach.
    monkeypatch.setattr("kustos.cli.preflight.run.worker_bytes_for", lambda memory: memory // 2)
    report = kustos.json("preflight", code=1)
    api.delete("Secret", "vault", RUNTIME_NAMESPACE)
    found = report["controllers"][0]["findings"]
    assert rows_in(found, "difference") == {"vault-token"}
    assert rows_in(found, "note") == {"cancel-health-wait", "go-metrics"}
    assert rows_in(report["kustomizations"][0]["findings"], "difference") == {"build-time-and-memory"}
    assert {each.get("row") for each in (*found, *report["kustomizations"][0]["findings"])} >= OF_A_DEPLOYMENT
    assert "kustos would not start: unknown flag: --no-such-flag" in str(found)
    assert not re.search(f"the-token|the-password|{base64.b64encode(b'the-token').decode()}", str(report))
