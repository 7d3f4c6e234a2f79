"""What an unquoted scalar means to Go's YAML libraries, and how Go prints numbers."""

import math
import re
from enum import StrEnum
from typing import Any


class Tag(StrEnum):
    NONE = ""  # written by a transformer: the text and the style decide
    STR = "str"
    INT = "int"
    FLOAT = "float"
    BOOL = "bool"
    NULL = "null"
    TIMESTAMP = "timestamp"
    BINARY = "binary"


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, tuple[Tag, Any]] = {
    **dict.fromkeys(_spellings("true"), (Tag.BOOL, True)),
    **dict.fromkeys(_spellings("false"), (Tag.BOOL, False)),
    **dict.fromkeys(_spellings("null", "~", ""), (Tag.NULL, None)),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), (Tag.FLOAT, math.nan)),
    **{f"{sign}.{word}": (Tag.FLOAT, float(f"{sign}inf")) for sign in ("", "+", "-") for word in _spellings("inf")},
}
OLD_BOOLEANS = dict.fromkeys(_spellings("y", "yes", "on"), True) | dict.fromkeys(_spellings("n", "no", "off"), False)

_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[bB]([01]+)|0[oO]?([0-7]+)|(0|[1-9][0-9]{0,19}))")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")
_SEXAGESIMAL = re.compile(r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?")
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt]| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+))?(Z|[-+]\d\d:\d\d)?)?", re.ASCII
)


def resolve(text: str) -> tuple[Tag, Any]:
    """Returns the type and value of an unquoted scalar in a resource. A timestamp's value is its RFC 3339 form."""
    if known := _WORDS.get(text):
        return known
    if text[0] not in _NUMBER_STARTS:
        return Tag.STR, text
    if text[4:5] == "-" and (moment := _timestamp(text)):
        return Tag.TIMESTAMP, moment
    if text[0] == "." and not _FRACTION.fullmatch(text):
        return Tag.STR, text
    digits = text.replace("_", "")
    if digits.startswith(("0b-", "0b+", "0o-", "0o+")):  # Go also takes a sign after these prefixes
        digits = digits[2] + digits[:2] + digits[3:]
    if match := _INTEGER.fullmatch(digits):
        group = match.lastindex or 5
        number = int(match[1] + match[group], (16, 2, 8, 10)[group - 2])
        if -(2**63) <= number < 2 ** (63 if match[1] else 64):
            return Tag.INT, number
    if _FLOAT.fullmatch(digits) and math.isfinite(fraction := float(digits)):
        return Tag.FLOAT, fraction
    return Tag.STR, text


def _timestamp(text: str) -> str | None:
    match = _TIMESTAMP.fullmatch(text)
    if not match:
        return None
    year, month, day, hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3, 5, 6, 7))
    separator, fraction, zone = match.group(4, 8, 9)
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    days = (31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    if not (1 <= month <= 12 and 1 <= day <= days[month - 1] and hour < 24 and minute < 60 and second < 60):
        return None
    if (separator in ("T", "t")) != bool(zone):
        return None
    if not zone or zone[1:] in ("", "00:00"):
        zone = "Z"
    elif int(zone[1:3]) > 23 or int(zone[4:]) > 59:
        return None
    fraction = f".{(fraction or '')[:9]}".rstrip("0").rstrip(".")
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"


def is_typed_in_yaml11(text: str) -> bool:
    """Whether Kubernetes would read this text, unquoted, as a number, a boolean or null."""
    return text in OLD_BOOLEANS or (text != "" and resolve(text)[0] not in (Tag.STR, Tag.TIMESTAMP))


def needs_quotes(text: str) -> bool:
    """Whether any YAML version would read this text, unquoted, as something other than a string."""
    if text in _WORDS or text in OLD_BOOLEANS:
        return True
    return text[0] in _NUMBER_STARTS and (resolve(text)[0] is not Tag.STR or bool(_SEXAGESIMAL.fullmatch(text)))


def json_number(number: float) -> int | float:
    """Returns a float after its trip through JSON, where `1.0` and `1` are one number."""
    if not math.isfinite(number):
        raise ValueError("JSON has no infinity and no NaN")
    if number.is_integer() and abs(number) < 1e21:
        whole = int(format_float(number, exponent_from=21))
        if -(2**63) <= whole < 2**64:
            return whole
    return number


def format_float(number: float, *, exponent_from: int = 6, exponent_below: int = -4) -> str:
    """Returns the shortest digits that read back exactly. The defaults give Go's `g` format."""
    mantissa, _, power = repr(abs(number)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    point = len(digits) - len(fraction) + int(power or 0)
    digits = digits.rstrip("0")
    sign = "-" if math.copysign(1, number) < 0 else ""
    if not digits:
        return sign + "0"
    if not exponent_below <= point - 1 < exponent_from:
        return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{point - 1:+03}"
    if point <= 0:
        return f"{sign}0.{'0' * -point}{digits}"
    if point >= len(digits):
        return sign + digits.ljust(point, "0")
    return f"{sign}{digits[:point]}.{digits[point:]}"


def format_float32(number: float) -> str:
    """Prints a float as Kubernetes does where it wants a string: rounded to single precision."""
    import struct

    def single(value: float) -> bytes:
        return struct.pack("f", value)

    if abs(number) > 3.4e38:
        return format_float(number)
    candidates = (float(f"{number:.{places}e}") for places in range(17))
    return format_float(next(short for short in candidates if single(short) == single(number)))
