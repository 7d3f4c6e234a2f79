"""Version ranges as helm reads them. They differ from npm's and from Python's in commas, `!=` and pre-releases."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kustos.charts.errors import ReleaseFailed

_SUFFIX = r"(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_VERSION = re.compile(rf"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?{_SUFFIX}")
_PART = r"([0-9]+|[xX*])"
_TERM = re.compile(rf"(!=|>=|=>|<=|=<|~>|[=<>~^]?)v?{_PART}(?:\.{_PART})?(?:\.{_PART})?{_SUFFIX}")


class Version(NamedTuple):
    """Tuples of this type sort as versions do."""

    numbers: tuple[int, ...]
    stable: bool
    prerelease: tuple[tuple[bool, int, str], ...]


def _version(numbers: Iterable[int], prerelease: str | None) -> Version:
    parts = prerelease.split(".") if prerelease else ()
    ranked = tuple((False, int(part), "") if part.isdecimal() else (True, 0, part) for part in parts)
    return Version((*numbers, 0, 0, 0)[:3], not prerelease, ranked)


def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text)
    return _version((int(part or 0) for part in match.groups()[:3]), match[4]) if match else None


class _Term(NamedTuple):
    operator: str
    bound: Version
    given: int
    """How many numbers stand before the first wildcard or the end."""

    def allows(self, version: Version) -> bool:
        def shares(count: int) -> bool:
            return version.numbers[:count] == self.bound.numbers[:count]

        inside = version == self.bound if self.given == 3 else shares(self.given)
        match self.operator:
            case "!=":
                return not inside
            case ">":
                return version > self.bound and not (inside and self.given)
            case ">=" | "=>":
                return version >= self.bound
            case "<":
                return version < self.bound
            case "<=" | "=<":
                return version <= self.bound or inside
            case "~" | "~>":
                anything = self.given == 3 and not any(self.bound.numbers)
                return version >= self.bound and (anything or shares(min(self.given, 2)))
            case "^":
                leading = next((at + 1 for at, number in enumerate(self.bound.numbers) if number), 3)
                return version >= self.bound and shares(min(self.given, leading))
        return inside and version >= self.bound


def _terms(alternative: str, whole: str) -> list[_Term]:
    alternative = re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", alternative)
    terms = []
    for word in re.split(r"[\s,]+", re.sub(r"(?<=[=<>~^])\s+", "", alternative).strip()):
        if not (match := _TERM.fullmatch(word)):
            raise ReleaseFailed(f"{whole!r} is not a version or a range of versions")
        parts = match.groups()[1:4]
        given = next((at for at, part in enumerate(parts) if not (part and part.isdecimal())), 3)
        terms.append(_Term(match[1], _version(map(int, parts[:given]), match[5]), given))
    return terms


def matching(wanted: str, candidates: Iterable[str]) -> list[str]:
    """Returns the candidates in the range, newest first. Only a range that names a pre-release takes any."""
    alternatives = [_terms(each, wanted) for each in (wanted or "*").split("||")]
    found = {
        text: version
        for text in candidates
        if (version := parse_version(text))
        for terms in alternatives
        if (version.stable or not all(term.bound.stable for term in terms))
        and all(term.allows(version) for term in terms)
    }
    return sorted(found, key=found.__getitem__, reverse=True)
