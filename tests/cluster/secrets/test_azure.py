"""Azure Key Vault and AKS: the real SDKs against a stand-in."""

import base64
import datetime
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from kustos.api.errors import BuildFailed, ReconcileError
from tests.support.cloud_stand_ins import Azure
from tests.support.manifests import config_map, manifest, secret, service_account
from tests.support.sops import encrypt_for_service

PLAIN = {"password": "kept-by-azure"}
ACCOUNT = service_account(
    "sops", annotations={"azure.workload.identity/tenant-id": "tenant", "azure.workload.identity/client-id": "client"}
)
CLUSTER = f"/subscriptions/{'0' * 36}/resourceGroups/shop/providers/Microsoft.ContainerService/managedClusters/prod"


@pytest.fixture
def azure(monkeypatch, tmp_path):
    with Azure(tmp_path) as azure:
        monkeypatch.setenv("SSL_CERT_FILE", str(azure.ca_file))
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", azure.url)
        yield azure


@pytest.fixture
def own_cloud(azure, monkeypatch, tmp_path):
    """The operator declares the stand-in to be a cloud, as for Azure Stack."""
    cloud = {
        "resourceManagerEndpoint": azure.url,
        "tokenAudience": "https://management.example",
        "keyVaultDNSSuffix": azure.vault_domain,
    }
    (tmp_path / "cloud.json").write_text(json.dumps(cloud))
    monkeypatch.setenv("AZURE_ENVIRONMENT_FILEPATH", str(tmp_path / "cloud.json"))


def sealed_for(azure, proof):
    return encrypt_for_service(secret("db", PLAIN), "azure_kv", azure.entry("tenant", "client", proof))


def give_controller_a_secret(monkeypatch):
    for name, value in {"TENANT_ID": "tenant", "CLIENT_ID": "client", "CLIENT_SECRET": "the-controllers"}.items():
        monkeypatch.setenv(f"AZURE_{name}", value)


async def test_service_principal_with_a_secret(in_process, azure, sops_keys):
    file = f"tenantId: tenant\nclientId: client\nclientSecret: the-tenants\nauthorityHost: {azure.url}\n"
    decryption = sops_keys({"sops.azure-kv": file}) | {"serviceAccountName": "absent"}
    assert await in_process.decrypt(sealed_for(azure, "the-tenants"), decryption) == PLAIN
    with pytest.raises(BuildFailed, match=f"tried azure_kv {azure.url}/keys/sops/v1: .*not authorized"):
        await in_process.decrypt(sealed_for(azure, "another"), decryption)


async def test_output_of_az_as_powershell_saves_it(in_process, api, azure):
    file = json.dumps({"appId": "client", "tenant": "tenant", "password": "from-az", "authorityHost": azure.url})
    api.apply(
        manifest("v1", "Secret", "az", {"data": {"sops.azure-kv": base64.b64encode(file.encode("utf-16")).decode()}})
    )
    assert await in_process.decrypt(sealed_for(azure, "from-az"), {"secretRef": {"name": "az"}}) == PLAIN


@pytest.mark.parametrize("proof", ["certificate", "chain"])
async def test_service_principal_with_a_certificate(proof, in_process, azure, sops_keys):
    key, name, now = (
        rsa.generate_private_key(65537, 2048),
        x509.Name.from_rfc4514_string("CN=sops"),
        datetime.datetime.now(),
    )
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, hashes.SHA256())
    azure.certificates["client"] = key.public_key()
    pem = serialization.Encoding.PEM
    locked = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"unlock"))
    file = {
        "tenantId": "tenant",
        "clientId": "client",
        "clientCertificate": (certificate.public_bytes(pem) + locked).decode(),
        "clientCertificatePassword": "unlock",
        "clientCertificateSendChain": proof == "chain",
        "authorityHost": azure.url,
    }
    assert await in_process.decrypt(sealed_for(azure, proof), sops_keys({"sops.azure-kv": json.dumps(file)})) == PLAIN


async def test_secret_quoted_back_by_the_service_is_masked(in_process, azure, sops_keys, caplog):
    file = {"tenantId": "tenant", "clientId": "client", "clientSecret": "expired-9f3k", "authorityHost": azure.url}
    with pytest.raises(BuildFailed, match=r"AADSTS7000222: \*\*\* has expired"):
        await in_process.decrypt(sealed_for(azure, "any"), sops_keys({"sops.azure-kv": json.dumps(file)}))
    assert "expired-9f3k" not in caplog.text


async def test_service_account_goes_before_the_controller(in_process, api, azure, own_cloud, monkeypatch):
    give_controller_a_secret(monkeypatch)
    assert await in_process.decrypt(sealed_for(azure, "the-controllers")) == PLAIN
    api.apply(ACCOUNT)
    proof = ("api://AzureADTokenExchange", f"system:serviceaccount:{api.namespace}:sops")
    assert await in_process.decrypt(sealed_for(azure, proof), {"serviceAccountName": "sops"}) == PLAIN


async def test_controllers_projected_token(in_process, api, azure, own_cloud, monkeypatch, tmp_path):
    api.apply(service_account("controller"))
    (tmp_path / "token").write_text(api.service_account_token("controller"))
    for name, value in {
        "TENANT_ID": "tenant",
        "CLIENT_ID": "client",
        "FEDERATED_TOKEN_FILE": tmp_path / "token",
    }.items():
        monkeypatch.setenv(f"AZURE_{name}", str(value))
    proof = ("https://kubernetes.default.svc", f"system:serviceaccount:{api.namespace}:controller")
    assert await in_process.decrypt(sealed_for(azure, proof)) == PLAIN


async def test_no_token_of_the_controller_goes_to_a_host_named_by_the_file(in_process, azure, monkeypatch):
    give_controller_a_secret(monkeypatch)
    with pytest.raises(BuildFailed, match="not Key Vault's domain"):
        await in_process.decrypt(sealed_for(azure, "the-controllers"))
    assert not azure.requests


async def test_aks(in_process, api, azure, own_cloud, plane, monkeypatch):
    azure.clusters[CLUSTER] = [plane.kubeconfig_text(), plane.kubeconfig_text(server=azure.url)]
    target = {"provider": "azure", "cluster": CLUSTER, "serviceAccountName": "sops"}
    api.apply(ACCOUNT)

    async def config_for(**fields):
        api.apply(config_map("remote", target | fields))
        return await in_process.cluster_config()

    config = await config_for()
    [(_, bearer)] = await config.headers()
    assert config.server == plane.server
    assert azure.tokens[bearer.removeprefix("Bearer ")][3] == "6dae42f8-4368-4678-94ff-3960e28e3630/.default"
    assert (await config_for(address=azure.url.removeprefix("https://"))).server == azure.url
    with pytest.raises(ReconcileError, match="is not an address of the AKS cluster"):
        await config_for(address=f"{plane.server}/other")
    azure.clusters[CLUSTER] = []
    with pytest.raises(ReconcileError, match="takes no Microsoft Entra ID tokens"):
        await config_for(address=plane.server)
