"""Shamir's secret sharing over AES's field, laid out as in SOPS: a share ends with its x coordinate."""

from kustos.sops.errors import SopsError


def combine(shares: list[bytes]) -> bytes:
    """Interpolates the shares at zero."""
    if len({len(share) for share in shares}) != 1 or len(shares[0]) < 2:
        raise SopsError("the shares of the data key are damaged: their lengths are wrong")
    points = [share[-1] for share in shares]
    if len(set(points)) != len(points):
        raise SopsError("two key groups hold the same share of the data key")
    secret = bytearray(len(shares[0]) - 1)
    for share, x in zip(shares, points, strict=True):
        weight = 1
        for other in points:
            if other != x:
                weight = _multiply(weight, _multiply(other, _invert(other ^ x)))
        for index, y in enumerate(share[:-1]):
            secret[index] ^= _multiply(y, weight)
    return bytes(secret)


def _multiply(a: int, b: int) -> int:
    product = 0
    for _ in range(8):
        product ^= a * (b & 1)
        a = (a << 1) ^ (0x11B * (a >> 7))
        b >>= 1
    return product


def _invert(a: int) -> int:
    """Returns the inverse in the field: a to the 254th, which is the product of its first seven repeated squares."""
    inverse = 1
    for _ in range(7):
        a = _multiply(a, a)
        inverse = _multiply(inverse, a)
    return inverse
