"""Spans, for any package to open. They do nothing until the controller installs a tracer.

No text that a user wrote goes into a span, since an object's name or an error may hold a secret. Attributes are the
Kustomization's own name, its revision, kinds, reasons, codes and counts.
"""

import contextlib
import functools
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Attributes = Mapping[str, str | int | float | bool]


class Span:
    """A span that records nothing."""

    recording = False

    def set(self, attributes: Attributes) -> None:
        """Adds attributes."""

    def fail(self, kind: str) -> None:
        """Marks the span as failed. `kind` is a reason, a code or the name of an error's class."""


class Tracer(Protocol):
    def trace(self, name: str, attributes: Attributes, queued: float) -> AbstractContextManager[Span]: ...

    def span(self, name: str, *, request: bool) -> AbstractContextManager[Span]: ...


NO_SPAN = contextlib.nullcontext(Span())

_tracer: Tracer | None = None


def install(tracer: Tracer | None) -> None:
    global _tracer
    _tracer = tracer


def trace(name: str, attributes: Attributes, *, queued: float) -> AbstractContextManager[Span]:
    """Begins a trace for work that has waited in a queue for `queued` seconds."""
    return _tracer.trace(name, attributes, queued) if _tracer else NO_SPAN


def span(name: str, *, request: bool = False) -> AbstractContextManager[Span]:
    """Opens a span in the current trace. Outside a trace, as in a watch, it does nothing."""
    return _tracer.span(name, request=request) if _tracer else NO_SPAN


def traced(name: str) -> Callable[[Callable[P, Coroutine[Any, Any, T]]], Callable[P, Coroutine[Any, Any, T]]]:
    """Makes each call of a coroutine function a span."""

    def decorate(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
        async def in_span(*args: P.args, **kwargs: P.kwargs) -> T:
            with span(name):
                return await function(*args, **kwargs)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
            return in_span(*args, **kwargs) if _tracer else function(*args, **kwargs)

        return call

    return decorate
