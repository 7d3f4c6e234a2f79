"""JSON, and binary files, which SOPS keeps in a JSON envelope."""

import json
import math
import re

from kustos.sops.errors import SopsError
from kustos.sops.tree import Branch, Comment, Node, Timestamp
from kustos.yamlio.scalars import format_float

_ALSO_ESCAPED = re.compile("[<>&\u2028\u2029\ud800-\udfff]")


def read(text: str) -> list[Branch]:
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: Branch(list(pairs)), parse_int=_integer)
    try:
        document, _ = decoder.raw_decode(text, len(text) - len(text.lstrip()))
    except json.JSONDecodeError as error:
        raise SopsError(f"line {error.lineno}: invalid JSON: {error.msg}") from None
    if not isinstance(document, Branch):
        raise SopsError("the JSON is not an object")
    return [document]


def write(documents: list[Branch]) -> str:
    return _encode(documents[0], "\n") + "\n"


def write_binary(documents: list[Branch]) -> str:
    data = next((value for key, value in documents[0].pairs() if key == "data"), None)
    if len(documents) != 1 or not isinstance(data, str):
        raise SopsError(
            "no binary data found: a name that does not end in .yaml, .json, .env or .ini "
            "calls for a file that was encrypted as binary"
        )
    return data


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**63 else float(digits)


def _encode(node: Node, newline: str) -> str:
    inner = newline + "\t"
    if isinstance(node, Branch):
        members = [f"{inner}{_string(key)}: {_encode(child, inner)}" for key, child in node.pairs()]
        return f"{{{','.join(members)}{newline}}}" if members else "{}"
    if isinstance(node, list):
        members = [inner + _encode(child, inner) for child in node if not isinstance(child, Comment)]
        return f"[{','.join(members)}{newline}]" if members else "[]"
    if isinstance(node, str | Timestamp | Comment):
        return _string(node if isinstance(node, str) else node.text)
    if isinstance(node, float):
        if not math.isfinite(node):
            raise SopsError("JSON cannot hold an infinite number or NaN")
        return format_float(node, exponent_from=21, exponent_below=-6).replace("e-0", "e-")
    return json.dumps(node)


def _string(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "\\ufffd" if match.group() >= "\ud800" else f"\\u{ord(match.group()):04x}"

    return _ALSO_ESCAPED.sub(escape, json.dumps(text, ensure_ascii=False))
