"""The leaf types of Kubernetes' API. A reader raises TypeError for the wrong type, ValueError for a bad value."""

import base64
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from kustos.render.normalize.quantity import canonical_quantity

_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


class Scalar(NamedTuple):
    description: str
    zero: Any
    read: Callable[[Any], Any]


def decode_base64(text: str) -> bytes:
    """Decodes base64 as Go does. Line breaks are allowed, and padding is required."""
    text = text.replace("\n", "").replace("\r", "")
    if len(text) % 4 or not _BASE64.fullmatch(text):
        raise ValueError("not base64")
    return base64.b64decode(text)


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _whole(value: Any) -> int:
    if type(value) is not int and not (type(value) is float and value.is_integer()):
        raise TypeError
    return int(value)


def _int64(value: Any) -> int:
    if not -(2**63) <= (number := _whole(value)) < 2**63:
        raise ValueError
    return number


def _int32(value: Any) -> int:
    # Wraps around as it does upstream, where a "for ever" of 99999999999 seconds applies.
    return (_int64(value) + 2**31) % 2**32 - 2**31


def _int_or_string(value: Any) -> int | str:
    if isinstance(value, str):
        return value
    if (number := _int32(value)) != value:
        raise ValueError
    return number


def _bytes(value: Any) -> str:
    return encode_base64(bytes(map(_whole, value)) if isinstance(value, list) else decode_base64(_string(value)))


def _quantity(value: Any) -> str:
    if type(value) is float:
        # As JSON has it: no exponent between 1e-6 and 1e21.
        plain = value == 0 or 1e-6 <= abs(value) < 1e21
        return canonical_quantity(format(Decimal(repr(value)).normalize(), "f" if plain else "e"))
    return canonical_quantity(str(value) if type(value) is int else _string(value).strip(" "))


def _time(precision: str) -> Callable[[Any], str | None]:
    def read(value: Any) -> str | None:
        if not _TIME.fullmatch(_string(value)):
            raise ValueError
        moment = datetime.fromisoformat(value).astimezone(UTC).replace(tzinfo=None)
        return None if moment == datetime.min else moment.isoformat(timespec=precision) + "Z"

    return read


TYPES = {
    "any": Scalar("anything", None, lambda value: value),
    "bool": Scalar("a boolean", False, _boolean),
    "bytes": Scalar("a base64 string", None, _bytes),
    "int32": Scalar("an integer", 0, _int32),
    "int64": Scalar("an integer", 0, _int64),
    "intstr": Scalar("a 32-bit integer or a string", 0, _int_or_string),
    "microtime": Scalar("an RFC 3339 time", None, _time("microseconds")),
    "quantity": Scalar("a quantity such as 500m or 1Gi", "0", _quantity),
    "string": Scalar("a string", "", _string),
    "time": Scalar("an RFC 3339 time", None, _time("seconds")),
}
