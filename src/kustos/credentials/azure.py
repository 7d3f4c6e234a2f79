"""Azure Key Vault and AKS."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from yarl import URL

from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError
from kustos.credentials.fields import decode_base64, read_fields
from kustos.credentials.http import request_json, text_at
from kustos.credentials.identity import Identity, annotation
from kustos.credentials.sdk import SOCKET_TIMEOUT
from kustos.credentials.target import Access, Target, access, canonical_address
from kustos.kube import kubeconfig_file
from kustos.sops import WrappedKey

_VAULT_DOMAINS = frozenset(
    f"{service}.{cloud}"
    for service in ("vault", "managedhsm")
    for cloud in ("azure.net", "azure.cn", "usgovcloudapi.net")
)
_VAULT_URL = re.compile(r"https://[a-z0-9-]+\.([a-z0-9.-]+)(?::[0-9]+)?/?", re.IGNORECASE | re.ASCII)
_CLUSTER_ID = re.compile(
    r"/subscriptions/[\w-]{36}/resourceGroups/[\w()-][\w().-]*/providers/Microsoft\.ContainerService/managedClusters/[\w-]+",
    re.IGNORECASE,
)
_AKS_SCOPE = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"  # the same application in every tenant
_AKS_API_VERSION = "2024-09-01"

# These log each refusal as the service worded it. We report it ourselves, masked.
for _library in ("azure", "msal"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class AzurePrincipal:
    """A service principal with a secret or a certificate, or with neither, a managed identity of the node."""

    client_id: str
    tenant_id: str = ""
    authority: str = ""
    secret: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    send_chain: bool = False

    @classmethod
    def parse(cls, data: bytes) -> "AzurePrincipal":
        fields = defaultdict(str, read_fields(data))
        client, tenant, authority = fields["clientid"], fields["tenantid"], fields["authorityhost"]
        if client and tenant and fields["clientsecret"]:
            return cls(client, tenant, authority, fields["clientsecret"])
        if client and tenant and fields["clientcertificate"]:
            password, send_chain = fields["clientcertificatepassword"], fields["clientcertificatesendchain"] == "True"
            return cls(client, tenant, authority, password, fields["clientcertificate"], send_chain)
        if fields["appid"] and fields["tenant"] and fields["password"]:
            return cls(fields["appid"], fields["tenant"], authority, fields["password"])
        if client:
            return cls(client)
        raise CredentialError(
            "it names no identity; give 'clientId' for a managed identity, and for a service principal "
            "add 'tenantId' and either 'clientSecret' or 'clientCertificate'"
        )

    @property
    def secrets(self) -> list[str]:
        return [self.secret, self.certificate]

    def credential(self) -> Any:
        from azure.identity import CertificateCredential, ClientSecretCredential, ManagedIdentityCredential

        if not self.tenant_id:
            return ManagedIdentityCredential(client_id=self.client_id, **_network())
        login = _login() | {"authority": self.authority or "login.microsoftonline.com"}
        if not self.certificate:
            return ClientSecretCredential(self.tenant_id, self.client_id, self.secret, **login)
        return CertificateCredential(
            self.tenant_id,
            self.client_id,
            certificate_data=self.certificate.encode(),
            password=self.secret or None,
            send_certificate_chain=self.send_chain,
            **login,
        )


class _Cloud(msgspec.Struct, rename="camel"):
    """The file that AZURE_ENVIRONMENT_FILEPATH names, for clouds such as Azure Stack."""

    resource_manager_endpoint: str = ""
    token_audience: str = ""
    vault_domain: str = msgspec.field(default="", name="keyVaultDNSSuffix")


async def unwrap(key: WrappedKey, identity: Identity, principal: AzurePrincipal | None) -> bytes:
    match = _VAULT_URL.fullmatch(key.recipient)
    if not match or not re.fullmatch(r"[\w-]+/\w*", f"{key.name}/{key.version}", re.ASCII):
        raise CredentialError("not the URL of a key in a Key Vault")
    domain = match.group(1).lower()
    if not (principal and principal.tenant_id) and domain not in (*_VAULT_DOMAINS, _cloud().vault_domain):
        raise CredentialError(
            f"the controller's Azure tokens are not sent to '{domain}', which is not Key Vault's domain"
        )
    ciphertext = decode_base64(key.ciphertext, "the encrypted data key")
    scope = f"https://{domain}/.default"  # not the one that the host asks for, which could be any
    if principal:
        fetch = partial(_token, identity, principal.credential, scope)
        token = await identity.without_account().cached((principal, scope), fetch)
    else:
        token = await _identity_token(identity, scope)
    return await identity.call_sdk("azure", "call Azure Key Vault", lambda: _decrypt(key, ciphertext, token))


async def cluster_access(target: Target, identity: Identity) -> Expiring[Access]:
    if not (target.is_located or _CLUSTER_ID.fullmatch(target.cluster)):
        raise CredentialError(
            "'cluster' must have the form /subscriptions/*/resourceGroups/*/providers/Microsoft.ContainerService"
            f"/managedClusters/*, but is '{target.cluster}'"
        )
    token = await _identity_token(identity, _AKS_SCOPE, target.audiences)
    if target.is_located:
        return access(target, token)
    servers = await _aks_servers(target, identity)
    for address, authority in servers:
        if not target.address or canonical_address(target.address) == address:
            return access(target, token, address, authority)
    raise CredentialError(
        f"'{target.address}' is not an address of the AKS cluster {target.cluster}, "
        f"which has {', '.join(address for address, _ in servers) or 'none'}"
    )


async def _aks_servers(target: Target, identity: Identity) -> list[tuple[str, bytes]]:
    cloud = _cloud()
    if not (cloud.resource_manager_endpoint and cloud.token_audience):
        raise CredentialError("the file at AZURE_ENVIRONMENT_FILEPATH lacks resourceManagerEndpoint or tokenAudience")
    token = await _identity_token(identity, f"{cloud.token_audience}/.default", target.audiences)
    headers, query = {"Authorization": f"Bearer {token.value}"}, {"api-version": _AKS_API_VERSION}
    url = URL(cloud.resource_manager_endpoint) / target.cluster.lstrip("/")
    if not (await request_json("GET", url % query, headers)).get("properties", {}).get("aadProfile"):
        raise CredentialError(
            f"the AKS cluster {target.cluster} takes no Microsoft Entra ID tokens; turn that on in AKS"
        )
    listed = await request_json("POST", (url / "listClusterUserCredential") % query, headers)
    servers = []
    for entry in listed.get("kubeconfigs") or ():
        server = kubeconfig_file.select(
            [kubeconfig_file.parse(decode_base64(text_at(entry, "value"), "a kubeconfig"))]
        ).server
        servers.append((canonical_address(server.server), decode_base64(server.certificate_authority_data, "the CA")))
    return servers


def _cloud() -> _Cloud:
    if path := os.environ.get("AZURE_ENVIRONMENT_FILEPATH"):
        try:
            return msgspec.json.decode(Path(path).read_bytes(), type=_Cloud)
        except (OSError, msgspec.DecodeError) as error:
            raise CredentialError(f"cannot read the Azure environment file {path}: {error}") from None
    authority = os.environ.get("AZURE_AUTHORITY_HOST", "")
    if "chinacloudapi.cn" in authority:
        return _Cloud("https://management.chinacloudapi.cn", "https://management.core.chinacloudapi.cn")
    if "microsoftonline.us" in authority:
        return _Cloud("https://management.usgovcloudapi.net", "https://management.core.usgovcloudapi.net")
    return _Cloud("https://management.azure.com", "https://management.core.windows.net/")


async def _identity_token(identity: Identity, scope: str, audiences: Sequence[str] = ()) -> Expiring[str]:
    async def fetch() -> Expiring[str]:
        account = await identity.account()
        if account is None:
            return await _token(identity, _controller_credential, scope)
        tenant, client = (
            annotation(account, f"azure.workload.identity/{name}-id", r"[\w.-]+") for name in ("tenant", "client")
        )
        proof = await identity.kubernetes_token(audiences or ["api://AzureADTokenExchange"])

        def federated() -> Any:
            from azure.identity import ClientAssertionCredential

            return ClientAssertionCredential(tenant, client, lambda: proof.value, **_network())

        return await _token(identity, federated, scope)

    return await identity.cached(("azure", scope, *audiences), fetch)


async def _token(identity: Identity, make_credential: Callable[[], Any], scope: str) -> Expiring[str]:
    def fetch() -> Expiring[str]:
        with make_credential() as credential:
            return Expiring(*credential.get_token(scope))

    return await identity.call_sdk("azure", "get an Azure access token", fetch)


def _network() -> dict[str, Any]:
    """Returns the options that make a client use our trust and proxies."""
    from azure.core.pipeline.transport import RequestsTransport

    from kustos.network.blocking import blocking_session, sdk_tls

    timeouts = {"connection_timeout": SOCKET_TIMEOUT, "read_timeout": SOCKET_TIMEOUT}
    return {"transport": RequestsTransport(session=blocking_session(sdk_tls()), **timeouts), "retry_total": 1}


def _login() -> dict[str, Any]:
    # The authority is the operator's, or is sent only the secret of the tenant that named it: nobody need vouch for it.
    return _network() | {"disable_instance_discovery": True}


def _controller_credential() -> Any:
    """Returns the first of the controller's credentials that is configured.

    Unlike the SDK's default chain, this never runs a program such as `az`.
    """
    from azure.identity import EnvironmentCredential, ManagedIdentityCredential, WorkloadIdentityCredential

    env = os.environ
    if env.get("AZURE_TENANT_ID") and env.get("AZURE_CLIENT_ID"):
        if any(env.get(f"AZURE_{name}") for name in ("CLIENT_SECRET", "CLIENT_CERTIFICATE_PATH", "PASSWORD")):
            return EnvironmentCredential(**_login())
        if env.get("AZURE_FEDERATED_TOKEN_FILE"):
            return WorkloadIdentityCredential(**_network())
    return ManagedIdentityCredential(client_id=env.get("AZURE_CLIENT_ID"), **_network())


def _decrypt(key: WrappedKey, ciphertext: bytes, token: Expiring[str]) -> bytes:
    from azure.core.credentials import AccessToken
    from azure.keyvault.keys.crypto import CryptographyClient, EncryptionAlgorithm

    class IssuedToken:
        def get_token(self, *_scopes: str, **_options: Any) -> AccessToken:
            return AccessToken(token.value, int(token.expires))

    key_id = f"{key.recipient.rstrip('/')}/keys/{key.name}/{key.version}".rstrip("/")
    options = _network() | {"verify_challenge_resource": False, "permit_redirects": False}
    with CryptographyClient(key_id, IssuedToken(), **options) as client:
        return client.decrypt(EncryptionAlgorithm.rsa_oaep_256, ciphertext).plaintext
