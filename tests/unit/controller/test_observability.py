import asyncio
import io
import json
import logging
import socket
import threading
import urllib.error
import urllib.request

import pytest
import structlog
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from kustos.controller.manager.probes import Check, serve_probes
from kustos.controller.telemetry import logs, metrics


@pytest.fixture
def output(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    yield io.StringIO()
    structlog.reset_defaults()
    logging.captureWarnings(False)


def test_a_line_of_a_run_has_the_keys_that_flux_logs_reads(output):
    logs.configure("info", "json", output)
    with logs.reconciliation_context("app", "team"):
        structlog.get_logger().debug("hidden")
        structlog.get_logger().error("failed\nbadly", error=ValueError("cause"), odd={object(): "\udc80"})
    line = json.loads(output.getvalue())
    assert line.items() >= {"level": "error", "msg": "failed\nbadly", "error": "cause", "name": "app"}.items()
    assert (line["controllerKind"], line["namespace"], line["ts"][-1]) == ("Kustomization", "team", "Z")


def test_libraries_log_json_too_and_never_at_debug(output):
    logs.configure("trace", "json", output)
    logging.getLogger("botocore").debug("a secret")
    try:
        raise KeyError("k")
    except KeyError:
        logging.getLogger("asyncio").exception("task %s failed", 1)
    line = json.loads(output.getvalue())
    assert (line["msg"], line["logger"], line["error"]) == ("task 1 failed", "asyncio", "KeyError: 'k'")
    assert "test_observability.py" in line["stacktrace"]


def test_the_crash_of_a_background_task_is_logged_with_its_own_cause(output):
    logs.configure("info", "json", output)
    crash = ExceptionGroup("unhandled errors in a TaskGroup", [ExceptionGroup("inner", [KeyError("k")])])
    structlog.get_logger().error("the controller failed", exc_info=crash)
    assert json.loads(output.getvalue())["error"] == "KeyError: 'k'"


def test_console_encoding(output):
    logs.configure("debug", "console", output)
    structlog.get_logger().debug("hello", count=1)
    assert output.getvalue().split("\t")[1:] == ["DEBUG", "hello", '{"count":1}\n']


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
async def test_a_scrape_has_each_objects_histogram(encoding):
    for seconds in (0.01, 1, 5000):
        metrics.record_reconciliation("app", "scraped", seconds, "error")
    metrics.record_reconciliation("gone", "scraped", 1, "success")
    metrics.forget("gone", "scraped")
    metrics.track_queue(lambda: 7, lambda: 2)
    async with TestClient(TestServer(metrics.application())) as client:
        text = await (await client.get("/metrics", headers={"Accept-Encoding": encoding})).text()
    metrics.forget("app", "scraped")

    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    ours = [sample.value for sample in samples if sample.labels.get("namespace") == "scraped"]
    assert ours == [1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 5001.01, 3]
    assert [sample.value for sample in samples if sample.name == "workqueue_depth"] == [7]


def test_objects_may_go_during_a_scrape():
    histogram = metrics.ObjectHistogram()
    names = [str(number) for number in range(3 * histogram.OBJECTS_PER_CHUNK)]
    for name in names:
        histogram.observe(name, "team", 1)
    chunks = histogram.chunks()
    begun = next(chunks) + next(chunks)
    for name in names:
        histogram.forget(name, "team")
    histogram.observe("new", "team", 1)
    assert (begun + b"".join(chunks)).count(b"_count{") == histogram.OBJECTS_PER_CHUNK


def status(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}{path}"
        ) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.parametrize(("stuck_after", "expected"), [(120, 200), (0, 500)])
async def test_a_busy_loop_passes_its_probe_and_a_stuck_one_fails(stuck_after, expected):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    with serve_probes(listener, healthy=Check(lambda: True, stuck_after), ready=Check(lambda: False)):
        answers = []
        prober = threading.Thread(target=lambda: answers.append(status(port, "/healthz")))
        prober.start()
        prober.join()  # Blocks the loop.
        assert answers == [expected]
        assert [await asyncio.to_thread(status, port, path) for path in ("/readyz?verbose", "/other")] == [500, 404]
