"""Recover a file's data key from whichever of its recipients we can act as."""

from functools import cached_property
from typing import TYPE_CHECKING

from kustos.sops import shamir
from kustos.sops.errors import SopsError
from kustos.sops.keys import Keyring, Unwrap, WrappedKey
from kustos.sops.metadata import Metadata

if TYPE_CHECKING:
    from kustos.sops.age import AgeKeys
    from kustos.sops.pgp import PgpKeys

_OFFLINE = ("age", "pgp")
_LABEL_LENGTH = 200


class DataKeys:
    """Remembers each answer and each failure, so make one for a single build."""

    def __init__(self, keyring: Keyring, unwrap: Unwrap | None) -> None:
        self._keyring = keyring
        self._unwrap = unwrap
        self.ran_programs = False
        self._answers: dict[WrappedKey, bytes] = {}
        self._failures: dict[WrappedKey, str] = {}

    def recover(self, metadata: Metadata) -> tuple[bytes, list[WrappedKey]]:
        """Returns the data key, and the recipients that gave it. No service is called where offline keys suffice."""
        attempts = [(index, key) for index, group in enumerate(metadata.groups) for key in group]
        opened: dict[int, WrappedKey] = {}
        for index, key in sorted(attempts, key=lambda attempt: attempt[1].service not in _OFFLINE):
            if index not in opened and self._try(key):
                opened[index] = key
                if len(opened) == metadata.threshold:
                    shares = [self._answers[key] for key in opened.values()]
                    return shamir.combine(shares) if len(shares) > 1 else shares[0], list(opened.values())
        tried = "; ".join(f"{describe(key)}: {self._failures[key]}" for index, key in attempts if index not in opened)
        groups = f" ({len(opened)} of the {metadata.threshold} key groups needed)" if len(metadata.groups) > 1 else ""
        raise SopsError(f"cannot get sops data key{groups}; tried {tried or 'every key group'}")

    def _try(self, key: WrappedKey) -> bool:
        if key not in self._answers and key not in self._failures:
            try:
                self._answers[key] = self._open_offline(key) if key.service in _OFFLINE else self._open_remote(key)
            except SopsError as error:
                self._failures[key] = str(error)
        return key in self._answers

    def _open_offline(self, key: WrappedKey) -> bytes:
        if key.service == "pgp":
            return self._pgp.unwrap(key.ciphertext)
        try:
            return self._age.unwrap(key.ciphertext, key.recipient)
        finally:
            self.ran_programs |= self._age.ran_programs

    def _open_remote(self, key: WrappedKey) -> bytes:
        if self._unwrap is None:
            raise SopsError("key services are not used here")
        try:
            return self._unwrap(key)
        except Exception as error:  # whatever went wrong with one service, the next recipient may work
            raise SopsError(str(error) or type(error).__name__) from None

    @cached_property
    def _age(self) -> "AgeKeys":
        from kustos.sops.age import AgeKeys

        return AgeKeys(self._keyring)

    @cached_property
    def _pgp(self) -> "PgpKeys":
        from kustos.sops.pgp import PgpKeys

        return PgpKeys(self._keyring.pgp)


def describe(key: WrappedKey) -> str:
    label = key.label  # a post-quantum recipient is 2,000 characters long
    return f"{key.service} {label if len(label) <= _LABEL_LENGTH else label[:60] + '…'}"


def check_keyring(keyring: Keyring) -> None:
    """Raises SopsError if a key cannot be read."""
    keys = DataKeys(keyring, None)
    if keyring.age:
        _ = keys._age
    if keyring.pgp:
        _ = keys._pgp
