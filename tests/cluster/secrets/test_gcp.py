"""Google Cloud KMS and GKE: the real SDKs against a stand-in."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from kustos.api.errors import BuildFailed
from kustos.credentials import gcp
from tests.support.cloud_stand_ins import Google
from tests.support.manifests import config_map, secret, service_account
from tests.support.sops import encrypt_for_service

KEY = "projects/shop/locations/global/keyRings/flux/cryptoKeys/sops"
EMAIL = "sops@shop.iam.gserviceaccount.com"
PROVIDER = "projects/123/locations/global/workloadIdentityPools/flux/providers/home"
FEDERATED = {"gcp.auth.fluxcd.io/workload-identity-provider": PROVIDER}
PLAIN = {"password": "kept-by-google"}


@pytest.fixture
def google(monkeypatch):
    with Google() as google:
        monkeypatch.setenv("SOPS_GCP_KMS_ENDPOINT", google.url)
        for name in ("STS_URL", "IAM_CREDENTIALS_URL", "CONTAINER_URL"):
            monkeypatch.setattr(gcp, name, google.url)
        yield google


def sealed_for(google, principal):
    return encrypt_for_service(secret("db", PLAIN), "gcp_kms", google.entry(KEY, principal))


def key_file(google, email):
    key = rsa.generate_private_key(65537, 2048)
    google.public_keys[email] = key.public_key()
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    return json.dumps(
        {"type": "service_account", "client_email": email, "private_key": pem, "token_uri": f"{google.url}/token"}
    )


async def test_key_file_goes_before_the_service_account(in_process, google, sops_keys):
    decryption = sops_keys({"sops.gcp-kms": key_file(google, EMAIL)}) | {"serviceAccountName": "absent"}
    assert await in_process.decrypt(sealed_for(google, EMAIL), decryption) == PLAIN
    with pytest.raises(BuildFailed, match=f"tried gcp_kms {KEY}: .*useToDecrypt' denied"):
        await in_process.decrypt(sealed_for(google, "someone else"), decryption)
    assert len(google.tokens) == 1


async def test_authorized_user(in_process, google, sops_keys):
    user = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "a-user"}
    decryption = sops_keys({"sops.gcp-kms": json.dumps(user | {"token_uri": f"{google.url}/token"})})
    assert await in_process.decrypt(sealed_for(google, "a-user"), decryption) == PLAIN


async def test_controllers_own_credentials(in_process, google, monkeypatch, tmp_path):
    (tmp_path / "key.json").write_text(key_file(google, EMAIL))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    assert await in_process.decrypt(sealed_for(google, EMAIL)) == PLAIN


async def test_user_of_a_workforce_pool(in_process, google, sops_keys):
    user = {"type": "external_account_authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "me"}
    decryption = sops_keys({"sops.gcp-kms": json.dumps(user | {"token_url": f"{google.url}/token"})})
    assert await in_process.decrypt(sealed_for(google, "me"), decryption) == PLAIN


def impersonating(google, source):
    url = f"{google.url}/v1/projects/-/serviceAccounts/{EMAIL}:generateAccessToken"
    return {
        "type": "impersonated_service_account",
        "service_account_impersonation_url": url,
        "source_credentials": source,
    }


async def test_key_file_that_impersonates(in_process, google, sops_keys):
    file = impersonating(google, json.loads(key_file(google, "first@shop.iam.gserviceaccount.com")))
    sealed = sealed_for(google, ("first@shop.iam.gserviceaccount.com", EMAIL))
    assert await in_process.decrypt(sealed, sops_keys({"sops.gcp-kms": json.dumps(file)})) == PLAIN


@pytest.mark.parametrize("nested", [False, True])
async def test_key_file_cannot_make_the_controller_send_one_of_its_files(
    nested, in_process, google, sops_keys, tmp_path
):
    (tmp_path / "token").write_text("the controller's")
    file = {"type": "external_account", "token_url": google.url, "credential_source": {"file": str(tmp_path / "token")}}
    file = impersonating(google, file) if nested else file
    with pytest.raises(BuildFailed, match="must be one of service_account, authorized_user"):
        await in_process.decrypt(sealed_for(google, EMAIL), sops_keys({"sops.gcp-kms": json.dumps(file)}))
    assert not google.requests


@pytest.mark.parametrize("impersonates", [False, True])
async def test_federation(impersonates, in_process, api, google):
    api.apply(
        service_account(
            "sops", annotations=FEDERATED | ({"iam.gke.io/gcp-service-account": EMAIL} if impersonates else {})
        )
    )
    audience = f"//iam.googleapis.com/{PROVIDER}"
    principal = (audience, audience, f"system:serviceaccount:{api.namespace}:sops")
    encrypted = sealed_for(google, (principal, EMAIL) if impersonates else principal)
    assert await in_process.decrypt(encrypted, {"serviceAccountName": "sops"}) == PLAIN


async def test_identity_pool_of_gke(in_process, api, google, monkeypatch):
    monkeypatch.setattr(gcp, "_own_cluster", lambda: ("shop", "europe-west1", "home"))
    api.apply(service_account("sops"))
    issuer = "https://container.googleapis.com/v1/projects/shop/locations/europe-west1/clusters/home"
    principal = (
        f"identitynamespace:shop.svc.id.goog:{issuer}",
        "shop.svc.id.goog",
        f"system:serviceaccount:{api.namespace}:sops",
    )
    assert await in_process.decrypt(sealed_for(google, principal), {"serviceAccountName": "sops"}) == PLAIN


async def test_bad_annotation_is_named(in_process, api, google):
    api.apply(service_account("sops", annotations=FEDERATED | {"iam.gke.io/gcp-service-account": "x/../y"}))
    with pytest.raises(BuildFailed, match=r"needs an annotation iam\.gke\.io/gcp-service-account"):
        await in_process.decrypt(sealed_for(google, EMAIL), {"serviceAccountName": "sops"})


async def test_gke(in_process, api, google, plane):
    name = "projects/shop/locations/europe-west1/clusters/prod"
    authority = base64.b64encode(plane.ca_file.read_bytes()).decode()
    google.clusters[name] = {"endpoint": f"127.0.0.1:{plane.port}", "masterAuth": {"clusterCaCertificate": authority}}
    api.apply(service_account("sops", annotations=FEDERATED))
    api.apply(config_map("remote", {"provider": "gcp", "cluster": name, "serviceAccountName": "sops"}))
    config = await in_process.cluster_config()
    [token] = google.tokens
    assert (config.server, await config.headers()) == (plane.server, [("Authorization", f"Bearer {token}")])
    assert config.tls.context().cert_store_stats()["x509"] == 1
