"""The grammar of `${...}`. Outside one, `$$` is a dollar and everything else, `$var` included, is text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_NESTING = 50
DEFAULT_OPERATORS = frozenset({"=", ":=", ":-", ":?", ":+"})
LENGTH = "length"

_DOLLAR = re.compile(r"\$[${]")
_HEAD = re.compile(r"\$\{(?:#(\w+)|(\w+)(:[-=?+]?|=|[,^]{1,2}|/[/#%]?|##?|%%?)?)")
_WORD = re.compile(r"(?:[^$}]|\$(?!\{))++")
_OFFSET = re.compile(r"(?:[^$}:]|\$(?!\{))++")
# Only the two halves of a replacement know escapes.
_ESCAPE = re.compile(r"\$(\$)|\\([/\\])")
_SOUGHT = re.compile(r"(?:\$\$|\\[/\\]|[^$/]|\$(?!\{))++")
_REPLACEMENT = re.compile(r"(?:\$\$|[^$}]|\$(?!\{))++")
_COLONS = re.compile(":+")
_SLASHES = re.compile("/+")


class SubstitutionError(Exception):
    """The message never quotes the text or a value, since either may be secret."""


class Expansion(NamedTuple):
    name: str
    operator: str
    arguments: tuple["str | Expansion", ...]
    source: str


def parse(text: str) -> Iterator[str | Expansion]:
    position = 0
    while dollar := _DOLLAR.search(text, position):
        if dollar[0] == "$$":
            yield text[position : dollar.end() - 1]
            position = dollar.end()
        else:
            yield text[position : dollar.start()]
            reader = _Reader(text, dollar.start())
            yield reader.expansion(0)
            position = reader.position
    yield text[position:]


class _Reader:
    def __init__(self, text: str, position: int) -> None:
        self.text = text
        self.position = position

    def expansion(self, depth: int) -> Expansion:
        if depth > MAX_NESTING:
            raise SubstitutionError(f"variables are nested more than {MAX_NESTING} deep")
        start = self.position
        head = self._take(_HEAD, "unable to parse variable name")
        name, operator = (head[1], LENGTH) if head[1] else (head[2], head[3] or "")
        arguments = tuple(self._arguments(operator, depth + 1))
        if not self._at_end():
            raise SubstitutionError("bad substitution" if operator else "missing closing brace")
        self.position += 1
        return Expansion(name, operator, arguments, self.text[start : self.position])

    def _arguments(self, operator: str, depth: int) -> Iterator[str | Expansion]:
        if operator in DEFAULT_OPERATORS:
            while not self._at_end():
                yield self._argument(_WORD, depth)
        elif operator == ":":
            yield self._argument(_OFFSET, depth)
            if not self._at_end():
                self._take(_COLONS, "bad substitution")
                yield self._argument(_WORD, depth)
        elif operator.startswith(("#", "%")):
            yield self._argument(_WORD, depth)
        elif operator.startswith("/"):
            yield self._argument(_SOUGHT, depth, escapes=True)
            self._take(_SLASHES, "bad substitution")
            if not self._at_end():
                yield self._argument(_REPLACEMENT, depth, escapes=True)

    def _argument(self, literal: re.Pattern[str], depth: int, *, escapes: bool = False) -> str | Expansion:
        if self.text.startswith("${", self.position):
            return self.expansion(depth)
        text = self._take(literal, "unable to parse substitution within function")[0]
        return _ESCAPE.sub(r"\1\2", text) if escapes else text

    def _take(self, pattern: re.Pattern[str], complaint: str) -> re.Match[str]:
        match = pattern.match(self.text, self.position)
        if match is None:
            raise SubstitutionError(complaint)
        self.position = match.end()
        return match

    def _at_end(self) -> bool:
        return self.text.startswith("}", self.position)
