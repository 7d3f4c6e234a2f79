"""A key service that refuses once, for a reason that passes, is asked again. The SDKs are the real ones."""

import base64
import json

import pytest

from kustos.api.errors import BuildFailed
from kustos.credentials.errors import CredentialError
from kustos.sops import WrappedKey
from tests.support.cloud_stand_ins import Azure, Google, StandIn, refusal
from tests.support.manifests import secret
from tests.support.sops import encrypt_for_service

PLAIN = {"password": "worth-a-second-try"}
GOOGLE_KEY = "projects/shop/locations/global/keyRings/flux/cryptoKeys/sops"
AWS_KEY = "arn:aws:kms:eu-west-1:111111111111:key/sops"


class Echo(StandIn):
    """Vault's and AWS KMS's decrypt methods, for a data key that is only encoded."""

    routes = (("POST /v1/transit/decrypt/sops", "vault"), ("POST /", "aws"))

    def vault(self, request):
        return 200, {"data": {"plaintext": request.fields["ciphertext"]}}

    def aws(self, request):
        return 200, {"Plaintext": request.fields["CiphertextBlob"]}


def encoded(**entry):
    return lambda data_key: entry | {"enc": base64.b64encode(data_key).decode()}


def refuse(server, statuses):
    """Makes the server answer requests to decrypt with these statuses, which it takes from the list."""
    answer = server.answer

    def refusing(request):
        decrypts = request.body and (request.path == "/" or "decrypt" in request.path)
        return refusal(statuses.pop(0), "not now") if statuses and decrypts else answer(request)

    server.answer = refusing
    return statuses


@pytest.fixture(params=["hc_vault", "kms", "gcp_kms", "azure_kv"])
def service(request, monkeypatch, tmp_path, sops_keys):
    """The server, a Secret whose data key it holds, and the `spec.decryption` to open that with."""
    name = request.param
    with Azure(tmp_path) if name == "azure_kv" else Google() if name == "gcp_kms" else Echo() as server:
        if name == "hc_vault":
            entry = encoded(vault_address=server.url, engine_path="transit", key_name="sops")
            keys = {"sops.vault-token": "the-tenants"}
        elif name == "kms":
            monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
            entry, keys = encoded(arn=AWS_KEY), {"sops.aws-kms": "{aws_access_key_id: a, aws_secret_access_key: b}"}
        elif name == "gcp_kms":
            monkeypatch.setenv("SOPS_GCP_KMS_ENDPOINT", server.url)
            user = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "a-user"}
            entry = server.entry(GOOGLE_KEY, "a-user")
            keys = {"sops.gcp-kms": json.dumps(user | {"token_uri": f"{server.url}/token"})}
        else:
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(server.ca_file))
            principal = {"tenantId": "t", "clientId": "c", "clientSecret": "the-tenants", "authorityHost": server.url}
            entry, keys = server.entry("t", "c", "the-tenants"), {"sops.azure-kv": json.dumps(principal)}
        yield server, encrypt_for_service(secret("db", PLAIN), name, entry), sops_keys(keys)


async def test_only_a_transient_refusal_is_retried(in_process, service):
    server, encrypted, decryption = service
    pending = refuse(server, [])
    for status in (412, 429, 500, 502):
        pending.append(status)
        assert await in_process.decrypt(encrypted, decryption) == PLAIN
        assert not pending
    pending.append(403)
    with pytest.raises(BuildFailed):
        await in_process.decrypt(encrypted, decryption)


@pytest.mark.parametrize(("setting", "first"), [("", 3), ("0", 1), ("4", 5)])
async def test_a_sealed_vault_is_waited_for_once_however_many_files_name_it(
    setting, first, in_process, sops_keys, monkeypatch
):
    monkeypatch.setenv("VAULT_MAX_RETRIES", setting)
    ks = in_process.kustomization(decryption=sops_keys({"sops.vault-token": "the-tenants"}))
    unwrap = (await in_process.credentials.decryption(ks)).unwrap
    with Echo() as vault:
        pending = refuse(vault, [503] * 20)
        for file in "abc":
            with pytest.raises(CredentialError, match="HTTP 503"):
                await unwrap(WrappedKey("hc_vault", vault.url, file, name="sops", engine_path="transit"))
    assert 20 - len(pending) == first + 2
