"""Values in dotenv and INI, which have only text."""

import math

from kustos.sops.tree import Scalar, Timestamp
from kustos.yamlio.scalars import format_float


def flat_text(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if not math.isfinite(value):
            return "NaN" if math.isnan(value) else f"{'+' if value > 0 else '-'}Inf"
        text = format_float(value).upper()
        return text if "." in text or "E" in text else f"{text}.0"
    if isinstance(value, Timestamp):
        return value.text[:19] + value.text[19:].lstrip(".0123456789")
    return "<nil>" if value is None else str(value)
