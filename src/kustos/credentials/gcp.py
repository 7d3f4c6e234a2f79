"""Google Cloud KMS and GKE."""

# mypy: allow-untyped-calls

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import msgspec
from yarl import URL

from kustos.api.meta import Json
from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError, ServiceRefused
from kustos.credentials.fields import decode_base64
from kustos.credentials.http import request_json, text_at
from kustos.credentials.identity import Identity, annotation
from kustos.credentials.sdk import SOCKET_TIMEOUT
from kustos.credentials.target import Access, Target, access
from kustos.sops import WrappedKey

STS_URL = "https://sts.googleapis.com"
IAM_CREDENTIALS_URL = "https://iamcredentials.googleapis.com"
CONTAINER_URL = "https://container.googleapis.com"

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"]
_NAME = r"\w[\w.:-]*"
_KEY_ID = re.compile(f"projects/{_NAME}/locations/{_NAME}/keyRings/[\\w-]+/cryptoKeys/[\\w-]+", re.ASCII)
_CLUSTER_ID = re.compile(f"projects/{_NAME}/locations/{_NAME}/clusters/{_NAME}", re.ASCII)
_EMAIL = r"[a-zA-Z0-9-]{1,100}@[a-zA-Z0-9-]{1,100}\.iam\.gserviceaccount\.com"
_PROVIDER = r"projects/\d{1,30}/locations/global/workloadIdentityPools/[^/]{1,100}/providers/[^/]{1,100}"
_SELF_CONTAINED = ("service_account", "authorized_user", "external_account_authorized_user")
_GKE_METADATA = ("project/project-id", "instance/attributes/cluster-location", "instance/attributes/cluster-name")


@dataclass(frozen=True)
class GcpKey:
    """A credentials file. Only the types that hold their own secret are taken from a tenant.

    The others name a file, a URL or a program to get one from, and the controller would fetch it as itself.
    """

    data: bytes = field(repr=False)

    @classmethod
    def parse(cls, data: bytes) -> "GcpKey":
        key = cls(data)
        try:
            kind = key._holder.get("type")
        except (msgspec.DecodeError, UnicodeError):
            raise CredentialError("not a JSON object") from None
        if kind not in _SELF_CONTAINED:
            raise CredentialError(
                f"its 'type', or that of its 'source_credentials', must be one of {', '.join(_SELF_CONTAINED)}; "
                "for federation, "
                "use spec.decryption.serviceAccountName or the controller's GOOGLE_APPLICATION_CREDENTIALS"
            )
        return key

    @property
    def info(self) -> Json:
        return msgspec.json.decode(self.data, type=dict[str, Any])

    @property
    def _holder(self) -> Json:
        """The part of the file that holds the secret: all of it, or the identity that impersonates another."""
        info = self.info
        source = info.get("source_credentials")
        return source if info.get("type") == "impersonated_service_account" and isinstance(source, dict) else info

    @property
    def secrets(self) -> list[str]:
        return [str(self._holder.get(name, "")) for name in ("private_key", "client_secret", "refresh_token")]

    async def token(self, identity: Identity) -> Expiring[str]:
        token, info = await _token(identity, self._credentials), self.info
        if info["type"] != "impersonated_service_account":
            return token
        account = re.search(r"/serviceAccounts/([\w.@-]+):", str(info.get("service_account_impersonation_url")))
        if not account:
            raise CredentialError("the service_account_impersonation_url of sops.gcp-kms names no service account")
        return await _impersonate(account[1], token.value, info.get("delegates"))

    def _credentials(self) -> Any:
        from google.auth import external_account_authorized_user
        from google.oauth2 import credentials, service_account

        info = self._holder
        if info["type"] == "external_account_authorized_user":
            return external_account_authorized_user.Credentials.from_info(info)
        info.setdefault("token_uri", "https://oauth2.googleapis.com/token")
        if info["type"] == "service_account":
            return service_account.Credentials.from_service_account_info(info, scopes=_SCOPES[:1])
        names = ("refresh_token", "token_uri", "client_id", "client_secret")
        return credentials.Credentials(None, **{name: info.get(name) for name in names})


async def unwrap(key: WrappedKey, identity: Identity, own_key: GcpKey | None) -> bytes:
    if not _KEY_ID.fullmatch(key.recipient):
        raise CredentialError("not the resource ID of a KMS key")
    ciphertext = decode_base64(key.ciphertext, "the encrypted data key")
    if own_key:
        token = await identity.without_account().cached(own_key, lambda: own_key.token(identity))
    else:
        token = await _identity_token(identity)
    return await identity.call_sdk("gcp", "call GCP KMS", lambda: _decrypt(key.recipient, ciphertext, token.value))


async def cluster_access(target: Target, identity: Identity) -> Expiring[Access]:
    if not (target.is_located or _CLUSTER_ID.fullmatch(target.cluster)):
        raise CredentialError(
            f"'cluster' must have the form projects/*/locations/*/clusters/*, but is '{target.cluster}'"
        )
    token = await _identity_token(identity, target.audiences)
    if target.is_located:
        return access(target, token)
    url = URL(f"{CONTAINER_URL}/v1/{target.cluster}")
    described = await request_json("GET", url, {"Authorization": f"Bearer {token.value}"})
    authority = target.authority or decode_base64(text_at(described, "masterAuth", "clusterCaCertificate"), "the CA")
    return access(target, token, target.address or text_at(described, "endpoint"), authority)


async def _identity_token(identity: Identity, audiences: Sequence[str] = ()) -> Expiring[str]:
    async def fetch() -> Expiring[str]:
        account = await identity.account()
        if account is None:
            return await _token(identity, _controller_credentials)
        email = annotation(account, "iam.gke.io/gcp-service-account", _EMAIL, optional=True)
        if provider := annotation(account, "gcp.auth.fluxcd.io/workload-identity-provider", _PROVIDER, optional=True):
            pool = audience = f"//iam.googleapis.com/{provider}"
        else:
            project, location, name = await identity.call_sdk("gcp", "ask GKE's metadata service", _own_cluster)
            pool = f"{project}.svc.id.goog"
            issuer = f"https://container.googleapis.com/v1/projects/{project}/locations/{location}/clusters/{name}"
            audience = f"identitynamespace:{pool}:{issuer}"
        proof = await identity.kubernetes_token(audiences or [pool])
        federated = await _token(identity, lambda: _federated_credentials(audience, proof.value))
        return await _impersonate(email, federated.value) if email else federated

    return await identity.cached(("gcp", *audiences), fetch)


async def _impersonate(email: str, token: str, delegates: Sequence[str] | None = None) -> Expiring[str]:
    url = URL(f"{IAM_CREDENTIALS_URL}/v1/projects/-/serviceAccounts/{email}:generateAccessToken")
    request = {"scope": _SCOPES, **({"delegates": delegates} if delegates else {})}
    try:
        issued = await request_json("POST", url, {"Authorization": f"Bearer {token}"}, request)
    except ServiceRefused as error:
        raise ServiceRefused(f"cannot act as {email}: {error}", error.status) from None
    return Expiring(text_at(issued, "accessToken"), datetime.fromisoformat(text_at(issued, "expireTime")).timestamp())


async def _token(identity: Identity, make_credentials: Callable[[], Any]) -> Expiring[str]:
    def refresh() -> Expiring[str]:
        credentials = make_credentials()
        credentials.refresh(_transport())
        expires = credentials.expiry.replace(tzinfo=UTC).timestamp() if credentials.expiry else time.time()
        return Expiring(credentials.token, expires)

    return await identity.call_sdk("gcp", "get a Google access token", refresh)


def _transport() -> Any:
    from google.auth.transport.requests import Request

    from kustos.network.blocking import blocking_session, bypass_proxy, sdk_tls

    session = blocking_session(sdk_tls())
    bypass_proxy(session, os.environ.get("GCE_METADATA_HOST") or "metadata.google.internal")  # as Go's client does
    return partial(Request(session), timeout=SOCKET_TIMEOUT)


def _controller_credentials() -> Any:
    import google.auth

    return google.auth.default(scopes=_SCOPES)[0]


@cache
def _own_cluster() -> tuple[str, ...]:
    from google.auth.compute_engine import _metadata

    return tuple(_metadata.get(_transport(), path) for path in _GKE_METADATA)


def _federated_credentials(audience: str, proof: str) -> Any:
    from google.auth import identity_pool

    class Supplier(identity_pool.SubjectTokenSupplier):
        def get_subject_token(self, context: Any, request: Any) -> str:
            return proof

    return identity_pool.Credentials(
        audience=audience,
        subject_token_type="urn:ietf:params:oauth:token-type:jwt",
        token_url=f"{STS_URL}/v1/token",
        subject_token_supplier=Supplier(),
        scopes=_SCOPES,
    )


def _decrypt(name: str, ciphertext: bytes, token: str) -> bytes:
    from google.cloud.kms_v1 import KeyManagementServiceClient
    from google.oauth2.credentials import Credentials

    from kustos.network.blocking import adopt, sdk_tls

    universe = os.environ.get("SOPS_GCP_KMS_UNIVERSE_DOMAIN") or "googleapis.com"
    options = {"api_endpoint": os.environ.get("SOPS_GCP_KMS_ENDPOINT") or None, "universe_domain": universe}
    credentials = Credentials(token, universe_domain=universe)
    # REST, which unlike gRPC starts no threads of its own.
    with KeyManagementServiceClient(credentials=credentials, transport="rest", client_options=options) as client:
        adopt(client.transport._session, sdk_tls())  # type: ignore[attr-defined]  # It takes no session of ours.
        return client.decrypt(name=name, ciphertext=ciphertext, retry=None, timeout=SOCKET_TIMEOUT).plaintext
