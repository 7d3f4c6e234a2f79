"""Log lines in the shape that `flux logs` and existing log pipelines read."""

import logging
import random
import sys
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TextIO

import msgspec
import structlog
from structlog.typing import EventDict

LEVELS = {"trace": logging.DEBUG, "debug": logging.DEBUG, "info": logging.INFO, "error": logging.ERROR}
ENCODINGS = ("json", "console")

_LEVEL_WORDS = {"warning": "warn", "exception": "error", "critical": "error", "fatal": "error", "msg": "info"}
_CONTROLLER = {
    "controller": "kustomization",
    "controllerGroup": "kustomize.toolkit.fluxcd.io",
    "controllerKind": "Kustomization",
}
_encode = msgspec.json.Encoder(enc_hook=str).encode


def configure(level: str = "info", encoding: str = "json", stream: TextIO | None = None) -> None:
    """Sends our lines, the libraries' and Python's warnings to standard error, all in one format."""
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            _with_upstream_keys,
            _as_json if encoding == "json" else _as_text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(LEVELS[level]),
        logger_factory=structlog.WriteLoggerFactory(stream or sys.stderr),
    )
    # Libraries stay at warnings whatever the level: the cloud SDKs log credentials when debugging.
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


@contextmanager
def reconciliation_context(name: str, namespace: str) -> Iterator[None]:
    """Marks every line logged inside, by any package, as part of one reconciliation of this Kustomization."""
    run = uuid.UUID(int=random.getrandbits(128), version=4)  # It need not be secret, so it is worth no system call.
    tokens = structlog.contextvars.bind_contextvars(name=name, namespace=namespace, reconcileID=str(run))
    try:
        yield
    finally:
        structlog.contextvars.reset_contextvars(**tokens)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger = structlog.get_logger()
        write = logger.error if record.levelno >= logging.ERROR else logger.warning
        write(record.getMessage(), logger=record.name, exc_info=record.exc_info)


def _with_upstream_keys(_logger: object, method: str, event: EventDict) -> EventDict:
    line: dict[str, Any] = {
        "level": _LEVEL_WORDS.get(method, method),
        "ts": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "msg": str(event.pop("event", "")),
    }
    # `flux logs` drops a line in which one of these is not a string.
    for key in ("name", "namespace", "error"):
        if key in event:
            event[key] = str(event[key])
    if "name" in event and "namespace" in event:
        line |= _CONTROLLER
        line["Kustomization"] = {"name": event["name"], "namespace": event["namespace"]}
    if error := _exception_of(event.pop("exc_info", None)):
        while isinstance(error, BaseExceptionGroup):  # A group's own text names no cause.
            error = error.exceptions[0]
        event.setdefault("error", f"{type(error).__name__}: {error}")
        event["stacktrace"] = "".join(traceback.format_tb(error.__traceback__))
    return line | {key: value for key, value in event.items() if key not in line}


def _exception_of(exc_info: object) -> BaseException | None:
    if isinstance(exc_info, tuple):
        exc_info = exc_info[1]
    if isinstance(exc_info, BaseException):
        return exc_info
    return sys.exception() if exc_info else None


def _json(line: EventDict) -> str:
    try:
        return _encode(line).decode()
    except (TypeError, ValueError):  # A lone surrogate or an odd key must not cost the line.
        return _encode({key: str(value).encode(errors="replace").decode() for key, value in line.items()}).decode()


def _as_json(_logger: object, _method: str, line: EventDict) -> str:
    return _json(line)


def _as_text(_logger: object, _method: str, line: EventDict) -> str:
    columns = [line.pop("ts"), line.pop("level").upper(), line.pop("msg")]
    return "\t".join([*columns, _json(line)] if line else columns)
