"""Durations as Go writes them (`1h30m`, `250ms`), in seconds."""

import functools
import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h)")
LONGEST_DURATION = 2**63 / 1e9


@functools.lru_cache(maxsize=256)
def parse_duration(text: str) -> float:
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if unsigned == "0":
        return 0.0
    seconds, position = 0.0, 0
    while term := _TERM.match(unsigned, position):
        seconds += float(term[1]) * _UNITS[term[2]]
        position = term.end()
    if position == 0 or position < len(unsigned) or seconds >= LONGEST_DURATION:
        raise ValueError(f"invalid duration {text!r}: write it like 90s, 10m or 1h30m")
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    """Returns a duration as Go prints it, to the microsecond."""
    micros = round(abs(seconds) * 1e6)
    if micros == 0:
        return "0s"
    sign = "-" if seconds < 0 else ""
    if micros < 1000:
        return f"{sign}{micros}\u00b5s"
    if micros < 1_000_000:
        return f"{sign}{micros / 1000:g}ms"
    minutes, micros = divmod(micros, 60_000_000)
    hours, minutes = divmod(minutes, 60)
    whole = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{whole}{f'{micros / 1e6:.6f}'.rstrip('0').rstrip('.')}s"
