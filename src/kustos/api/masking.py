"""Hide secret values in text that other programs wrote, such as an API server's or a parser's errors."""

import base64
import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

MASK = "***"

# How much evidence a match needs grows as the value shrinks. Hiding every "1" or "true" would ruin a message,
# and the holes in known words would spell the value out.
_ANYWHERE = 6  # from this length a value is hidden wherever it stands
_AS_WORD = 4  # from this length, where it is not part of a longer word or number; below, only where quoted as a value
_RUN = 16  # so many characters of a long value are hidden, whatever was cut off around them
_SHORT_TEXT = 300
_LONGEST_PASSWORD = 256  # a longer value is taken for a file, whose single words say little
_KEYWORDS = frozenset({"true", "false", "null", "none"})

_QUOTES = "\"'`"
_VALUE_LEAD = re.compile(r"(?:[Vv]alue:? ?|got:? |number |found:? |=)\Z")
_ELLIPSIS = re.compile(r"[\"'`]([^\"'`\n]+?) ?(?:\.\.\.|…)")
_QUOTED = re.compile(r"""(?=["'`]([^"'`\\\n]+)\\?["'`])""")
_LIKE_SYNTAX = re.compile(r"^\s*[*&!{\[]|: ")
_GO_ESCAPED = re.compile(r"[^ !#-\[\]-~]")
_GO_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))
_GO_JSON_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}

Span = tuple[int, int]


class Masker:
    """An immutable set of secret values. Their spellings are worked out on use, so one is cheap to keep.

    It is `partial` where live objects may hold secrets that it does not know, as after a rotation. One that has any
    values always is.
    """

    __slots__ = ("_values", "partial")

    def __init__(self, values: Iterable[str] = (), partial: bool = False) -> None:
        self._values = frozenset(value for value in values if value.strip())
        self.partial = partial or bool(self._values)

    def mask(self, text: str) -> str:
        """Returns `text` with each secret, in any spelling that we know, replaced by `***`."""
        if not self._values or not text:
            return text
        known = _prepare(self._values)
        spans = [span for spelling in known.spellings if spelling in text for span in _occurrences(text, spelling)]
        spans += _abbreviations(text, known.spellings)
        spans += _quoted_parts(text, known.like_syntax)
        spans += _fragments(text, known.long)
        return _blank(text, spans)

    def __or__(self, other: "Masker") -> "Masker":
        if not (self._values and other._values):
            return self if self._values or not other.partial else other
        return Masker(self._values | other._values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Masker) and (self._values, self.partial) == (other._values, other.partial)

    def __hash__(self) -> int:
        return hash(self._values)

    def __reduce__(self) -> tuple[type["Masker"], tuple[list[str], bool]]:
        return Masker, (sorted(self._values), self.partial)

    def __repr__(self) -> str:
        return f"Masker(<{len(self._values)} values>)"

    @property
    def size(self) -> int:
        """The characters held, for caches that are bounded in bytes."""
        return sum(map(len, self._values))


_current: ContextVar[Callable[[], Masker]] = ContextVar("masker", default=Masker)


@contextmanager
def masking_with(masker: Callable[[], Masker]) -> Iterator[None]:
    """Sets what `current_masker` returns inside, for log lines that a lower tier writes by itself."""
    token = _current.set(masker)
    try:
        yield
    finally:
        _current.reset(token)


def current_masker() -> Masker:
    return _current.get()()


class _Prepared(NamedTuple):
    spellings: frozenset[str]
    long: str
    """The long values' spellings, joined."""
    like_syntax: str
    """The passwords that a parser may take apart, joined."""


@lru_cache(maxsize=4)  # Many messages are masked in a row, but spellings are too large to keep for every masker.
def _prepare(values: frozenset[str]) -> _Prepared:
    whole = {spelling for value in values for spelling in _spellings(value)}
    lines = {line for value in values for line in map(str.strip, value.splitlines()) if len(line) >= _AS_WORD}
    quoted_lines = {spelling for line in lines if len(line) < _RUN for spelling in _quoted(line)}
    return _Prepared(
        frozenset(whole | lines | quoted_lines),
        "\0".join(spelling for spelling in whole if len(spelling) > _RUN),
        "\n".join(value for value in values if len(value) <= _LONGEST_PASSWORD and _LIKE_SYNTAX.search(value)),
    )


def _spellings(value: str) -> Iterator[str]:
    raw = _to_bytes(value)
    yield base64.b64encode(raw).decode()
    texts = {value, value.strip(), value.replace("\n", "")}  # substitution drops newlines
    if len(value) >= _ANYWHERE:
        yield from _embedded_base64(raw)
    if _AS_WORD <= len(raw) <= _LONGEST_PASSWORD:
        yield ", ".join(map(hex, raw))  # Go's %#v of bytes
        yield " ".join(map(str, raw))  # and its %v
        yield quote(raw, safe="")
    if _ANYWHERE <= len(value) <= _LONGEST_PASSWORD:
        texts.update((value.lower(), value.upper()))  # ${var,,} and ${var^^}
    for text in texts:
        yield text
        if not (text.isascii() and text.isalnum()):
            yield from _quoted(text)


def _quoted(text: str) -> Iterator[str]:
    as_json = json.dumps(text, ensure_ascii=False)[1:-1]
    for once in {as_json, as_json.translate(_GO_JSON_ESCAPES), _go_quote(text)}:
        yield once
        yield _go_quote(once)  # the API server quotes whole JSON bodies
    yield json.dumps(text)[1:-1]
    yield repr(text)[1:-1]
    yield text.replace("'", "''")


def _go_quote(text: str) -> str:
    return _GO_ESCAPED.sub(_go_escape, text)


def _go_escape(match: re.Match[str]) -> str:
    char = match.group()
    code = ord(char)
    if char in _GO_ESCAPES:
        return "\\" + _GO_ESCAPES[char]
    if char.isprintable():
        return char
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _to_bytes(value: str) -> bytes:
    try:
        return value.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return value.encode("utf-8", "replace")


def _embedded_base64(raw: bytes) -> Iterator[str]:
    """Yields what the value becomes inside a longer base64 text, at each of the three alignments."""
    for skip in range(3):
        whole_groups = (len(raw) - skip) // 3 * 3
        if whole_groups >= _ANYWHERE:
            yield base64.b64encode(raw[skip : skip + whole_groups]).decode()


def _occurrences(text: str, spelling: str) -> Iterator[Span]:
    start = text.find(spelling)
    while start >= 0:
        end = start + len(spelling)
        if len(spelling) < _AS_WORD or spelling.lower() in _KEYWORDS:
            found = _is_quoted_value(text, start, end)
        else:
            found = len(spelling) >= _ANYWHERE or _is_word(text, start, end)
        if found:
            yield start, end
        start = text.find(spelling, end if found else start + 1)


def _is_word(text: str, start: int, end: int) -> bool:
    def joined(at: int) -> bool:
        pair = text[at - 1 : at + 1] if 0 < at < len(text) else ""
        return pair.isalpha() or pair.isdigit()

    return not joined(start) and not joined(end)


def _is_quoted_value(text: str, start: int, end: int) -> bool:
    before, after = text[max(0, start - 8) : start], text[end : end + 2].removeprefix("\\")
    if not before and not after:
        return True
    if before and before[-1] in _QUOTES and after[:1] == before[-1]:
        return True
    return bool(_VALUE_LEAD.search(before)) and not after[:1].isalnum()


def _abbreviations(text: str, spellings: frozenset[str]) -> Iterator[Span]:
    """Yields quoted openings of a secret, as in go-yaml's "cannot unmarshal !!str `hunter2...`"."""
    for match in _ELLIPSIS.finditer(text):
        opening = match.group(1).rstrip("\ufffd")  # the cut may split a character
        if any(spelling.startswith(opening) for spelling in spellings):
            yield match.span(1)


def _quoted_parts(text: str, passwords: str) -> Iterator[Span]:
    """Yields what a parser picks out of a password that it took for syntax, as in "unknown anchor 'hunter2'"."""
    for match in _QUOTED.finditer(text) if passwords else ():
        part = match.group(1)
        if (part if len(part) >= _ANYWHERE else f"*{part}") in passwords:
            yield match.span(1)


def _fragments(text: str, secrets: str) -> Iterator[Span]:
    """Yields the runs that the text shares with a secret.

    Each holds a half-run that starts at a multiple of its length.
    """
    half = _RUN // 2
    runs: Container[str] = secrets
    halves: Container[str] = secrets
    if secrets and len(text) > _SHORT_TEXT:  # searching the secrets for each piece would take too long
        in_text = {text[at : at + half] for at in range(len(text))}
        near = {
            secrets[max(0, at - half) : at + _RUN]
            for at in range(0, len(secrets), half)
            if secrets[at : at + half] in in_text
        }
        runs = {excerpt[at : at + _RUN] for excerpt in near for at in range(half + 1)}
        halves = in_text
    for at in range(0, len(text) - half + 1, half) if secrets else ():
        if text[at : at + half] in halves:
            for start in range(max(0, at - half + 1), min(at, len(text) - _RUN) + 1):
                if (run := text[start : start + _RUN]) in runs and len(run.strip()) >= half:
                    yield start, start + _RUN


def _blank(text: str, spans: list[Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += (text[done:start], MASK)
        done = max(done, end)
    return "".join(parts) + text[done:]
