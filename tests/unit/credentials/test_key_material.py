import pytest

from kustos.api.errors import BuildFailed
from kustos.credentials.azure import AzurePrincipal
from kustos.credentials.errors import CredentialError
from kustos.credentials.key_material import KeyMaterial
from kustos.credentials.target import canonical_address


@pytest.mark.parametrize("name", ["a.agekey", "a.asc", "sops.aws-kms", "sops.azure-kv", "sops.gcp-kms"])
@pytest.mark.parametrize("data", [b"hunter2", b"a: *hunter2", b'{"hunter2": 1}', b"\xffhunter2", b"a: !!int hunter2"])
def test_bad_entry_is_named_but_not_quoted(name, data):
    with pytest.raises(BuildFailed, match=f"cannot use '{name}' in the Secret: ") as raised:
        KeyMaterial().add({name: data, "notes.txt": b"passed over"}, "the Secret")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("{tenantId: t, clientId: c, clientSecret: s, clientCertificate: pem}", "ClientSecretCredential"),
        ("{clientID: c, tenant: t, appId: a, password: p}", "ClientSecretCredential"),
        ("{clientId: c, tenantId: t}", "ManagedIdentityCredential"),
    ],
)
def test_azure_precedence(text, kind):
    """Making a credential calls nobody."""
    assert type(AzurePrincipal.parse(text.encode()).credential()).__name__ == kind


@pytest.mark.parametrize(
    ("address", "canonical"),
    [
        ("Prod.example", "https://prod.example"),
        ("https://prod.example:443/", "https://prod.example"),
        ("h:6443/k8s/", "https://h:6443/k8s"),
    ],
)
def test_cluster_address(address, canonical):
    assert canonical_address(address) == canonical


@pytest.mark.parametrize("address", ["http://prod.example", "", "https://user@prod.example", "h:port"])
def test_no_token_without_https(address):
    with pytest.raises(CredentialError, match="only over HTTPS"):
        canonical_address(address)
