"""JSON patches (RFC 6902), with kustomize's leniencies.

`replace` adds a missing key, an absent value is null, and a negative index counts from the end.
"""

import re
from typing import Any

import msgspec

from kustos.api.pointer import parts_of, pointer
from kustos.kustomize.context import Context
from kustos.kustomize.errors import BuildError
from kustos.yamlio.nodes import copy
from kustos.yamlio.reader import load_first_yaml11, load_json, to_utf8

_INDEX = re.compile(r"[-+]?[0-9]{1,18}")


def read_operations(text: bytes, name: str) -> list[dict[str, Any]]:
    text = to_utf8(text, name)
    is_json = text.startswith(b"[")
    operations = load_json(text, name) if is_json else load_first_yaml11(text, name, keep_unquoted=True)
    if operations is None:
        return []
    if type(operations) is not list or not all(each is None or type(each) is dict for each in operations):
        raise BuildError(f"{name}: a JSON patch must be a list of operations")
    return [each or {} for each in operations]


def apply_operations(document: Any, operations: list[dict[str, Any]], context: Context) -> Any:
    """Changes the plain JSON document in place, unless the patch replaces it whole."""
    for number, operation in enumerate(operations, 1):
        try:
            document = _apply(document, operation, context)
        except BuildError as error:
            raise BuildError(f"operation {number} ({operation.get('op')} {operation.get('path')}): {error}") from None
    return document


def _apply(document: Any, operation: dict[str, Any], context: Context) -> Any:
    verb, path, value = operation.get("op"), operation.get("path"), operation.get("value")
    if verb not in ("add", "remove", "replace", "move", "copy", "test"):
        raise BuildError("op must be add, remove, replace, move, copy or test")
    if verb in ("move", "copy"):
        holder, key = _find(document, operation.get("from"), "from")
        value = _get(holder, key)
        if verb == "move":
            _remove(holder, key)
    if verb == "test":
        if not _equal(document if path == "" else _get(*_find(document, path, "path")), value):
            raise BuildError("the test failed")
        return document
    context.spend_on(value, depth=str(path).count("/"))
    if verb != "move":
        value = copy(value)
    if verb == "replace" and path == "":
        return value
    holder, key = _find(document, path, "path")
    if verb == "remove":
        _remove(holder, key)
    elif type(holder) is dict:
        holder[key] = value
    elif verb == "replace":
        holder[_index(key, len(holder))] = value
    else:
        holder.insert(len(holder) if key == "-" else _index(key, len(holder) + 1), value)
    return document


def _find(document: Any, path: Any, field: str) -> tuple[Any, str]:
    if type(path) is not str or "/" not in path:
        raise BuildError(f"{field} must be a JSON pointer, such as /spec/replicas")
    *parents, key = parts_of(path)
    for depth in range(len(parents) + 1):
        if type(document) not in (dict, list):
            raise BuildError(f"the object has no mapping or list at {pointer(*parents[:depth]) or '/'}")
        if depth < len(parents):
            document = _get(document, parents[depth])
    return document, key


def _get(holder: Any, key: str) -> Any:
    return holder.get(key) if type(holder) is dict else holder[_index(key, len(holder))]


def _remove(holder: Any, key: str) -> None:
    if type(holder) is dict and key not in holder:
        raise BuildError(f"there is no field {key!r} to remove")
    del holder[key if type(holder) is dict else _index(key, len(holder))]


def _index(key: str, size: int) -> int:
    if not _INDEX.fullmatch(key) or not -size <= int(key) < size:
        raise BuildError(f"the list has no position {key!r}")
    return int(key) % size


def _equal(a: Any, b: Any) -> bool:
    """Whether two values are equal as JSON, where true is not 1."""
    return msgspec.json.encode(a, order="sorted", enc_hook=str) == msgspec.json.encode(b, order="sorted", enc_hook=str)
