"""OpenPGP's armor and packet framing. Malformed input raises ValueError."""

import base64
import re
from collections.abc import Iterator
from enum import IntEnum

_BEGIN = re.compile(rb"-----BEGIN PGP [A-Z ]+-----")


class Tag(IntEnum):
    SESSION_KEY = 1
    SECRET_KEY = 5
    PUBLIC_KEY = 6
    SECRET_SUBKEY = 7
    COMPRESSED = 8
    LITERAL = 11
    PROTECTED = 18
    OCB = 20


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if self.position > len(self._data):
            raise ValueError("cut short")
        return self._data[start : self.position]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self.position)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def counted(self) -> bytes:
        return self.take(self.number(1))

    def mpi(self) -> bytes:
        return self.take((self.number(2) + 7) // 8)

    def integer(self) -> int:
        return int.from_bytes(self.mpi())


def dearmor(data: bytes) -> bytes:
    """Returns the packets of every armored block, or `data` itself if it is binary."""
    if data[:1] >= b"\x80" and not data.startswith(b"\xef\xbb\xbf"):
        return data
    blocks = []
    for block in _BEGIN.split(data)[1:]:
        lines = map(bytes.strip, block.partition(b"-----END")[0].splitlines())
        payload = [line for line in lines if b":" not in line and not (line.startswith(b"=") and len(line) == 5)]
        blocks.append(base64.b64decode(b"".join(payload), validate=True))
    return b"".join(blocks)


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    reader = Reader(data)
    while reader:
        header = reader.number(1)
        if header < 0x80:
            raise ValueError("not a packet")
        if header & 0x40:
            yield header & 0x3F, b"".join(_body_parts(reader))
        elif header & 3 == 3:
            yield header >> 2 & 0x0F, reader.rest()
        else:
            yield header >> 2 & 0x0F, reader.take(reader.number(1 << (header & 3)))


def _body_parts(reader: Reader) -> Iterator[bytes]:
    while 224 <= (first := reader.number(1)) < 255:
        yield reader.take(1 << (first & 0x1F))
    if first == 255:
        yield reader.take(reader.number(4))
    elif first >= 192:
        yield reader.take((first - 192 << 8) + reader.number(1) + 192)
    else:
        yield reader.take(first)
