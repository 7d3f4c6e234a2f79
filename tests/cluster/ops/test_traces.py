"""One OpenTelemetry trace for each reconciliation."""

import base64
import json
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from kustos.localcluster.process import free_port
from tests.support.manifests import config_map, manifest
from tests.support.receiver import Receiver
from tests.support.waiting import eventually

SECRET = "correct-horse-battery"


@pytest.fixture
def collector():
    with Receiver(decode=bytes) as collector:
        yield collector


def sending_to(url, **more):
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "100", **more}


def spans_of(collector):
    return [
        span
        for body in list(collector.posts)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def trace_of(collector, flux, **wanted):
    """The root span and the others of a finished reconciliation in the test's namespace."""
    wanted = {f"kustos.{name}": value for name, value in {"namespace": flux.namespace, **wanted}.items()}
    root = eventually(lambda: [each for each in spans_of(collector) if wanted.items() <= attributes(each).items()])[0]
    return root, [each for each in spans_of(collector) if each.trace_id == root.trace_id and each != root]


def test_a_trace_has_the_cause_the_queue_the_phases_and_the_requests_but_no_secret(flux, api, collector):
    controller = flux.start_controller(env=sending_to(collector.url, OTEL_SERVICE_NAME="renamed"))
    api.create(manifest("v1", "Secret", "vars", {"data": {"NAME": base64.b64encode(SECRET.encode()).decode()}}))
    variables = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    app = flux.deploy({"a.yaml": config_map("a")}, wait=True, postBuild=variables)
    app.source.commit({"a.yaml": config_map("${NAME}")})
    app.wait_ready()

    root, spans = trace_of(collector, flux, revision=app.source.revision, outcome="Succeeded")
    assert attributes(root)["kustos.cause"].startswith(f"GitRepository/{flux.namespace}/")
    phases = [
        each.name
        for each in sorted(spans, key=lambda each: each.start_time_unix_nano)
        if each.parent_span_id == root.span_id
    ]
    assert phases == ["queue", "source", "dependencies", "render", "apply", "prune", "health", "report"]
    names = {each.span_id: each.name for each in spans}
    requests = {(names.get(each.parent_span_id), each.name, attributes(each).get("url.template")) for each in spans}
    route = "/api/v1/namespaces/{namespace}/configmaps/{name}"
    assert {("apply", "PATCH", route), ("prune", "DELETE", route)} <= requests
    lines = [
        line
        for line in map(json.loads, controller.log_text.splitlines())
        if line.get("trace_id") == root.trace_id.hex()
    ]
    assert any(line["msg"].startswith("Reconciliation finished") for line in lines)

    app.source.commit({"a.yaml": config_map("b", {"${NAME} is no key": ""})})
    failed, _ = trace_of(collector, flux, outcome="Failed")
    assert attributes(failed)["error.type"] == "ReconciliationFailed"
    app.reconcile()
    trace_of(collector, flux, cause="request")
    assert controller.stop() == 0
    sent = b"".join(collector.posts)
    assert (SECRET.encode() in sent, b"renamed" in sent) == (False, True)


def test_a_collector_that_is_down_stops_nothing_and_its_credentials_are_not_logged(flux):
    settings = {"OTEL_EXPORTER_OTLP_TIMEOUT": "2", "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization: Bearer {SECRET}"}
    controller = flux.start_controller(env=sending_to(f"http://bot:{SECRET}@127.0.0.1:{free_port()}", **settings))
    flux.deploy({"a.yaml": config_map("a")})
    assert controller.stop() == 0
    assert all(json.loads(line)["msg"] for line in controller.log_text.splitlines())
    assert "is not name=value" in controller.log_text
    assert SECRET not in controller.log_text


@pytest.mark.parametrize(
    ("environment", "warning"),
    [
        ({}, ""),
        (sending_to("http://127.0.0.1:1", OTEL_SDK_DISABLED="true"), ""),
        (sending_to("http://127.0.0.1:1", OTEL_TRACES_EXPORTER="none"), ""),
        (sending_to("http://127.0.0.1:1", OTEL_EXPORTER_OTLP_PROTOCOL="grpc"), "only 'http/protobuf' is supported"),
    ],
)
def test_while_it_is_off_the_library_is_not_loaded(environment, warning):
    script = (
        "import sys, kustos.controller.manager.process as process\n"
        f"with process.sending_traces({environment}): assert 'opentelemetry' not in sys.modules"
    )
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert warning in output
    assert bool(output) == bool(warning)
