"""OpenPGP secret keys that can decrypt: RSA, ElGamal and ECDH."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, x448, x25519
from cryptography.hazmat.primitives.keywrap import aes_key_unwrap

from kustos.sops.errors import SopsError
from kustos.sops.pgp.packets import Reader, Tag, dearmor, packets

_RSA, _RSA_ENCRYPT_ONLY, _ELGAMAL, _ECDH = 1, 2, 16, 18
_SIGNING = (3, 17, 19, 22, 27, 28)
_CURVE25519 = bytes.fromhex("2b060104019755010501")
_CURVE448 = bytes.fromhex("2b656f")
_X448_SIZE = 56
_CURVES: dict[bytes, ec.EllipticCurve] = {
    bytes.fromhex("2a8648ce3d030107"): ec.SECP256R1(),
    bytes.fromhex("2b81040022"): ec.SECP384R1(),
    bytes.fromhex("2b81040023"): ec.SECP521R1(),
    bytes.fromhex("2b8104000a"): ec.SECP256K1(),
    bytes.fromhex("2b2403030208010107"): ec.BrainpoolP256R1(),
    bytes.fromhex("2b240303020801010b"): ec.BrainpoolP384R1(),
    bytes.fromhex("2b240303020801010d"): ec.BrainpoolP512R1(),
}
_KDF_HASHES = {8: "sha256", 9: "sha384", 10: "sha512"}
_WRAP_KEY_SIZES = {7: 16, 8: 24, 9: 32}


@dataclass(frozen=True)
class SecretKey:
    algorithm: int
    fingerprint: bytes
    public: bytes
    secret: bytes = field(repr=False)

    version: int = 4

    @property
    def id(self) -> bytes:
        return self.fingerprint[-8:] if self.version == 4 else self.fingerprint[:8]

    def session_key(self, fields: Reader) -> tuple[int, bytes]:
        """Opens the fields of a session key packet, giving the cipher's number and its key."""
        public, secret = Reader(self.public), Reader(self.secret)
        if secret.number(1) != 0:
            raise SopsError("the secret key is protected by a passphrase, or was exported without its secret part")
        if self.version == 5:
            secret.take(5)  # the lengths of what follows
        if self.algorithm == _ECDH:
            opened = _open_ecdh(public, secret, fields, self.fingerprint[:20])
        else:
            opened = (_open_elgamal if self.algorithm == _ELGAMAL else _open_rsa)(public, secret, fields)
        if len(opened) < 4 or sum(opened[1:-2]) & 0xFFFF != int.from_bytes(opened[-2:]):
            raise ValueError("wrong checksum")
        return opened[0], opened[1:-2]


def read_secret_keys(data: bytes) -> Iterator[SecretKey | str]:
    """Yields the keys in an export that can decrypt, and a description of each that we cannot read.

    A public key has neither, and is no error.
    """
    found = list(packets(dearmor(data)))
    if not any(tag in (Tag.SECRET_KEY, Tag.PUBLIC_KEY) for tag, _ in found):
        raise ValueError("no key")
    for tag, body in found:
        if tag not in (Tag.SECRET_KEY, Tag.SECRET_SUBKEY):
            continue
        reader = Reader(body)
        version, _created, algorithm = reader.number(1), reader.take(4), reader.number(1)
        if algorithm in _SIGNING:
            continue
        if version not in (4, 5) or algorithm not in (_RSA, _RSA_ENCRYPT_ONLY, _ELGAMAL, _ECDH):
            yield f"version {version} with algorithm {algorithm}"
            continue
        if version == 5:
            material = reader.take(reader.number(4))
            fingerprint = hashlib.sha256(b"\x9a" + reader.position.to_bytes(4) + body[: reader.position]).digest()
            yield SecretKey(algorithm, fingerprint, material, reader.rest(), version)
            continue
        if algorithm == _ECDH:
            reader.counted(), reader.mpi(), reader.counted()
        else:
            for _ in range(3 if algorithm == _ELGAMAL else 2):
                reader.mpi()
        public = body[: reader.position]
        fingerprint = hashlib.sha1(b"\x99" + len(public).to_bytes(2) + public, usedforsecurity=False).digest()
        yield SecretKey(algorithm, fingerprint, public[6:], reader.rest())


def _open_rsa(public: Reader, secret: Reader, fields: Reader) -> bytes:
    n, e = public.integer(), public.integer()
    d, p, q = secret.integer(), secret.integer(), secret.integer()
    if min(p, q) < 3 or p * q != n or e * d % (p - 1) != 1 or e * d % (q - 1) != 1:
        raise SopsError("the secret key is damaged")
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), rsa.RSAPublicNumbers(e, n))
    # OpenSSL's own check tests the primes, which takes 0.3 s for 4096 bits.
    key = numbers.private_key(unsafe_skip_rsa_key_validation=True)
    return key.decrypt(fields.integer().to_bytes((n.bit_length() + 7) // 8), padding.PKCS1v15())


def _open_elgamal(public: Reader, secret: Reader, fields: Reader) -> bytes:
    prime = public.integer()
    unmask = pow(fields.integer(), -secret.integer(), prime)
    padded = (unmask * fields.integer() % prime).to_bytes((prime.bit_length() + 7) // 8)
    return padded[2:].partition(b"\x00")[2] if padded.startswith(b"\x00\x02") else b""


def _open_ecdh(public: Reader, secret: Reader, fields: Reader, fingerprint: bytes) -> bytes:
    oid, _point, kdf = public.counted(), public.mpi(), public.counted()
    scalar, ephemeral = secret.integer(), fields.mpi()
    if len(kdf) != 3 or kdf[1] not in _KDF_HASHES or kdf[2] not in _WRAP_KEY_SIZES:
        raise SopsError("the secret key's derivation parameters are not supported")
    if oid == _CURVE25519:
        ours = x25519.X25519PrivateKey.from_private_bytes(scalar.to_bytes(32, "little"))
        shared = ours.exchange(x25519.X25519PublicKey.from_public_bytes(ephemeral[1:]))
    elif oid == _CURVE448:  # unlike Curve25519's, its numbers are stored in the curve's own byte order
        point = x448.X448PublicKey.from_public_bytes(ephemeral.rjust(_X448_SIZE, b"\0"))
        shared = x448.X448PrivateKey.from_private_bytes(scalar.to_bytes(_X448_SIZE)).exchange(point)
    elif curve := _CURVES.get(oid):
        theirs = ec.EllipticCurvePublicKey.from_encoded_point(curve, ephemeral)
        shared = ec.derive_private_key(scalar, curve).exchange(ec.ECDH(), theirs)
    else:
        raise SopsError("the secret key's curve is not supported")
    parameters = bytes([len(oid), *oid, _ECDH, 3, *kdf]) + b"Anonymous Sender    " + fingerprint
    wrap_key = hashlib.new(_KDF_HASHES[kdf[1]], (1).to_bytes(4) + shared + parameters).digest()
    padded = aes_key_unwrap(wrap_key[: _WRAP_KEY_SIZES[kdf[2]]], fields.counted())
    return padded[: -padded[-1]]
