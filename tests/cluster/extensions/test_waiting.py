"""`kustos/depends-on`, `kustos/wait-for` and `kustos/windows`."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.extensions.helpers import edit, grant, maps, present, value_of
from tests.support.manifests import config_map, deployment, manifest, secret, service_account
from tests.support.waiting import eventually


def needs(*entries):
    keys = ("apiVersion", "kind", "name", "readyExpr")
    return {"kustos/depends-on": json.dumps([dict(zip(keys, entry, strict=False)) for entry in entries])}


def test_depends_on_a_crd_a_custom_object_and_a_workload(flux, api, shown):
    group = f"{flux.unique('x')}.example.com"
    annotations = needs(
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"releases.{group}"),
        (f"{group}/v1", "Release", "db", "dep.status.phase == 'Up' && self.metadata.name == 'app'"),
        ("apps/v1", "Deployment", "web"),
    )
    flux.start_controller()  # One that has discovered no kinds yet.
    app = flux.kustomization(flux.source(maps("a")), annotations=annotations)
    app.wait_reason("DependencyNotReady", f"CustomResourceDefinition/releases.{group} status: 'NotFound'")
    api.install_crd(schemaless_crd("Release", group))
    api.create(manifest(f"{group}/v1", "Release", "db"))
    api.create(deployment("web"))
    app.wait_reason("DependencyNotReady", "web status: 'InProgress'")
    shown(app, "kustos/depends-on", f"Deployment/{flux.namespace}/web")
    api.roll_out("web")
    api.set_status(f"Release.{group}", "db", {"phase": "Starting"})
    app.wait_reason("DependencyNotReady", "its readyExpr is false]")
    assert present(api) == ""
    api.set_status(f"Release.{group}", "db", {"phase": "Up"})
    app.wait_ready()


def test_depends_on_reads_as_the_tenant(flux, api):
    api.create(service_account("tenant"))
    api.create(secret("gate", {"key": "value"}))
    grant(api, ["*"])
    annotations = needs(("v1", "Secret", "gate", "has(dep.data.key)"))
    app = flux.kustomization(flux.source(maps("a")), annotations=annotations, serviceAccountName="tenant")
    app.wait_reason("DependencyNotReady", "forbidden")
    assert present(api) == ""
    grant(api, ["get"], "secrets", role="reader")
    app.wait_ready()


def test_a_bad_or_costly_expression_stops_only_its_own_kustomization(flux, api):
    api.create(config_map("gate"))
    app = flux.kustomization(flux.source(maps("a")), annotations=needs(("v1", "ConfigMap", "gate", "dep.")))
    app.wait_reason("InvalidCELExpression")
    app.annotate(needs(("v1", "ConfigMap", "gate", "size([dep.data.key]" + ".map(x, x + x)" * 27 + "[0]) > 0")))
    app.wait_reason("DependencyNotReady", "it needs more than")
    flux.deploy(maps("b"), name="other", annotations=needs(("v1", "ConfigMap", "gate", "has(dep.data)")))
    assert present(api) == "b"


def test_wait_for_checks_every_object_of_the_listed_kinds_and_no_other(flux, api, shown):
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    objects = [deployment("one"), deployment("two"), manifest("v1", "PersistentVolumeClaim", "unbound", claim)]
    app = flux.kustomization(
        flux.source({"all.yaml": objects}), annotations={"kustos/wait-for": "Job, Deployment.apps"}
    )
    api.roll_out("one")
    app.wait_reason("Progressing", condition="Healthy")
    shown(app, "kustos/wait-for", f"Deployment/{flux.namespace}/two")
    api.roll_out("two")
    app.wait_ready()

    app.source.update({"three.yaml": deployment("three")})
    api.wait_for("Deployment", "three")
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    api.set_status("Deployment", "three", {"observedGeneration": 1, "conditions": [stalled]})
    assert "unbound" not in app.wait_reason("HealthCheckFailed", "three")["message"]


def test_wait_for_refuses_a_kind_that_neither_the_cluster_nor_the_source_has(flux, api):
    app = flux.kustomization(flux.source(maps("a")), annotations={"kustos/wait-for": "Deploymnet"})
    app.wait_reason("InvalidAnnotation", "Deploymnet")
    assert present(api) == ""
    group = f"{flux.unique('x')}.example.com"
    app.annotate({"kustos/wait-for": f"Widget.{group}"})
    app.source.update({"crd.yaml": schemaless_crd("Widget", group)})
    app.wait_ready()


def test_outside_its_windows_a_new_revision_waits_and_status_says_until_when(flux, api, shown):
    opening = (datetime.now(ZoneInfo("Asia/Kathmandu")) + timedelta(hours=5)).replace(second=0, microsecond=0)
    closed = f"{opening.minute} {opening.hour} * * * 1h Asia/Kathmandu"
    app = flux.deploy(maps("a"))
    app.annotate({"kustos/windows": closed})
    edit(api, "a")
    app.reconcile()
    assert value_of(api, "a") == "value"

    applied = app.source.revision
    app.source.commit(maps("b"))
    assert app.wait_reason("OutsideWindow", opening.isoformat())["status"] == "True"
    assert app.reconcile()["status"]["lastAppliedRevision"] == applied
    assert present(api) == "a"
    shown(app, "OutsideWindow", f"{opening:%Y-%m-%d %H:%M}")

    app.annotate({"kustos/windows": f"{closed}\n* * * * * 5m UTC"})
    app.wait_ready()
    assert present(api) == "b"
    shown(app, "Open now")


def test_a_closed_window_holds_the_first_revision_but_no_deletion(flux, api):
    closed = {"kustos/windows": f"0 {(datetime.now(UTC).hour + 12) % 24} * * * 1h UTC"}
    app = flux.kustomization(flux.source(maps("a")), annotations=closed)
    assert app.wait_reason("OutsideWindow")["status"] == "False"
    app.annotate({"kustos/windows": None})
    app.wait_ready()
    app.annotate(closed)
    app.delete()
    eventually(lambda: present(api) == "")
