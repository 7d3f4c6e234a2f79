"""Resource quantities in the spelling that Kubernetes gives them: 0.5 is 500m, and 1024Mi is 1Gi."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"([+-]?)0*([0-9]{0,99})(?:\.([0-9]{0,99}))?(?:([KMGTPE]i)|([numkMGTPE]?)|[eE]([+-]?[0-9]{1,3}))"
)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_NANO = 10**9


@lru_cache(maxsize=512)
def canonical_quantity(text: str) -> str:
    """Returns a quantity as the API server writes it. Raises ValueError for what is not a quantity."""
    match = _QUANTITY.fullmatch(text) if text else None
    if match is None:
        raise ValueError("not a quantity")
    sign, whole, fraction, binary, decimal, power = match.groups("")
    digits = (whole or "0") + fraction
    scale = (int(power) if power else _DECIMAL[decimal]) - len(fraction)
    steps = _BINARY.index(binary)
    # Kubernetes keeps the spelling of what passes its quick test for being canonical, such as +1 or 1.234.
    if binary:
        if not fraction and len(digits) + 3 * steps <= 14 and int(digits) % 8:
            return text
    elif len(digits) <= 18 and scale >= -9 and scale % 3 == 0 and whole and not digits.endswith("000"):
        return text
    nanos = math.ceil(int(digits) * Fraction(10) ** scale * 1024**steps * _NANO)
    if nanos == 0:
        return "0"
    return sign.strip("+") + (_binary(nanos) if binary else _decimal(nanos, as_power=bool(power)))


def _binary(nanos: int) -> str:
    amount, remainder = divmod(min(nanos, (2**63 - 1) * _NANO), _NANO)
    if remainder or amount < 1024:
        return _decimal(nanos, as_power=False)
    steps = 0
    while amount % 1024 == 0:
        amount, steps = amount // 1024, steps + 1
    return f"{amount}{_BINARY[steps]}"


def _decimal(amount: int, *, as_power: bool) -> str:
    exponent = -9
    while amount % 1000 == 0 and (as_power or exponent < _DECIMAL["E"]):
        amount, exponent = amount // 1000, exponent + 3
    return f"{amount}e{exponent}" if as_power and exponent else f"{amount}{_DECIMAL_SUFFIX[exponent]}"
