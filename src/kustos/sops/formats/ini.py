"""INI in go-ini's dialect. A section's comment is its first entry, and a key's comment follows the key."""

import re
from collections.abc import Iterator

from kustos.sops.errors import SopsError
from kustos.sops.formats.flat import flat_text
from kustos.sops.tree import Branch, Comment, to_bytes

_DEFAULT = "DEFAULT"
_KEY = re.compile(r'(?:"""(.*?)"""|`(.*?)`|"(.*?)")[^=:]*[=:]|([^=:]+)[=:]')
_COMMENT = re.compile("[#;]")

Lines = Iterator[tuple[int, str]]


def read(text: str) -> list[Branch]:
    section = Branch([])
    document = Branch([(_DEFAULT, section)])
    comments: list[str] = []
    lines = enumerate(text.split("\n"), 1)
    for number, raw in lines:
        line = raw.lstrip()
        if not line:
            continue
        if line[0] in "#;":
            comments.append(line + "\n")
            continue
        if line[0] == "[":
            name, bracket, rest = line[1:].rpartition("]")
            if not (bracket and name):
                raise SopsError(f"line {number}: invalid INI: a section's name is empty or not closed")
            section = Branch([])
            document.entries.append((name, section))
            comments.append(_split_comment(rest)[1])
        elif match := _KEY.match(line):
            value, comment = _value(line[match.end() :].lstrip(), number, lines)
            section.entries.append((match.group(match.lastindex or 0).strip(), value))
            comments.append(comment)
        else:
            raise SopsError(f"line {number}: invalid INI: no '='")
        if comment := "".join(comments).strip():
            section.entries.append(Comment(comment.lstrip(comment[0] + " ")))
        comments.clear()
    return [document]


def _split_comment(text: str) -> tuple[str, str]:
    start = match.start() if (match := _COMMENT.search(text)) else len(text)
    return text[:start].strip(), text[start:]


def _value(text: str, number: int, lines: Lines) -> tuple[str, str]:
    """Returns a value and the comment after it. Quoted and continued values use up further lines."""
    for quote in ('"""', "`"):
        if text.startswith(quote):
            parts = [text.removeprefix(quote)]
            while quote not in parts[-1]:
                if (following := next(lines, None)) is None:
                    raise SopsError(f"line {number}: invalid INI: a quote is not closed")
                parts.append(following[1])
            return "\n".join(parts).rpartition(quote)[0], ""
    text = text.rstrip()
    if text.endswith("\\"):
        parts = [text]
        while parts[-1].endswith("\\"):
            parts[-1:] = parts[-1][:-1], next(lines, (0, ""))[1].strip()
        return "".join(parts), ""
    value, comment = _split_comment(text)
    quoted = len(value) >= 2 and value[0] in "'\"" and value.find(value[0], 1) == len(value) - 1
    return value[1:-1] if quoted else value, comment


def write(documents: list[Branch]) -> str:
    sections = [pair for document in documents for pair in document.pairs()]
    lines: list[str] = []
    for index, (name, section) in enumerate(sections):
        if not isinstance(section, Branch):
            raise SopsError(f"INI cannot hold '{name}' outside a section")
        if section.entries and isinstance(section.entries[0], Comment):
            lines += _comment_lines(section.entries[0].text)
        keys = _key_lines(section)
        if index or name.upper() != _DEFAULT:
            lines.append(f"[{name}]")
        elif not keys:
            continue
        lines += keys
        if index < len(sections) - 1:
            lines.append("")
    return "".join(line + "\n" for line in lines)


def _key_lines(section: Branch) -> list[str]:
    values: dict[str, str] = {}
    comments: dict[str, str] = {}
    key = None
    for entry in section.entries:
        if not isinstance(entry, Comment):
            key, value = _quote_key(entry[0]), entry[1]
            if isinstance(value, Branch | list | Comment):
                raise SopsError(f"INI cannot hold the nested value of '{entry[0]}'")
            values[key] = _quote_value(flat_text(value))
        elif key is not None:
            comments[key] = entry.text
    width = max((len(to_bytes(key)) for key in values), default=0)
    lines = []
    for key, text in values.items():
        lines += _comment_lines(comments.get(key, "").strip())
        lines.append(f"{key}{' ' * (width - len(to_bytes(key)))} = {text}")
    return lines


def _comment_lines(comment: str) -> list[str]:
    lines = filter(None, comment.split("\n"))
    return [f"{line[0]} {line[1:].strip()}" if line[0] in "#;" else f"; {line}" for line in lines]


def _quote_key(key: str) -> str:
    if any(char in key for char in '"=:'):
        return f"`{key}`"
    return f'"""{key}"""' if "`" in key else key


def _quote_value(value: str) -> str:
    if "\n" in value or "`" in value:
        return f'"""{value}"""'
    if _COMMENT.search(value):
        return f"`{value}`"
    return value if value == value.strip() else f'"{value}"'
