"""Documents from libyaml's events, with limits on size, nesting and alias expansion."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    MarkedYAMLError,
    ScalarEvent,
    SequenceEndEvent,
)
from yaml.cyaml import CBaseLoader
from yaml.reader import ReaderError

from kustos.yamlio.errors import YamlError
from kustos.yamlio.nodes import (
    STRING_TYPES,
    BadKey,
    FlowList,
    FlowMapping,
    Node,
    Null,
    Unquoted,
    copy,
    is_repeat,
    measure,
    scalar,
    tag_of,
    text_of,
    to_plain,
)
from kustos.yamlio.scalars import OLD_BOOLEANS, Tag, format_float32, json_number, resolve

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_BYTES = 32 * 2**20

_SEPARATOR = re.compile(rb"\n---([^\n]*)\n")
_TAGS = {f"tag:yaml.org,2002:{tag}": tag for tag in Tag if tag}


def load_all(data: bytes | str, name: str) -> list[Any]:
    """Returns the documents that are not empty, typed as kustomize types resources: `yes` is a string."""
    documents = []
    for line, node in load_nodes(data, name):
        try:
            documents.append(to_plain(node))
        except YamlError as error:
            raise YamlError(error.problem, name, error.line or line) from None
    return documents


def load_all_yaml11(data: bytes | str, name: str) -> list[Any]:
    """Returns the documents that are not empty, typed as Kubernetes types them: `yes` is true, the last
    duplicate wins.
    """
    return [value for _, value in _Yaml11Composer(name).documents(data) if value is not None]


def load_first_yaml11(data: bytes | str, name: str, *, keep_unquoted: bool = False) -> Any:
    """Returns the first document alone, as kustomize reads its own configuration; None if it is empty."""
    composer = _Yaml11Composer(name)
    composer.keep_unquoted = keep_unquoted
    return composer.document(to_utf8(data, name))[1]


def load_json(data: bytes | str, name: str) -> Any:
    data = to_utf8(data, name)
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        problem, _, offset = str(error).removesuffix(")").partition(" (byte ")
        line = data.count(b"\n", 0, int(offset)) + 1 if offset.isdigit() else None
        raise YamlError("not valid UTF-8" if isinstance(error, UnicodeError) else problem, name, line) from None


def load_nodes(data: bytes | str, name: str, spend: Callable[[int], None] | None = None) -> list[tuple[int, Node]]:
    """Returns the documents that are not empty, as nodes, each with its first line.

    `spend` hears of each alias's size.
    """
    found = _Composer(name, spend).documents(data)
    return [(line, node) for line, node in found if node is not None and type(node) is not Null]


def to_utf8(data: bytes | str, name: str) -> bytes:
    if len(data) > MAX_BYTES:
        raise YamlError(f"larger than the limit of {MAX_BYTES >> 20} MiB", name)
    try:
        if isinstance(data, str):
            data = data.encode()
        elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
    except UnicodeError as error:
        raise YamlError(f"not valid Unicode: {getattr(error, 'reason', '')}", name) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" not in data:
        return data
    return data.replace(b"\r\n" if b"\n" in data else b"\r", b"\n")


class _Composer:
    """Builds nodes. The loop over a mapping is the engine's hottest, so its common cases are written in line."""

    string_types = STRING_TYPES
    flow_mapping: Callable[[], dict[str, Node]] = FlowMapping
    flow_list: Callable[[], list[Node]] = FlowList

    def __init__(self, name: str, spend: Callable[[int], None] | None = None) -> None:
        self.spend = spend
        self.name = name
        self.first_line = 1
        self.anchors: dict[str, Node] = {}
        self.aliased = 0
        self.known_keys: dict[str, str] = {}
        self.known_values: dict[str, Node] = {}
        self.next_event: Any = None

    def documents(self, data: bytes | str) -> Iterator[tuple[int, Node]]:
        """Yields each document with its first line.

        Kustomize and kubectl cut the text at `---` lines, and read one document from each piece.
        """
        data = to_utf8(data, self.name)
        start = 0
        for separator in _SEPARATOR.finditer(data):
            piece = data[start : separator.start() + 1]
            yield self.document(piece)
            self.first_line += piece.count(b"\n")
            if separator[1].strip()[:1] not in (b"", b"#"):
                raise YamlError("only a comment may follow '---' on its line", self.name, self.first_line)
            self.first_line += 1
            start = separator.end()
        yield self.document(data[start:])

    def document(self, text: bytes) -> tuple[int, Node]:
        self.anchors = {}
        self.next_event = CBaseLoader(text).get_event
        try:
            self.next_event()
            if type(self.next_event()) is not DocumentStartEvent:
                return self.first_line, None
            event = self.next_event()
            node = self.node(event, 0)
            self.next_event()
        except MarkedYAMLError as error:
            line = self.first_line + (error.problem_mark.line if error.problem_mark else 0)
            problem = str(error.problem)
            if "cannot start any token" in problem:
                problem = "found a tab, or one of @ ` %, where a key or a value should start"
            elif error.context and error.context_mark:
                problem += f" ({error.context} from line {self.first_line + error.context_mark.line})"
            raise YamlError(problem, self.name, line) from None
        except ReaderError as error:
            raise YamlError(error.reason, self.name, self.first_line + text.count(b"\n", 0, error.position)) from None
        except UnicodeError:
            raise YamlError("a tag is not valid UTF-8", self.name, self.first_line) from None
        return self.first_line + event.start_mark.line, node

    def error(self, problem: str, event: Any) -> YamlError:
        return YamlError(problem, self.name, self.first_line + event.start_mark.line)

    def node(self, event: Any, depth: int) -> Node:
        kind = type(event)
        if kind is AliasEvent:
            return self.alias(event, depth)
        if event.anchor:
            self.anchors.pop(event.anchor, None)
        if kind is ScalarEvent:
            node = self.scalar(event)
        elif kind is MappingStartEvent:
            node = self.mapping(event, depth + 1)
        else:
            node = self.sequence(event, depth + 1)
        if event.anchor:
            self.anchors.setdefault(event.anchor, node)
        return node

    def mapping(self, start: Any, depth: int) -> dict[str, Node]:
        if depth > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels", start)
        next_event, known_key, known_value = self.next_event, self.known_keys.get, self.known_values.get
        result = self.flow_mapping() if start.flow_style else {}
        inherited: dict[str, Node] | None = None
        while True:
            event = next_event()
            kind = type(event)
            if kind is MappingEndEvent:
                if inherited:
                    result |= {name: value for name, value in inherited.items() if name not in result}
                return result
            key = known_key(event.value) if kind is ScalarEvent and not event.anchor else None
            if key is None or key in result:
                if kind is ScalarEvent and event.value == "<<" and not event.style:
                    inherited = self.merge(result, inherited, event, depth)
                    continue
                key = self.key(event, result, depth)
            event = next_event()
            kind = type(event)
            if event.anchor:
                value = self.node(event, depth)
            elif kind is ScalarEvent:
                value = None if event.style or event.tag else known_value(event.value)
                if value is None:
                    value = self.scalar(event)
            elif kind is MappingStartEvent:
                value = self.mapping(event, depth + 1)
            else:
                value = self.sequence(event, depth + 1)
            result[key] = value

    def sequence(self, start: Any, depth: int) -> list[Node]:
        if depth > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels", start)
        result = self.flow_list() if start.flow_style else []
        while type(event := self.next_event()) is not SequenceEndEvent:
            result.append(self.node(event, depth))
        return result

    def scalar(self, event: Any) -> Node:
        if event.tag and event.tag != "!":
            return self.tagged(event)
        if event.style:
            return self.string_types[event.style](event.value)
        return self.unquoted(event)

    def tagged(self, event: Any) -> Node:
        return scalar(event.value, _TAGS.get(event.tag, Tag.STR))

    def unquoted(self, event: Any) -> Node:
        text = event.value
        tag = resolve(text)[0]
        if tag is Tag.STR:
            node = self.known_values[text] = Unquoted(text) if "${" in text else text
            return node
        node = self.known_values[text] = scalar(text, tag)
        return node

    def key(self, event: Any, mapping: dict[str, Node], depth: int) -> Any:
        node = self.node(event, depth)
        if isinstance(node, (dict, list)):
            raise self.error("a key must be a scalar, not a mapping or a list", event)
        key = str(text_of(node))
        if key in mapping:
            return BadKey(key, self.error(f"the key {key!r} is repeated", event), repeated=True)
        if tag_of(node) is not Tag.STR and depth > 1 and key:
            return BadKey(key, self.error(f"the key {key} is not a string; put it in quotes", event), repeated=False)
        if type(node) is str and type(event) is ScalarEvent and not event.tag and key != "<<":
            self.known_keys[key] = key
        return key

    def merge(self, own: dict[str, Node], earlier: dict[str, Node] | None, event: Any, depth: int) -> dict[str, Node]:
        if earlier is not None:
            raise self.error("the merge key '<<' is repeated", event)
        return self.merge_sources(event, depth)

    def merge_sources(self, event: Any, depth: int) -> dict[str, Node]:
        value = self.node(self.next_event(), depth)
        merged: dict[str, Node] = {}
        for source in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(source, dict):
                raise self.error("'<<' takes a mapping or a list of mappings", event)
            merged.update(source)
        return {key: item for key, item in merged.items() if not is_repeat(key)}

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            raise self.error("an alias names an anchor that is not defined above it", event)
        size, height = measure(self.anchors[event.anchor])
        self.aliased += size
        if self.aliased > MAX_ALIASED_BYTES:
            raise self.error(f"aliases expand past the limit of {MAX_ALIASED_BYTES >> 20} MiB", event)
        if depth + height > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        if self.spend:
            self.spend(size)
        return copy(self.anchors[event.anchor])


class _Yaml11Composer(_Composer):
    """Builds plain values, as sigs.k8s.io/yaml does."""

    string_types = dict.fromkeys(STRING_TYPES, str)
    flow_mapping, flow_list = dict, list
    keep_unquoted = False

    def tagged(self, event: Any) -> Any:
        tag = _TAGS.get(event.tag, Tag.STR)
        if tag is Tag.BOOL and event.value in OLD_BOOLEANS:
            return OLD_BOOLEANS[event.value]
        try:
            return to_plain(scalar(event.value, tag))
        except YamlError as error:
            raise self.error(error.problem, event) from None

    def unquoted(self, event: Any) -> Any:
        text = event.value
        tag, value = resolve(text)
        if tag in (Tag.STR, Tag.TIMESTAMP):
            value = Unquoted(text) if self.keep_unquoted and "${" in text else OLD_BOOLEANS.get(text, text)
        elif tag is Tag.FLOAT:
            try:
                value = json_number(value)
            except ValueError as error:
                raise self.error(str(error), event) from None
        self.known_values[text] = value
        return value

    def key(self, event: Any, mapping: dict[str, Node], depth: int) -> str:
        key = self.node(event, depth)
        if key is None or isinstance(key, (dict, list)):
            raise self.error("a key must be a string, a number or a boolean", event)
        if type(key) is str and type(event) is ScalarEvent and event.implicit[0] and key != "<<":
            self.known_keys[key] = key
        return format_float32(key) if type(key) is float else str(text_of(key))

    def merge(self, own: dict[str, Node], earlier: dict[str, Node] | None, event: Any, depth: int) -> dict[str, Node]:
        own.update(self.merge_sources(event, depth))  # here a merge overrides the keys above it
        return {}
