"""The encrypted body of an OpenPGP message. Only the forms that protect its integrity are opened."""

import bz2
import hashlib
import hmac
import zlib
from collections.abc import Callable

from cryptography.hazmat.decrepit.ciphers import algorithms as old
from cryptography.hazmat.decrepit.ciphers.modes import CFB
from cryptography.hazmat.primitives.ciphers import BlockCipherAlgorithm, Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import AESOCB3

from kustos.sops.errors import SopsError
from kustos.sops.pgp.packets import Reader, Tag, packets

_AES = (7, 8, 9)
_CIPHERS: dict[int, Callable[[bytes], BlockCipherAlgorithm]] = {
    2: old.TripleDES,
    3: old.CAST5,
    **dict.fromkeys(_AES, algorithms.AES),
    **dict.fromkeys((11, 12, 13), old.Camellia),
}
_OCB_MODE = 2
_TAG_SIZE = 16
_MAX_INFLATED = 1 << 16  # a data key is 33 bytes at most


def open_message(tag: int, body: bytes, cipher: int, key: bytes) -> bytes:
    if tag == Tag.PROTECTED and body[:1] == b"\x01":
        return _literal(_open_cfb(body[1:], cipher, key))
    if tag == Tag.OCB:
        return _literal(_open_ocb(body, key))
    raise SopsError("the encrypted data key has no integrity protection of a supported kind")


def _open_cfb(body: bytes, cipher: int, key: bytes) -> bytes:
    if cipher not in _CIPHERS:
        raise ValueError("unknown cipher")
    algorithm = _CIPHERS[cipher](key)
    block = algorithm.block_size // 8
    plain = Cipher(algorithm, CFB(bytes(block))).decryptor().update(body)
    digest = hashlib.sha1(plain[:-20], usedforsecurity=False).digest()
    if not hmac.compare_digest(plain[-22:], b"\xd3\x14" + digest):
        raise ValueError("modified")
    return plain[block + 2 : -22]


def _open_ocb(body: bytes, key: bytes) -> bytes:
    reader = Reader(body)
    header, first_nonce, data = reader.take(4), reader.number(15), reader.rest()
    if header[0] != 1 or header[1] not in _AES or header[2] != _OCB_MODE or header[3] > 16:
        raise SopsError("of OpenPGP's authenticated ciphers, only AES with OCB is supported")
    aead = AESOCB3(key)

    def open_chunk(index: int, chunk: bytes, trailer: bytes = b"") -> bytes:
        associated = bytes([0xC0 | Tag.OCB]) + header + index.to_bytes(8) + trailer
        return aead.decrypt((first_nonce ^ index).to_bytes(15), chunk, associated)

    size, chunks = (64 << header[3]) + _TAG_SIZE, data[:-_TAG_SIZE]
    starts = range(0, len(chunks), size)
    plain = b"".join(open_chunk(index, chunks[start : start + size]) for index, start in enumerate(starts))
    open_chunk(len(starts), data[-_TAG_SIZE:], len(plain).to_bytes(8))
    return plain


def _literal(data: bytes, *, inflated: bool = False) -> bytes:
    for tag, body in packets(data):
        reader = Reader(body)
        if tag == Tag.COMPRESSED and not inflated:
            return _literal(_inflate(reader.number(1), reader.rest()), inflated=True)
        if tag == Tag.LITERAL:
            _format, _name, _date = reader.take(1), reader.counted(), reader.take(4)
            return reader.rest()
    raise ValueError("no data")


def _inflate(method: int, data: bytes) -> bytes:
    try:
        if method in (1, 2):
            return zlib.decompressobj(-15 if method == 1 else 15).decompress(data, _MAX_INFLATED)
        return bz2.BZ2Decompressor().decompress(data, _MAX_INFLATED) if method == 3 else data
    except (zlib.error, OSError) as error:
        raise ValueError("bad compression") from error
