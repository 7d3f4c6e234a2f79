"""AWS KMS and EKS."""

import base64
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from yarl import URL

from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError
from kustos.credentials.fields import decode_base64, read_fields
from kustos.credentials.http import text_at
from kustos.credentials.identity import Identity, annotation
from kustos.credentials.sdk import SOCKET_TIMEOUT
from kustos.credentials.target import Access, Target, access
from kustos.network.proxy import spell_out_exemption
from kustos.network.tls import Tls
from kustos.sops import WrappedKey

# The region becomes part of a host's name, so it must look like one: with "s3", that host is somebody's bucket.
_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+"
_KEY_ARN = re.compile(rf"arn:aws[\w-]*:kms:({_REGION}):[0-9]+:(?:key|alias)/.+")
_CLUSTER_ARN = re.compile(rf"arn:aws[\w-]*:eks:({_REGION}):[0-9]+:cluster/([\w-]+)", re.ASCII)
_ROLE_ARN = r"arn:aws[\w-]*:iam::[0-9]{1,30}:role/.{1,200}"
_CONTROLLER_KEYS_LAST = 600  # botocore renews keys that have less left than this
_EKS_TOKEN_LASTS = 900

_session_lock = threading.Lock()


@dataclass(frozen=True)
class AwsKeys:
    key_id: str
    secret: str = field(repr=False)
    session_token: str | None = field(repr=False)

    @classmethod
    def parse(cls, data: bytes) -> "AwsKeys":
        fields = read_fields(data)
        key_id, secret = fields.get("aws_access_key_id"), fields.get("aws_secret_access_key")
        if not (key_id and secret):  # given none, the SDK would use the controller's
            raise CredentialError("requires the fields 'aws_access_key_id' and 'aws_secret_access_key'")
        return cls(key_id, secret, fields.get("aws_session_token") or None)

    @classmethod
    def issued(cls, answer: Any) -> Expiring["AwsKeys"]:
        keys = answer["Credentials"]
        issued = cls(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
        return Expiring(issued, keys["Expiration"].timestamp())

    @property
    def secrets(self) -> list[str]:
        return [self.secret, self.session_token or ""]


async def unwrap(key: WrappedKey, identity: Identity, own_keys: AwsKeys | None) -> bytes:
    if not (match := _KEY_ARN.fullmatch(key.recipient)):
        raise CredentialError("not the ARN of a KMS key")
    region = match.group(1)
    blob = decode_base64(key.ciphertext, "the encrypted data key")
    keys = own_keys or (await _identity_keys(identity, region)).value
    if key.role:
        role = {"RoleArn": key.role, "RoleSessionName": _session_name(f"sops@{socket.gethostname()}")}
        keys = AwsKeys.issued(await _call(identity, "sts", "assume_role", region, keys, **role)).value
    request = {"KeyId": key.recipient, "CiphertextBlob": blob, "EncryptionContext": dict(key.context)}
    return bytes((await _call(identity, "kms", "decrypt", region, keys, **request))["Plaintext"])


async def cluster_access(target: Target, identity: Identity) -> Expiring[Access]:
    if not (match := _CLUSTER_ARN.fullmatch(target.cluster)):
        raise CredentialError(
            f"'cluster' must have the form arn:aws:eks:REGION:ACCOUNT:cluster/NAME, but is '{target.cluster}'"
        )
    region, name = match.groups()
    keys = await _identity_keys(identity, region, target.audiences)
    signed = await identity.call_sdk("aws", "sign an EKS token", lambda: _eks_token(keys.value, region, name))
    token = Expiring(signed, min(keys.expires, time.time() + _EKS_TOKEN_LASTS))
    if target.is_located:
        return access(target, token)
    described = await _call(identity, "eks", "describe_cluster", region, keys.value, name=name)
    authority = target.authority or decode_base64(
        text_at(described, "cluster", "certificateAuthority", "data"), "the CA"
    )
    return access(target, token, text_at(described, "cluster", "endpoint"), authority)


async def _identity_keys(identity: Identity, region: str, audiences: Sequence[str] = ()) -> Expiring[AwsKeys]:
    async def fetch() -> Expiring[AwsKeys]:
        account = await identity.account()
        if account is None:
            return await identity.call_sdk("aws", "get the controller's AWS keys", lambda: _controller_keys(region))
        request = {
            "RoleArn": annotation(account, "eks.amazonaws.com/role-arn", _ROLE_ARN),
            "RoleSessionName": _session_name(f"{account.name}.{account.namespace}.{region}.fluxcd.io"),
            "WebIdentityToken": (await identity.kubernetes_token(audiences or ["sts.amazonaws.com"])).value,
        }
        return AwsKeys.issued(await _call(identity, "sts", "assume_role_with_web_identity", region, None, **request))

    return await identity.cached(("aws", region, *audiences), fetch)


def _session_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9=,.@_-]", "", name)[:64]


async def _call(
    identity: Identity, service: str, action: str, region: str, keys: AwsKeys | None, **request: Any
) -> Any:
    def call() -> Any:
        with closing(_client(service, region, keys)) as client:
            return getattr(client, action)(**request)

    return await identity.call_sdk("aws", f"call AWS {service.upper()}", call)


def _controller_keys(region: str) -> Expiring[AwsKeys]:
    import boto3
    from botocore.utils import METADATA_BASE_URL, METADATA_BASE_URL_IPv6

    # The SDK reaches EC2's metadata service without `_sender`, and knows no address ranges in NO_PROXY.
    for url in (METADATA_BASE_URL, METADATA_BASE_URL_IPv6):
        spell_out_exemption(URL(url))
    session = boto3.Session(region_name=region)
    session.events.register("before-send", _sender())
    found = session.get_credentials()
    if found is None:
        raise CredentialError(
            "no AWS credentials: there is no sops.aws-kms or service account, and the controller has none"
        )
    return Expiring(AwsKeys(*found.get_frozen_credentials()[:3]), time.time() + _CONTROLLER_KEYS_LAST)


@cache
def _session() -> Any:
    """Returns the one SDK session, which is shared for the API models that it has loaded.

    Each client gets keys of its own.
    """
    import boto3

    return boto3.Session()


def _client(service: str, region: str, keys: AwsKeys | None) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(
        connect_timeout=SOCKET_TIMEOUT,
        read_timeout=SOCKET_TIMEOUT,
        retries={"mode": "standard", "total_max_attempts": 2},
        signature_version=None if keys else UNSIGNED,
    )
    with _session_lock:
        client = _session().client(
            service,
            region_name=region,
            config=config,
            aws_access_key_id=keys and keys.key_id,
            aws_secret_access_key=keys and keys.secret,
            aws_session_token=keys and keys.session_token,
        )
    client.meta.events.register("before-send", _sender())
    return client


def _sender() -> Any:
    """Sends with our trust and proxies. AWS_CA_BUNDLE replaces the system's authorities, as in every AWS SDK."""
    from botocore.session import get_session

    from kustos.network.blocking import botocore_sender, sdk_tls

    bundle = get_session().get_config_variable("ca_bundle")
    return botocore_sender(Tls(Path(bundle).read_bytes) if bundle else sdk_tls(), SOCKET_TIMEOUT)


def _eks_token(keys: AwsKeys, region: str, cluster: str) -> str:
    """Returns a signed request for our identity, which the cluster sends to STS. The signature covers the cluster's
    name.
    """
    from botocore.auth import SigV4QueryAuth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    with closing(_client("sts", region, keys)) as client:
        url = f"{client.meta.endpoint_url}/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": cluster})
    signer = Credentials(keys.key_id, keys.secret, keys.session_token)
    SigV4QueryAuth(signer, "sts", region, expires=_EKS_TOKEN_LASTS).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")
