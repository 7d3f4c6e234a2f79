import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kustos.controller.telemetry.metrics import ObjectHistogram
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity


def samples(controller, metric, /, **labels):
    families = text_string_to_metric_families(controller.metrics())
    return [s for f in families for s in f.samples if s.name == metric and labels.items() <= s.labels.items()]


def test_every_line_is_json_with_the_keys_that_flux_logs_reads(flux):
    app = flux.deploy({"a.yaml": config_map("a")})
    good = app.source.revision
    app.source.commit({"a.yaml": "a: [unclosed"})
    failed = eventually(lambda: flux.controller.logs(level="error", name="app", namespace=flux.namespace))[0]
    assert failed["msg"].startswith("Reconciliation failed after")
    assert (failed["revision"], type(failed["error"])) == (app.source.revision, str)

    finished = next(line for line in flux.controller.logs(name="app") if "finished" in line["msg"])
    assert finished.items() >= {
        ("level", "info"),
        ("controller", "kustomization"),
        ("controllerGroup", "kustomize.toolkit.fluxcd.io"),
        ("controllerKind", "Kustomization"),
        ("namespace", flux.namespace),
        ("revision", good),
    }
    assert finished["Kustomization"] == {"name": "app", "namespace": flux.namespace}
    assert finished["reconcileID"] != failed["reconcileID"]
    (applied,) = flux.controller.logs(name="app", msg="server-side apply completed")
    assert applied["output"] == {f"ConfigMap/{flux.namespace}/a": "created"}
    for line in flux.controller.log_text.split("\n")[:-1]:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}(Z|[-+]\d{4})", json.loads(line)["ts"])


def test_the_metrics_that_dashboards_query(flux):
    app = flux.deploy({"a.yaml": config_map("a")})
    controller = flux.controller
    ours = {"kind": "Kustomization", "name": "app", "namespace": flux.namespace}
    buckets = eventually(lambda: samples(controller, "gotk_reconcile_duration_seconds_bucket", **ours))
    assert [bucket.labels["le"] for bucket in buckets] == [*map(str, ObjectHistogram.BOUNDS), "+Inf"]

    of_controller, of_queue = {"controller": "kustomization"}, {"controller": "kustomization", "name": "kustomization"}
    for metric, labels in {
        "controller_runtime_reconcile_total": of_controller | {"result": "requeue_after"},
        "controller_runtime_reconcile_time_seconds_count": of_controller,
        "controller_runtime_max_concurrent_reconciles": of_controller,
        "workqueue_adds_total": of_queue,
        "workqueue_queue_duration_seconds_count": of_queue,
        "workqueue_work_duration_seconds_count": of_queue,
        "rest_client_requests_total": {"code": "200", "method": "PATCH", "host": f"127.0.0.1:{flux.plane.port}"},
        "process_resident_memory_bytes": {},
    }.items():
        eventually(lambda metric=metric, labels=labels: samples(controller, metric, **labels)[0].value, what=metric)
    for metric in ("controller_runtime_active_workers", "controller_runtime_reconcile_errors_total", "workqueue_depth"):
        assert samples(controller, metric, **of_controller), metric

    app.delete()
    eventually(lambda: not samples(controller, "gotk_reconcile_duration_seconds_count", **ours))


def test_a_run_that_waits_shows_as_unfinished_work(flux, api):
    def busy():
        names = ("workqueue_longest_running_processor_seconds", "workqueue_unfinished_work_seconds")
        return [samples(flux.controller, name, name="kustomization")[0].value > 0 for name in names]

    flux.kustomization(flux.source({"d.yaml": deployment("d")}), wait=True)
    eventually(lambda: all(busy()))
    api.roll_out("d")
    eventually(lambda: not any(busy()))
