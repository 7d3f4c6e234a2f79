"""Shell patterns, matched against every prefix of a text in one pass, so that none can take exponential time."""

import re
from collections.abc import Callable, Iterator

_MEMBER = r"(?:\\.|[^\\\]-])"
_RANGE = re.compile(rf"({_MEMBER})(?:-({_MEMBER}))?", re.DOTALL)
_TOKEN = re.compile(rf"\*+|\[(\^?+)((?:{_MEMBER}(?:-{_MEMBER})?+)++)\]|\\.|[^\[\\]", re.DOTALL)

_Step = Callable[[str], bool] | None  # None is a star


def matching_prefixes(pattern: str, text: str) -> Iterator[int]:
    """Yields the lengths of the non-empty prefixes that match, shortest first. A malformed pattern matches nothing."""
    steps = _compile(pattern)
    if steps is None:
        return

    def past_stars(states: set[int]) -> set[int]:
        return states | {state + 1 for state in states if state < len(steps) and steps[state] is None}

    states = past_stars({0})
    for length, character in enumerate(text, 1):
        waiting = [(state, steps[state]) for state in states if state < len(steps)]
        states = past_stars({at if step is None else at + 1 for at, step in waiting if step is None or step(character)})
        if not states:
            return
        if len(steps) in states:
            yield length


def _compile(pattern: str) -> list[_Step] | None:
    steps: list[_Step] = []
    position = 0
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None:
            return None
        steps.append(_step(token))
        position = token.end()
    return steps


def _step(token: re.Match[str]) -> _Step:
    if token[0].startswith("*"):
        return None
    if token[0] == "?":
        return lambda _: True
    if token[2] is None:
        return token[0][-1].__eq__
    ranges = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(token[2])]
    return lambda character: any(low <= character <= high for low, high in ranges) != bool(token[1])
