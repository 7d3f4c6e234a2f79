"""`spec.decryption` with offline keys, through the controller."""

import base64
import json

import pytest
import yaml

from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.manifests import config_map, manifest, secret
from tests.support.sops import AgeKey, encrypt, encrypt_manifest, gpg_home


def values(api, name):
    return {key: base64.b64decode(value) for key, value in api.get("Secret", name)["data"].items()}


@pytest.fixture
def decryption(age, sops_keys):
    return sops_keys({"identity.agekey": age.identity})


@pytest.mark.parity
def test_any_kind_with_any_offline_key(flux, api, age, sops_keys):
    quantum = AgeKey.generate("-pq")
    service = manifest("v1", "Service", "web", {"spec": {"ports": [{"port": 8443}], "publishNotReadyAddresses": True}})
    with gpg_home() as gpg:
        fingerprint = gpg.generate("flux")
        groups = [{"pgp": [fingerprint]}, {"age": [quantum.recipient]}, {"age": [AgeKey.generate().recipient]}]
        files = {
            "two.yaml": encrypt(
                yaml.dump_all([secret("first", {"a": "one"}), config_map("second", {"a": "two"})]),
                age=age.recipient,
                encrypted_regex="^(data|stringData)$",
            ),
            "shared.yaml": encrypt_manifest(
                secret("shared", {"a": "three"}), key_groups=groups, shamir_threshold=2, env=gpg.env
            ),
            "service.yaml": encrypt(json.dumps(service), age=quantum.recipient, encrypted_regex="^spec$"),
        }
        keys = {"a.agekey": age.identity + quantum.identity, "b.asc": gpg.export(fingerprint).decode()}
    flux.deploy(files, decryption=sops_keys(keys))
    assert (values(api, "first"), values(api, "shared")) == ({"a": b"one"}, {"a": b"three"})
    assert api.get("ConfigMap", "second")["data"] == {"a": "two"}
    assert api.get("Service", "web")["spec"]["ports"][0]["port"] == 8443


@pytest.mark.parity
def test_generators_patches_and_values_inside_a_secret(flux, api, age, decryption):
    def sealed(plain, form):
        return encrypt(plain, form, age=age.recipient)

    left = sealed("a: b\n", "yaml")
    inside = base64.b64encode(sealed("a: inside\n", "yaml")).decode()
    files = {
        "kustomization.yaml": {
            "resources": ["base", "inside.yaml", "target.yaml"],
            "patches": [{"path": "patch.yaml"}],
            "configMapGenerator": [
                {"name": "left", "files": ["left.yaml"], "options": {"disableNameSuffixHash": True}}
            ],
        },
        "base/kustomization.yaml": {
            "secretGenerator": [{"name": "made", "envs": ["env"], "files": ["raw", "values.yaml=values.enc", "db.ini"]}]
        },
        "base/env": sealed("#note\nTOKEN=from env\n", "dotenv"),
        "base/raw": sealed(b"\xff\x00", "binary"),
        "base/values.enc": sealed("# note\na:\n  - b: yes\n", "yaml"),
        "base/db.ini": sealed("[db]\nuser=me\npassword=mine\n", "ini"),
        "left.yaml": left,
        "inside.yaml": manifest("v1", "Secret", "inside", {"data": {"a.json": inside}}),
        "target.yaml": secret("target", {"a": "kept"}),
        "patch.yaml": encrypt_manifest(secret("target", {"b": "patched"}), age=age.recipient),
    }
    flux.deploy(files, decryption=decryption)
    [made] = [name for name in api.names("Secret") if name.startswith("made-")]
    assert values(api, made) == {
        "TOKEN": b"from env",
        "raw": b"\xff\x00",
        "values.yaml": b'# note\na:\n    - b: "yes"\n',
        "db.ini": b"[db]\nuser     = me\npassword = mine\n",
    }
    assert made == "made-d65dtdggch"  # as upstream names it: a swap must restart no Pod
    assert values(api, "inside") == {"a.json": b'{\n\t"a": "inside"\n}\n'}
    assert values(api, "target") == {"a": b"kept", "b": b"patched"}
    assert api.get("ConfigMap", "left")["data"]["left.yaml"] == left.decode()


@pytest.mark.parity
def test_decrypt_disabled(flux, api, age, decryption):
    encrypted = encrypt("a: b\n", age=age.recipient)
    annotations = {"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"}
    body = {"data": {"a.yaml": base64.b64encode(encrypted).decode()}}
    flux.deploy({"db.yaml": manifest("v1", "Secret", "db", body, annotations=annotations)}, decryption=decryption)
    assert values(api, "db") == {"a.yaml": encrypted}


@pytest.mark.parametrize("made_from", ["resources", "envs", "files"])
def test_ciphertext_is_never_applied(made_from, flux, api, age):
    if made_from == "resources":
        files = {"db.yaml": encrypt_manifest(secret("db", {"a": "b"}), age=age.recipient)}
    else:
        generator = {"secretGenerator": [{"name": "db", made_from: ["a.env"]}]}
        files = {"kustomization.yaml": generator, "a.env": encrypt("a=b\n", "dotenv", age=age.recipient)}
    ks = flux.kustomization(flux.source(files))
    ks.wait_reason("ReconciliationFailed", "is SOPS encrypted, configuring decryption is required")
    assert not api.names("Secret")


@pytest.mark.parity
def test_changed_keys_take_effect(flux, api, age, decryption, sops_keys):
    ks = flux.deploy({"db.yaml": encrypt_manifest(secret("db", {"a": "b"}), age=age.recipient)}, decryption=decryption)
    sops_keys({"identity.agekey": AgeKey.generate().identity})
    ks.request_reconcile()
    ks.wait_reason("BuildFailed", age.recipient)
    sops_keys({"identity.agekey": "nonsense"})
    ks.request_reconcile()
    ks.wait_reason("BuildFailed", "'identity.agekey'")
    api.delete("Secret", "sops-keys")
    ks.request_reconcile()
    ks.wait_reason("BuildFailed", 'secrets "sops-keys" not found')
    assert values(api, "db") == {"a": b"b"}
    ks.delete()
    api.wait_gone("Secret", "db")


def test_wrong_key_and_damage_name_the_file_and_prune_nothing(flux, api, age, decryption):
    stranger = AgeKey.generate()
    ks = flux.deploy({"kept.yaml": config_map("kept")}, decryption=decryption)
    ks.source.update(
        {"kept.yaml": None, "a/db.yaml": encrypt_manifest(secret("db", {"a": "b"}), age=stranger.recipient)}
    )
    assert "a/db.yaml" in ks.wait_reason("BuildFailed", f"{stranger.recipient}: no identity matched")["message"]

    damaged = encrypt_manifest(secret("db", {"a": "b"}), age=age.recipient).replace(",data:", ",data:AAAA", 1)
    ks.source.update({"a/db.yaml": damaged})
    message = ks.wait_reason("BuildFailed", "'stringData.a' fails authentication")["message"]
    assert "a/db.yaml" in message
    assert age.recipient in message
    assert api.find("ConfigMap", "kept")


@pytest.mark.parity
def test_tenant_gets_nothing_from_anothers_keys(flux, api, age, decryption, sops_keys):
    ks = flux.deploy({"db.yaml": encrypt_manifest(secret("db", {"a": "b"}), age=age.recipient)}, decryption=decryption)
    other = flux.new_namespace("other")
    sops_keys({"identity.agekey": AgeKey.generate().identity}, other)
    source = ks.source.ref | {"namespace": flux.namespace}
    flux.kustomization(source, namespace=other, decryption=decryption).wait_reason("BuildFailed", age.recipient)
    assert not api.find("Secret", "db", other)


@pytest.mark.parity
def test_controllers_age_secret_serves_those_without_their_own(flux, api, age, sops_keys):
    api.apply(
        secret(flux.namespace, {"a.agekey": age.identity, "sops.aws-kms": "passed over"}, namespace=RUNTIME_NAMESPACE)
    )
    flux.start_controller(f"--sops-age-secret={flux.namespace}")
    ks = flux.deploy(
        {"db.yaml": encrypt_manifest(secret("db", {"a": "b"}), age=age.recipient)}, decryption={"provider": "sops"}
    )
    assert values(api, "db") == {"a": b"b"}
    ks.patch(decryption=sops_keys({"own.agekey": AgeKey.generate().identity}))
    ks.wait_reason("BuildFailed", age.recipient)


@pytest.mark.parity
def test_service_account_needs_the_gate(flux):
    ks = flux.kustomization(
        flux.source({"a.yaml": config_map("a")}), decryption={"provider": "sops", "serviceAccountName": "sops"}
    )
    ks.wait_reason("FeatureGateDisabled", "ObjectLevelWorkloadIdentity", condition="Stalled")


def test_shared_input_from_powershell_opens_with_a_key_command_and_leftovers_are_reported(flux, api, age, tmp_path):
    (tmp_path / "key").write_text(age.identity)
    flux.start_controller(env={"SOPS_AGE_KEY_CMD": f"cat {tmp_path / 'key'}"})
    sealed = encrypt("PW=borage\n", "dotenv", age=age.recipient)
    shared, forgotten = {"name": "shared", "envs": ["a.env"]}, {"name": "forgotten", "envs": ["b.env"]}
    files = {
        "kustomization.yaml": {
            "generatorOptions": {"disableNameSuffixHash": True},
            "secretGenerator": [shared],
            "configMapGenerator": [shared, forgotten],
        },
        "a.env": sealed.decode().replace("\n", "\r\n").encode("utf-16"),
        "b.env": sealed,
    }
    ks = flux.deploy(files, decryption={"provider": "sops"})
    assert (values(api, "shared"), api.get("ConfigMap", "shared")["data"]) == ({"PW": b"borage"}, {"PW": "borage"})
    assert ks.wait_event("forgotten holds SOPS ciphertext in data.PW")["type"] == "Warning"
