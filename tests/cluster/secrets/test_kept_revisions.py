"""A kept revision holds nothing decrypted, and a rollback decrypts it again."""

import base64
import gzip

from tests.cluster.cli.conftest import _logging_as_it_was, kustos, kustos_as  # noqa: F401
from tests.cluster.extensions.helpers import KEEP, kept_secrets
from tests.support.manifests import config_map
from tests.support.sops import encrypt, encrypt_manifest


def test_encrypted_files_stay_encrypted_in_the_cluster_and_in_diffs(flux, api, age, sops_keys, kustos):  # noqa: F811
    def release(word):
        generator = {"name": "env", "envs": ["secret.env"], "options": {"disableNameSuffixHash": True}}
        return {
            "kustomization.yaml": {"resources": ["map.yaml"], "secretGenerator": [generator]},
            "map.yaml": encrypt_manifest(config_map("map", {"key": word}), age=age.recipient),
            "secret.env": encrypt(f"KEY={word}\n", "dotenv", age=age.recipient),
        }

    keys = sops_keys({"identity.agekey": age.identity})
    app = flux.deploy(release("plaintext-one"), annotations={KEEP: "2"}, decryption=keys)
    second = app.source.commit(release("plaintext-two"))
    app.wait_ready()
    shown = kustos("history", "app", "--diff", second).output + kustos("rollback", "app", "--yes").output
    assert (shown.count("2 to change"), "plaintext" in shown) == (2, False)
    assert api.get("ConfigMap", "map")["data"]["key"] == "plaintext-one"
    assert base64.b64decode(api.get("Secret", "env")["data"]["KEY"]) == b"plaintext-one"
    archives = [gzip.decompress(base64.b64decode(each["data"]["files.tar.gz"])) for each in kept_secrets(app)]
    assert [(b"ENC[" in each, b"plaintext" in each) for each in archives] == [(True, False)] * 2
