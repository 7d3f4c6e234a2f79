"""The keys that open a SOPS file, and the wrapped copies of its data key."""

from collections.abc import Callable
from typing import Literal

import msgspec

Service = Literal["age", "pgp", "hc_vault", "kms", "gcp_kms", "azure_kv", "hckms"]


class Keyring(msgspec.Struct, frozen=True):
    """Private keys that work offline. An empty keyring still turns decryption on, for the key services."""

    age: tuple[str, ...] = ()
    """The texts of age identity files."""
    pgp: tuple[bytes, ...] = ()
    """OpenPGP secret keys, armored or not."""
    credentials_id: str = ""
    """Changes when the credentials for the key services do, so that a render made with the old ones is not reused."""
    age_commands: tuple[tuple[str, str], ...] = ()
    """The operator's commands that print age identities, each after the name of the variable that holds it."""
    age_problems: tuple[str, ...] = ()
    """Why further age identities could not be read. They are reported if no other opens a file."""

    def __repr__(self) -> str:
        return f"Keyring(<{len(self.age)} age, {len(self.pgp)} pgp>)"


class WrappedKey(msgspec.Struct, frozen=True):
    """A file's data key, or one share of it, encrypted to one recipient. All of it comes from the file: untrusted."""

    service: Service
    recipient: str
    """An age recipient, a PGP fingerprint, a KMS ARN, a GCP resource ID, or the address of a Vault or Key Vault."""
    ciphertext: str
    name: str = ""
    """The key's name in Vault and Azure."""
    version: str = ""
    """The key's version in Azure."""
    engine_path: str = ""
    """Where Vault's transit engine is mounted."""
    role: str = ""
    """The AWS role to assume."""
    context: tuple[tuple[str, str], ...] = ()
    """The AWS encryption context."""

    @property
    def label(self) -> str:
        """The recipient as sops names it."""
        if self.service == "hc_vault":
            return f"{self.recipient}/v1/{self.engine_path}/keys/{self.name}"
        if self.service == "azure_kv":
            return f"{self.recipient}/keys/{self.name}/{self.version}"
        return f"{self.recipient}+{self.role}" if self.role else self.recipient


Unwrap = Callable[[WrappedKey], bytes]
"""Asks a key service for the plain key. Whatever it raises is reported as the reason that this recipient failed."""
