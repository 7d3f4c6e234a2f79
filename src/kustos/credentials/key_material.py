"""The entries of a decryption Secret."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field

from kustos.api.errors import BuildFailed
from kustos.api.meta import Key
from kustos.credentials.aws import AwsKeys
from kustos.credentials.azure import AzurePrincipal
from kustos.credentials.errors import CredentialError
from kustos.credentials.gcp import GcpKey
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import SECRETS
from kustos.sops import Keyring, SopsError, check_keyring

_AGE_SUFFIX = ".agekey"


@dataclass(repr=False)
class KeyMaterial:
    age: list[str] = field(default_factory=list)
    pgp: list[bytes] = field(default_factory=list)
    vault_token: str = ""
    aws: AwsKeys | None = None
    azure: AzurePrincipal | None = None
    gcp: GcpKey | None = None

    @property
    def secrets(self) -> list[str]:
        """What a key service might quote back. Offline keys go nowhere, and their files name public recipients."""
        clouds = [secret for cloud in (self.aws, self.azure, self.gcp) if cloud for secret in cloud.secrets]
        return [secret for secret in (self.vault_token, *clouds) if secret]

    def add(self, entries: Mapping[str, bytes], origin: str) -> None:
        for name, data in sorted(entries.items()):
            try:
                self._add(name, data)
            except (CredentialError, SopsError) as error:
                raise BuildFailed(f"cannot use '{name}' in {origin}: {error}") from None

    def _add(self, name: str, data: bytes) -> None:
        if name.endswith(_AGE_SUFFIX):
            self.age.append(data.decode("utf-8-sig", errors="replace"))
            check_keyring(Keyring(age=(self.age[-1],)))
        elif name.endswith(".asc"):
            self.pgp.append(data)
            check_keyring(Keyring(pgp=(data,)))
        elif name == "sops.vault-token":
            self.vault_token = data.decode("utf-8-sig", errors="replace").strip()
        elif name == "sops.aws-kms":
            self.aws = AwsKeys.parse(data)
        elif name == "sops.azure-kv":
            self.azure = AzurePrincipal.parse(data)
        elif name == "sops.gcp-kms":
            self.gcp = GcpKey.parse(data)


async def read_entries(client: Client, secret: Key, *, age_only: bool = False) -> dict[str, bytes]:
    try:
        data = (await client.get(SECRETS, secret)).get("data") or {}
    except KubeError as error:
        raise BuildFailed(f"cannot read the decryption Secret '{secret}': {error}", transient=error.transient) from None
    return {
        name: base64.b64decode(value or "")
        for name, value in data.items()
        if name.endswith(_AGE_SUFFIX) or not age_only
    }
