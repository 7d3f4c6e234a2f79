"""SOPS decryption in process. Crypto libraries load on first use, since every render worker imports this."""

from kustos.sops.data_key import check_keyring
from kustos.sops.errors import SopsError
from kustos.sops.formats import Format
from kustos.sops.keys import Keyring, Unwrap, WrappedKey
from kustos.sops.opener import Opener

__all__ = ["Format", "Keyring", "Opener", "SopsError", "Unwrap", "WrappedKey", "check_keyring"]
