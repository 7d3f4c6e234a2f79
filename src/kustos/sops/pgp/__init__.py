"""Just enough OpenPGP (RFC 9580, and GnuPG's OCB packet) to open a data key, on `cryptography`'s primitives.

Sequoia's Python bindings refuse much that GnuPG opens and that repositories hold: a key that has expired or is
self-signed with SHA-1, and every encryption subkey but the first. Here only the key material counts, as in GnuPG.
"""

from collections.abc import Iterable

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap

from kustos.sops.errors import SopsError
from kustos.sops.pgp.message import open_message
from kustos.sops.pgp.packets import Reader, Tag, dearmor, packets
from kustos.sops.pgp.secret_keys import SecretKey, read_secret_keys

_DAMAGE = (ValueError, OverflowError, InvalidTag, InvalidUnwrap, UnsupportedAlgorithm)
_HIDDEN_RECIPIENT = bytes(8)


class PgpKeys:
    def __init__(self, files: Iterable[bytes]) -> None:
        try:
            found = [key for data in files for key in read_secret_keys(data)]
        except _DAMAGE:
            raise SopsError("not an OpenPGP key") from None
        self._keys = [key for key in found if isinstance(key, SecretKey)]
        unread = sorted({key for key in found if isinstance(key, str)})
        self._skipped = f" (keys of {' and of '.join(unread)} are not supported)" if unread else ""

    def unwrap(self, armored: str) -> bytes:
        if not self._keys:
            raise SopsError(f"no OpenPGP secret key is configured{self._skipped}")
        try:
            found = list(packets(dearmor(armored.encode())))
            if not found:
                raise ValueError
            attempts = [attempt for tag, body in found if tag == Tag.SESSION_KEY for attempt in self._attempts(body)]
        except _DAMAGE:
            raise SopsError("the encrypted data key is damaged") from None
        problem = f"no secret key matched any of the recipients{self._skipped}"
        for key, fields in attempts:
            try:
                return open_message(*found[-1], *key.session_key(Reader(fields)))
            except SopsError as error:
                problem = str(error)
            except _DAMAGE:  # one answer for every cause, so that it is no padding oracle
                problem = "the encrypted data key is damaged, or is not for this secret key"
        raise SopsError(problem)

    def _attempts(self, body: bytes) -> list[tuple[SecretKey, bytes]]:
        reader = Reader(body)
        if reader.number(1) != 3:
            return []
        key_id, algorithm, fields = reader.take(8), reader.number(1), reader.rest()
        return [
            (key, fields) for key in self._keys if key.algorithm == algorithm and key_id in (key.id, _HIDDEN_RECIPIENT)
        ]
