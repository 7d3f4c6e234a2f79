"""age (https://c2sp.org/age). pyrage does the work, except for post-quantum identities, which it lacks."""

import base64
import hashlib
import hmac
import re
from typing import Any

import pyrage
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import mlkem, x25519
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from kustos.sops.age_programs import open_with_plugin, run_key_command
from kustos.sops.errors import SopsError
from kustos.sops.keys import Keyring

_HYBRID_PREFIX = "AGE-SECRET-KEY-PQ-"
_HYBRID_STANZA = re.compile(rb"^-> mlkem768x25519 (\S+)\n(\S+)$", re.MULTILINE)
_ARMOR = re.compile(r"\s*-----BEGIN AGE ENCRYPTED FILE-----([\w\s+/=]*)-----END AGE ENCRYPTED FILE-----\s*")
_BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_BECH32_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)


class AgeKeys:
    """Opens data keys with a keyring's age identities. A program is run only where none of the others fits."""

    def __init__(self, keyring: Keyring) -> None:
        self.ran_programs = False
        self._keyring = keyring
        self._printed: dict[tuple[str, str], AgeKeys] = {}
        self._plugins: list[Any] = []
        self._classic: list[Any] = []
        self._hybrid: list[hpke.MLKEM768X25519PrivateKey] = []
        for text in keyring.age:
            self._add_file(text)

    def unwrap(self, armored: str, recipient: str) -> bytes:
        keyring = self._keyring
        problems = list(keyring.age_problems)
        if not (self._classic or self._hybrid or self._plugins or keyring.age_commands):
            raise SopsError(_with_causes("no age identity is configured", problems))
        try:
            match = _ARMOR.fullmatch(armored)
            message = base64.b64decode(match.group(1) if match else "")
            if not message.startswith(b"age-encryption.org/v1\n"):
                raise ValueError
            key = self._open_hybrid(message) or self._open_classic(message)
        except (ValueError, InvalidTag, OSError):
            raise SopsError("the encrypted data key is damaged") from None
        if key is None:
            key = self._ask_programs(armored, message, recipient, problems)
        if key is None:
            raise SopsError(_with_causes("no identity matched any of the recipients", problems))
        return key

    def _ask_programs(self, armored: str, message: bytes, recipient: str, problems: list[str]) -> bytes | None:
        """Tries the plugins and then the key commands, and adds to `problems` why each one failed."""
        self.ran_programs = bool(self._plugins or self._keyring.age_commands)
        for identity in self._plugins:
            try:
                return open_with_plugin(identity, message)
            except SopsError as error:
                problems.append(str(error))
        for variable, command in self._keyring.age_commands:
            try:
                if (variable, recipient) not in self._printed:
                    self._printed[variable, recipient] = AgeKeys(Keyring(age=(run_key_command(command, recipient),)))
                return self._printed[variable, recipient].unwrap(armored, recipient)
            except SopsError as error:
                problems.append(f"{variable}: {error}")
        return None

    def _add_file(self, text: str) -> None:
        if text.lstrip().startswith("-----BEGIN"):
            try:
                self._classic.append(pyrage.ssh.Identity.from_buffer(text.encode()))
            except (pyrage.IdentityError, ValueError):
                raise SopsError("not an Ed25519 or RSA SSH key without a passphrase") from None
            return
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            try:
                if line.startswith("AGE-PLUGIN-"):
                    self._plugins.append(pyrage.plugin.Identity.from_str(line))
                elif line.startswith(_HYBRID_PREFIX):
                    self._hybrid.append(_hybrid_identity(line))
                elif line and not line.startswith("#"):
                    self._classic.append(pyrage.x25519.Identity.from_str(line))
            except (pyrage.IdentityError, ValueError):
                raise SopsError(f"line {number}: not an age identity") from None

    def _open_classic(self, message: bytes) -> bytes | None:
        if not self._classic:
            return None
        try:
            return bytes(pyrage.decrypt(message, self._classic))
        except pyrage.DecryptError as error:
            if "no matching keys" in str(error).lower():
                return None
            raise ValueError from None

    def _open_hybrid(self, message: bytes) -> bytes | None:
        header, mark, rest = message.partition(b"\n---")
        suite = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
        for share, body in _HYBRID_STANZA.findall(header):
            for identity in self._hybrid:
                try:
                    file_key = suite.decrypt(
                        _unpadded(share) + _unpadded(body), identity, info=b"age-encryption.org/mlkem768x25519"
                    )
                except InvalidTag:
                    continue
                return _open_payload(file_key, header + mark, rest)
        return None


def _with_causes(problem: str, causes: list[str]) -> str:
    return f"{problem} ({'; '.join(causes)})" if causes else problem


def _open_payload(file_key: bytes, header: bytes, rest: bytes) -> bytes:
    """Decrypts an age message's payload. A data key is far shorter than one chunk, so the first chunk is the last."""
    mac, _, payload = rest.partition(b"\n")
    header_key = HKDF(hashes.SHA256(), 32, None, b"header").derive(file_key)
    if not hmac.compare_digest(hmac.digest(header_key, header, "sha256"), _unpadded(mac.strip())):
        raise InvalidTag
    payload_key = HKDF(hashes.SHA256(), 32, payload[:16], b"payload").derive(file_key)
    return ChaCha20Poly1305(payload_key).decrypt(bytes(11) + b"\x01", payload[16:], None)


def _unpadded(text: bytes) -> bytes:
    return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)


def _hybrid_identity(line: str) -> hpke.MLKEM768X25519PrivateKey:
    seeds = hashlib.shake_256(_bech32_seed(line)).digest(96)
    return hpke.MLKEM768X25519PrivateKey(
        mlkem.MLKEM768PrivateKey.from_seed_bytes(seeds[:64]), x25519.X25519PrivateKey.from_private_bytes(seeds[64:])
    )


def _bech32_seed(line: str) -> bytes:
    prefix, _, data = line.lower().rpartition("1")
    words = [_BECH32.index(char) for char in data]
    checksum = 1
    for word in [*(ord(char) >> 5 for char in prefix), 0, *(ord(char) & 31 for char in prefix), *words]:
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ word
        for bit, generator in enumerate(_BECH32_GENERATOR):
            checksum ^= generator * (top >> bit & 1)
    if checksum != 1 or len(words) != 58:
        raise ValueError
    return (int("".join(f"{word:05b}" for word in words[:-6]), 2) >> 4).to_bytes(32)
