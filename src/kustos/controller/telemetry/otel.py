"""The tracer that sends spans over OTLP/HTTP. It needs the extra `kustos[otel]`."""

import contextlib
import logging
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager

import structlog
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from kustos import __version__
from kustos.api.names import CONTROLLER
from kustos.api.tracing import NO_SPAN, Attributes, Span
from kustos.network.blocking import blocking_session


class _OtelSpan(Span):
    recording = True

    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


class OtelTracer:
    def __init__(self, environment: Mapping[str, str]) -> None:
        logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
        ours = {"service.name": CONTROLLER, "service.version": __version__, "service.instance.id": socket.gethostname()}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        has_own_trust = any(
            name.startswith("OTEL_EXPORTER_OTLP_") and name.endswith("_CERTIFICATE") for name in environment
        )
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(session=None if has_own_trust else blocking_session())
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("kustos", __version__)

    @contextlib.contextmanager
    def trace(self, name: str, attributes: Attributes, queued: float) -> Iterator[Span]:
        now = time.time_ns()
        began = now - int(queued * 1e9)
        root = self._tracer.start_span(name, Context(), attributes=attributes, start_time=began)
        ids = {"trace_id": trace.format_trace_id(root.get_span_context().trace_id)} if root.is_recording() else {}
        with _current(root) as span, structlog.contextvars.bound_contextvars(**ids):
            self._tracer.start_span("queue", start_time=began).end(now)
            yield span

    def span(self, name: str, *, request: bool) -> AbstractContextManager[Span]:
        if not trace.get_current_span().is_recording():
            return NO_SPAN
        return _current(
            self._tracer.start_span(name, kind=trace.SpanKind.CLIENT if request else trace.SpanKind.INTERNAL)
        )

    def close(self) -> None:
        """Sends what is still queued."""
        self._provider.shutdown()


def _without_the_header(record: logging.LogRecord) -> bool:
    """Rewords the library's warning about a malformed header, which quotes it, token and all."""
    record.msg, record.args = "a header in OTEL_EXPORTER_OTLP_HEADERS is not name=value, and is left out", ()
    return True


@contextlib.contextmanager
def _current(span: trace.Span) -> Iterator[Span]:
    # The library would record an exception's message, which nothing has masked.
    with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        ours = _OtelSpan(span)
        try:
            yield ours
        except Exception as error:
            ours.fail(type(error).__name__)
            raise
