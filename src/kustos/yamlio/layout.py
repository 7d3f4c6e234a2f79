"""YAML inside a string, printed again after an edit as kustomize prints it.

Order, quoting, braces and comments stay. Indentation becomes two spaces, and blank lines go.
"""

import re
from typing import Any

import yaml

from kustos.yamlio.errors import YamlError
from kustos.yamlio.nodes import FLOW_TYPES, UNFIT_FOR_BLOCK, UNFIT_FOR_PLAIN, Node, Scalar, style_of, tag_of, text_of
from kustos.yamlio.reader import load_nodes
from kustos.yamlio.scalars import Tag, resolve
from kustos.yamlio.writer import double_quoted, literal_block

_NAME = "the text in the field"
_UNFIT_FOR_FLOW = re.compile(r"[,?:\[\]{}]|\A\Z")
_NEEDS_ESCAPES = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\U00010000-\U0010ffff]")


def parse_embedded(text: str) -> Node:
    documents = load_nodes(text, _NAME)
    return documents[0][1] if documents else ""


def inline_text(node: Node, source: Any = None, *, in_flow: bool = False) -> str:
    """Returns a node on one line. `source` is the parsed original, which knows how keys were quoted."""
    if isinstance(node, dict):
        pairs = (
            f"{_key(key, written, in_flow=True)}: {inline_text(node[key], value, in_flow=True)}"
            for key, written, value in _entries(node, source)
        )
        return "{" + ", ".join(pairs) + "}"
    if isinstance(node, list):
        return "[" + ", ".join(inline_text(item, old, in_flow=True) for item, old in _items(node, source)) + "]"
    text, tag, style = str(text_of(node)), tag_of(node), style_of(node)
    found = resolve(text)[0]
    label = _tag_label(node)
    if style in ('"', "|", ">") or _NEEDS_ESCAPES.search(text) or (not style and tag is Tag.STR and found is not tag):
        return label + double_quoted(text)
    if style or UNFIT_FOR_PLAIN.search(text) or (in_flow and _UNFIT_FOR_FLOW.search(text)):
        return label + "'" + text.replace("'", "''") + "'"
    return label + text


def _tag_label(node: Node) -> str:
    """Returns the tag to print. A scalar's tag is written out where its text no longer implies it."""
    tag = tag_of(node)
    return "" if tag in (resolve(str(text_of(node)))[0], Tag.STR, Tag.NONE) else f"!!{tag} "


def reprint(node: Node, original: str) -> str:
    printer = _Printer(original)
    printer.value(node, next(yaml.compose_all(original, yaml.CSafeLoader)), "", 0)
    printer.comments_before(len(printer.lines), 0)
    return "\n".join(printer.out) + "\n"


def _entries(node: dict[Any, Node], source: Any) -> list[tuple[Any, Any, Any]]:
    """Returns each key, with the original nodes of the key and its value if it had any."""
    old = {key.value: (key, value) for key, value in source.value} if isinstance(source, yaml.MappingNode) else {}
    return [(key, *old.get(str(key), (None, None))) for key in node]


def _items(node: list[Node], source: Any) -> list[tuple[Node, Any]]:
    old = source.value if isinstance(source, yaml.SequenceNode) else []
    return [(item, old[index] if index < len(old) else None) for index, item in enumerate(node)]


def _key(key: Any, written: Any, *, in_flow: bool = False) -> str:
    return inline_text(Scalar(str(key), Tag.NONE, written.style or "" if written else ""), in_flow=in_flow)


class _Printer:
    def __init__(self, original: str) -> None:
        self.lines = original.replace("\r\n", "\n").split("\n")
        self.out: list[str] = []
        self.trailing: dict[int, str] = {}
        self.standing: list[int] = []
        self._find_comments()

    def _find_comments(self) -> None:
        content: dict[int, int] = {}  # by line, the column at which the last token ends
        for token in yaml.scan("\n".join(self.lines), yaml.CSafeLoader):
            if isinstance(token, (yaml.AnchorToken, yaml.AliasToken)):
                raise YamlError("editing YAML that has anchors is not supported", _NAME, token.start_mark.line + 1)
            start, end = token.start_mark, token.end_mark
            if start.index < end.index:
                content |= {line: len(self.lines[line]) for line in range(start.line, end.line)}
                if getattr(token, "style", None) in ("|", ">"):
                    content[start.line] = start.column
                if end.column:
                    content[end.line] = end.column
        for number, line in enumerate(self.lines):
            if (at := line.find("#", content.get(number, 0))) >= 0:
                if number in content:
                    self.trailing[number] = " " + line[at:]
                else:
                    self.standing.append(number)
        self.standing.reverse()

    def comments_before(self, line: int, indent: int) -> None:
        while self.standing and self.standing[-1] < line:
            number = self.standing.pop()
            self.out.append(" " * indent + self.lines[number].lstrip())
            if number + 1 < len(self.lines) and not self.lines[number + 1].strip():
                self.out.append("")

    def value(self, node: Node, source: Any, lead: str, indent: int, key_line: int | None = None) -> None:
        """Prints a value. `lead` is the line so far, which ends in a key's colon, a dash, or nothing."""
        after_key = lead.endswith(":")
        text = text_of(node)
        if isinstance(node, (dict, list)) and node and not isinstance(node, FLOW_TYPES):
            if after_key:
                self.out.append(lead + self.trailing.pop(key_line, "") if key_line is not None else lead)
                indent -= 2 * (isinstance(node, list))
            self.block(node, source, "" if after_key else lead, indent)
            return
        lead += " " * bool(lead)
        is_block = style_of(node) in ("|", ">") or ("\n" in text and not style_of(node))
        if is_block and text and not UNFIT_FOR_BLOCK.search(text):
            header, *body = literal_block(text, indent).removesuffix("\n").split("\n")
            if style_of(node) == ">":
                header, body = ">" + header[1:], _spaced_for_folding(body, indent, text)
            lead += _tag_label(node)
            self.out += [lead + header + (self.trailing.pop(source.start_mark.line, "") if source else ""), *body]
            return
        comment = self.trailing.pop(source.end_mark.line, "") if source else ""
        self.out.append((lead + inline_text(node, source)).rstrip() + comment)

    def block(self, node: Node, source: Any, lead: str, indent: int) -> None:
        if isinstance(node, list):
            rows = [("-", item, old, old) for item, old in _items(node, source)]
        else:
            rows = [(_key(key, was) + ":", node[key], was, old) for key, was, old in _entries(node, source)]
        for label, item, first, old in rows:
            line = first.start_mark.line if first else None
            if line is not None and not lead:
                self.comments_before(line, indent)
            self.value(item, old, lead.ljust(indent) + label, indent + 2, line)
            lead = ""


def _spaced_for_folding(body: list[str], indent: int, text: str) -> list[str]:
    """Returns the lines of a folded block. In a `>` block, a line break is written as a blank line."""
    spaced = []
    for number, line in enumerate(body, 1):
        spaced.append(line)
        if line[indent : indent + 1] not in " \t" and (number < len(body) or text.endswith("\n")):
            spaced.append("")
    return spaced
