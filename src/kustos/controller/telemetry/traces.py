"""Turns tracing on where the standard OTEL_* variables ask for it. Otherwise OpenTelemetry is not even imported."""

import contextlib
from collections.abc import Iterator, Mapping

import structlog

from kustos.api import tracing

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
_PROTOCOL = "http/protobuf"

_log = structlog.get_logger()


@contextlib.contextmanager
def sending_traces(environment: Mapping[str, str]) -> Iterator[None]:
    """Sends traces while the block runs. A setting that cannot work is a warning, and never stops the controller."""
    with contextlib.ExitStack() as stack:
        try:
            if _is_asked_for(environment):
                from kustos.controller.telemetry.otel import OtelTracer

                tracing.install(stack.enter_context(contextlib.closing(OtelTracer(environment))))
                stack.callback(tracing.install, None)
                _log.info("sending traces")
        except ImportError:
            _log.warning("no traces are sent", error="OpenTelemetry is not installed; install kustos[otel]")
        except (ValueError, OSError) as error:
            _log.warning("no traces are sent", error=str(error))
        yield


def _is_asked_for(environment: Mapping[str, str]) -> bool:
    """Whether the environment turns tracing on. Raises ValueError for an exporter or a protocol that kustos lacks."""
    exporter = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true" or exporter == "none":
        return False
    if not exporter and not any(map(environment.get, _ENDPOINTS)):
        return False
    if exporter not in ("", "otlp"):
        raise ValueError(f"OTEL_TRACES_EXPORTER is {exporter!r}, and only 'otlp' is supported")
    name = next(filter(environment.get, _PROTOCOLS), None)
    if name and environment[name].strip() != _PROTOCOL:
        raise ValueError(f"{name} is {environment[name]!r}, and only {_PROTOCOL!r} is supported")
    return True
