"""Keys for decryption, and the identities that reach key services and remote clusters."""

from kustos.credentials.service import Credentials, Decryption
from kustos.credentials.settings import CredentialSettings

__all__ = ["CredentialSettings", "Credentials", "Decryption"]
