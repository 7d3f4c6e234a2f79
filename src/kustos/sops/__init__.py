"""SOPS decryption in process. Crypto libraries load on first use, since every render worker imports this."""

from kustos.sops.errors import SopsError
from kustos.sops.keys import Keyring, Unwrap, WrappedKey

__all__ = ["Keyring", "SopsError", "Unwrap", "WrappedKey"]
