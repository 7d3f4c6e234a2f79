"""Logs the warnings that an API server attaches to its answers, such as that an API is deprecated."""

import base64
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from cachetools import LRUCache

from kustos.api.masking import Masker, current_masker

_LONGEST = 4096
_WARNING = re.compile(r'(?:^|,)\s*299 \S+ "((?:[^"\\]|\\.)*)"')
# What a warning is about. These are in the inventory, and so are no secret.
_IDENTIFYING = frozenset({("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")})

# Not structlog, which would print to a command's standard output until it is configured.
_log = logging.getLogger("KubeAPIWarningLogger")
_logged: LRUCache[int, bool] = LRUCache(4096)


def log_warnings(host: str, headers: Iterable[str], request_body: bytes | None) -> None:
    """Logs each warning of each server once.

    An admission policy can quote the object, and any value in it may come from a Secret. So all are masked. It
    can also quote the live object, so the reconciliation's recent secrets are masked too.
    """
    for header in headers:
        for quoted in _WARNING.findall(header):
            key = hash((host, quoted))
            if not _logged.get(key):
                _logged[key] = True
                text = (_masker(request_body) | current_masker()).mask(re.sub(r"\\(.)", r"\1", quoted))
                _log.warning("%s", "".join(char if char.isprintable() else "?" for char in text[:_LONGEST]))


def _masker(body: bytes | None) -> Masker:
    try:
        values = list(_values(msgspec.json.decode(body or b"null"), ()))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Masker()
    decoded = []
    for value in values:
        with suppress(ValueError):
            decoded.append(base64.b64decode(value, validate=True).decode())
    return Masker([*values, *decoded])


def _values(node: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _values(child, (*path, key))
    elif isinstance(node, list):
        for child in node:
            yield from _values(child, (*path, ""))
    elif isinstance(node, str) and path not in _IDENTIFYING:
        yield node
