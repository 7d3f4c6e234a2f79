"""YAML with its comments. libyaml drops them, so they are picked from the text between its scalars."""

import base64
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from kustos.sops.errors import SopsError
from kustos.sops.tree import MAX_DEPTH, Branch, Comment, Node, Scalar, Timestamp, to_text
from kustos.yamlio.scalars import Tag, resolve

_LINE_BREAK = re.compile("[\n\r\x85\u2028\u2029]")
_COMMENT = re.compile("(?<![^ \t\n\r\x85\u2028\u2029])#([^\n\r\x85\u2028\u2029]*)")
_TAG_PREFIX = "tag:yaml.org,2002:"
_MAX_ALIASED_CHARACTERS = 5 << 20


class _Remark(NamedTuple):
    start: int
    line: int
    column: int
    own_line: bool
    text: str


def read(text: str) -> list[Branch]:
    text = text.replace("\r\n", "\n")
    try:
        return list(_Reader(text).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SopsError(f"line {line}: invalid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError):
        raise SopsError("invalid YAML: it holds control characters, or is not UTF-8") from None


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._line_starts = [0, *(match.end() for match in _LINE_BREAK.finditer(text))]
        self._events: deque[Any] = deque(_events(text))
        self._remarks = deque(self._find_remarks() if "#" in text else ())
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._aliased = 0

    def documents(self) -> Iterator[Branch]:
        while self._events:
            if isinstance(self._events.popleft(), yaml.DocumentStartEvent):
                first = self._events[0]
                node = self._node()
                if not (node is None or isinstance(node, Branch)):
                    raise _error(first, "a document is not a mapping")
                document = node or Branch([])
                document.entries += self._comments_before(self._events[0])
                yield document

    def _node(self) -> Node:
        event = self._events.popleft()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        aliased = self._aliased
        value: Node
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        else:
            column = 0 if event.flow_style else event.start_mark.column
            value = self._mapping(column) if isinstance(event, yaml.MappingStartEvent) else self._sequence(column)
        if event.anchor:
            written = self._offset(self._events[0].start_mark) - self._offset(event.start_mark)
            self._anchors[event.anchor] = value, written + self._aliased - aliased
        return value

    def _alias(self, event: Any) -> Node:
        if event.anchor not in self._anchors:
            raise _error(event, "an alias has no anchor before it")
        node, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > _MAX_ALIASED_CHARACTERS:
            raise _error(event, "aliases expand to too much")
        return node

    def _mapping(self, column: int) -> Branch:
        branch, seen = Branch([]), set()
        while not isinstance(event := self._events[0], yaml.MappingEndEvent):
            branch.entries += self._comments_before(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise _error(event, "a key is not a string")
            self._node()
            if event.value in seen:
                raise _error(event, f"key '{event.value}' is there twice")
            seen.add(event.value)
            branch.entries += self._comment_beside(self._events[0])
            branch.entries.append((event.value, self._node()))
        branch.entries += self._comments_before(self._events.popleft(), column)
        return branch

    def _sequence(self, column: int) -> list[Node]:
        items: list[Node] = []
        while not isinstance(event := self._events[0], yaml.SequenceEndEvent):
            items += self._comments_before(event)
            if isinstance(event, yaml.ScalarEvent):
                items += self._comment_beside(event)
            items.append(self._node())
        return [*items, *self._comments_before(self._events.popleft(), column)]

    def _comments_before(self, event: Any, column: int = 0) -> list[Comment]:
        """Returns the comments up to `event`, stopping at one that is indented less than `column`: an outer node's."""
        comments, remarks = [], self._remarks
        while remarks and remarks[0].start < self._offset(event.start_mark) and remarks[0].column >= column:
            comments.append(Comment(remarks.popleft().text))
        return comments

    def _comment_beside(self, value: Any) -> list[Comment]:
        """Returns a comment at the end of a scalar's line, or between a key and its collection."""
        if not self._remarks or (remark := self._remarks[0]).own_line:
            return []
        is_scalar = isinstance(value, yaml.ScalarEvent)
        if remark.start > self._offset(value.start_mark) and not (is_scalar and remark.line == value.start_mark.line):
            return []
        return [Comment(self._remarks.popleft().text, inline=is_scalar and bool(value.value or value.style))]

    def _offset(self, mark: Any) -> int:
        return (
            int(self._line_starts[mark.line] + mark.column) if mark.line < len(self._line_starts) else len(self._text)
        )

    def _find_remarks(self) -> Iterator[_Remark]:
        position = 0
        for event in self._events:
            if isinstance(event, yaml.ScalarEvent | yaml.StreamEndEvent):
                start: Any = event.start_mark
                end = self._offset(start)
                if getattr(event, "style", None) in ("|", ">"):  # its header may end in a comment
                    end = self._line_starts[min(start.line + 1, len(self._line_starts) - 1)]
                for match in _COMMENT.finditer(self._text, position, end):
                    line = bisect_right(self._line_starts, match.start()) - 1
                    lead = self._text[self._line_starts[line] : match.start()]
                    yield _Remark(match.start(), line, len(lead), not lead.strip(), match.group(1))
                position = self._offset(event.end_mark)


def _events(text: str) -> Iterator[Any]:
    depth = 0
    for event in yaml.parse(text.encode(), yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _error(event, f"nested more than {MAX_DEPTH} deep")
        yield event


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    explicit = (event.tag or "").removeprefix(_TAG_PREFIX)
    if explicit == Tag.BINARY:
        try:
            return to_text(base64.b64decode(text))
        except ValueError:
            raise _error(event, "a !!binary value is not base64") from None
    if explicit == Tag.STR or (event.style and not explicit):
        return text
    tag, value = resolve(text)
    if tag is Tag.INT and explicit == Tag.FLOAT:
        return float(value)
    return Timestamp(value) if tag is Tag.TIMESTAMP else value


def _error(event: Any, problem: str) -> SopsError:
    return SopsError(f"line {event.start_mark.line + 1}: invalid YAML: {problem}")
