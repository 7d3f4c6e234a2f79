"""The one formula for waiting longer after each failed attempt."""

# Far beyond any longest delay, and small enough for a float.
_MOST_DOUBLINGS = 40


def backoff(attempt: int, first: float, longest: float) -> float:
    """Returns the delay after an attempt, counted from 0: `first`, doubled each time, up to `longest`."""
    return min(first * 2.0 ** min(attempt, _MOST_DOUBLINGS), longest)
