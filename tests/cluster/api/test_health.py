"""`wait`, `healthChecks` and `healthCheckExprs`. No kubelet runs, so the tests report for the workloads."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.kustomization import API_VERSION, Kustomization, condition_of
from tests.support.manifests import config_map, deployment, manifest, service, service_account

parity = pytest.mark.parity
NOW = "2024-01-01T00:00:00Z"
DEADLINE_EXCEEDED = {"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}


def workload(kind, name):
    obj = deployment(name) | {"kind": kind}
    del obj["spec"]["replicas"]
    return obj


def job(name, **spec):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]}}
    return manifest("batch/v1", "Job", name, {"spec": {"template": template, **spec}})


def conditions(*types, status="True", **fields):
    return {"conditions": [{"type": type_, "status": status, **fields} for type_ in types]}


JOB_COMPLETE = {"startTime": NOW, "completionTime": NOW, "succeeded": 1} | conditions("SuccessCriteriaMet", "Complete")
JOB_FAILED = {"startTime": NOW, "failed": 1} | conditions("FailureTarget", "Failed", reason="BackoffLimitExceeded")


def report(api, kind, name, status):
    api.wait_for(kind, name)
    api.set_status(kind, name, status)


def is_waiting(obj):
    return condition_of(obj, "Healthy").get("status") == condition_of(obj).get("status") == "Unknown"


def assert_waits(ks):
    """kustos writes this status only once it has read the objects and found one of them unhealthy."""
    ks.wait(is_waiting, what="the health wait")


def check(flux, api_version, kind, name):
    return {"apiVersion": api_version, "kind": kind, "name": name, "namespace": flux.namespace}


@parity
def test_wait_holds_ready_back_until_the_rollout_and_prunes_first(flux, api):
    ks = flux.kustomization(flux.source({"all.yaml": [deployment("web"), config_map("old")]}), wait=True)
    assert_waits(ks)
    assert "lastAppliedRevision" not in ks.status
    api.roll_out("web")
    first = ks.wait_ready()["status"]["lastAppliedRevision"]
    assert (ks.condition("Healthy")["status"], ks.condition("Healthy")["reason"]) == ("True", "Succeeded")
    ks.wait_event("Health check passed")

    ks.source.commit({"all.yaml": deployment("web", image="app:2")})
    assert_waits(ks)
    assert (ks.status["lastAppliedRevision"], api.find("ConfigMap", "old")) == (first, None)
    api.roll_out("web")
    ks.wait_ready()

    ks.patch(wait=False)
    assert condition_of(ks.wait_ready(), "Healthy") == {}


@parity
def test_each_built_in_kind_is_waited_for(flux, api):
    claim = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
    counts = dict.fromkeys(("observedGeneration", "replicas", "readyReplicas", "availableReplicas"), 1)
    daemons = "observedGeneration desiredNumberScheduled currentNumberScheduled updatedNumberScheduled"
    cases = [
        (workload("StatefulSet", "a"), counts | {"updatedReplicas": 1, "currentReplicas": 1}),
        (workload("ReplicaSet", "b"), counts | {"fullyLabeledReplicas": 1}),
        (workload("DaemonSet", "c"), dict.fromkeys([*daemons.split(), "numberAvailable", "numberReady"], 1)),
        (job("d"), JOB_COMPLETE),
        (manifest("v1", "Pod", "e", job("e")["spec"]["template"]), {"phase": "Running"} | conditions("Ready")),
        (manifest("v1", "PersistentVolumeClaim", "f", claim), {"phase": "Bound"}),
    ]
    api.apply(service_account("default"))
    source = flux.source({f"{obj['kind']}/obj.yaml": obj for obj, _ in cases})
    waits = [flux.kustomization(source, name=obj["kind"].lower(), path=obj["kind"], wait=True) for obj, _ in cases]
    for ks in waits:
        ks.wait(is_waiting)
    report(api, "Job", "d", {"startTime": NOW, "active": 0})
    flux.deploy({"w.yaml": config_map("witness")}, name="witness", wait=True)
    assert all(is_waiting(ks.get()) for ks in waits)
    for obj, status in cases:
        report(api, obj["kind"], obj["metadata"]["name"], status)
    for ks in waits:
        ks.wait_ready()


@parity
def test_what_needs_no_waiting(flux, custom):
    cron = manifest(
        "batch/v1", "CronJob", "a", {"spec": {"schedule": "@daily", "jobTemplate": {"spec": job("a")["spec"]}}}
    )
    skipped = deployment("skipped", annotations={"kustomize.toolkit.fluxcd.io/ssa": "Ignore"})
    objects = [config_map("a"), service("a"), cron, job("paused", suspend=True), custom("Widget", "a"), skipped]
    assert flux.deploy({"all.yaml": objects}, wait=True).condition("Healthy")["status"] == "True"


@parity
def test_a_kustomization_does_not_wait_for_itself(flux):
    checks = [check(flux, API_VERSION, "Kustomization", "app"), check(flux, "v1", "ConfigMap", "a")]
    assert flux.deploy({"a.yaml": config_map("a")}, healthChecks=checks).condition("Healthy")["status"] == "True"


@parity
def test_a_checks_kind_may_be_in_lower_case(flux, api):
    checks = [check(flux, "v1", "configmap", "a"), check(flux, "apps/v1", "deployment", "web")]
    ks = flux.kustomization(flux.source({"all.yaml": [config_map("a"), deployment("web")]}), healthChecks=checks)
    assert_waits(ks)
    api.roll_out("web")
    ks.wait_ready()


@parity
def test_a_parent_does_not_take_a_child_that_was_never_applied_for_healthy(flux, api):
    source = flux.source()
    child = flux.manifest(source, name="child", path="app", dependsOn=[{"name": "absent"}])
    source.commit({"top/child.yaml": child, "app/a.yaml": config_map("a")})
    parent = flux.kustomization(source, name="parent", path="top", wait=True)
    Kustomization(api, "child").wait_reason("DependencyNotReady")
    flux.deploy({"w.yaml": config_map("witness")}, name="witness", wait=True)
    assert_waits(parent)
    flux.deploy({"b.yaml": config_map("b")}, name="absent")
    parent.wait_ready()


@parity
def test_a_parent_waits_for_the_kustomizations_that_it_applies(flux, api):
    source = flux.source()
    source.commit(
        {
            "top/child.yaml": flux.manifest(source, name="child", path="app", wait=True),
            "app/web.yaml": deployment("web"),
        }
    )
    parent = flux.kustomization(source, name="parent", path="top", wait=True)
    api.wait_for("Deployment", "web")
    assert_waits(parent)
    api.roll_out("web")
    parent.wait_ready()


@parity
def test_health_checks_name_what_to_wait_for_unless_wait_is_set(flux, api):
    checks = [
        check(flux, "apps/v1", "Deployment", "foreign"),
        {"apiVersion": "v1", "kind": "Namespace", "name": "default"},
    ]
    ks = flux.kustomization(flux.source({"web.yaml": deployment("unchecked")}), healthChecks=checks)
    assert_waits(ks)
    api.create(deployment("foreign"))
    api.roll_out("foreign")
    ks.wait_ready()

    api.delete("Deployment", "foreign")
    api.roll_out("unchecked")
    ks.patch(wait=True)
    ks.wait_ready()


@parity
def test_a_health_check_without_an_api_version_means_apps(flux, api):
    checks = [{"kind": "Deployment", "name": "web", "namespace": flux.namespace}]
    ks = flux.kustomization(flux.source({"web.yaml": deployment("web")}), healthChecks=checks)
    api.roll_out("web")
    ks.wait_ready()


@parity
def test_a_failure_ends_the_wait_at_once_and_recovery_is_announced(flux, api):
    ks = flux.kustomization(flux.source({"all.yaml": [deployment("broken"), deployment("slow")]}), wait=True)
    ks.wait(is_waiting)
    report(api, "Deployment", "broken", DEADLINE_EXCEEDED)
    message = ks.wait_reason("HealthCheckFailed", "failed early due to stalled resources")["message"]
    assert f"Deployment/{flux.namespace}/broken status: 'Failed'" in message
    assert (ks.condition("Healthy")["status"], ks.condition("Healthy")["reason"]) == ("False", "HealthCheckFailed")
    assert ks.inventory_names == {"Deployment/broken", "Deployment/slow"}
    assert ks.status["history"][0]["lastReconciledStatus"] == "HealthCheckFailed"
    assert ks.wait_event("broken", reason="HealthCheckFailed")["type"] == "Warning"

    api.roll_out("broken")
    api.roll_out("slow")
    ks.request_reconcile()
    ks.wait_ready()
    ks.wait_event("Health check passed")


def test_a_failure_names_each_failed_object_and_why(flux, api, custom):
    objects = [deployment("web"), job("migrate"), custom("Widget", "release")]
    ks = flux.deploy({"all.yaml": objects})
    report(api, "Deployment", "web", DEADLINE_EXCEEDED)
    report(api, "Job", "migrate", JOB_FAILED)
    report(api, "Widget", "release", conditions("Stalled", reason="RetriesExceeded", message="the chart is missing"))
    ks.patch(wait=True)
    message = ks.wait_reason("HealthCheckFailed")["message"]
    for text in (
        "/web",
        "ProgressDeadlineExceeded",
        "/migrate",
        "BackoffLimitExceeded",
        "/release",
        "chart is missing",
    ):
        assert text in message


@parity
def test_a_crashing_pod_fails_its_stateful_set(flux, api):
    api.apply(service_account("default"))
    api.create(manifest("v1", "Pod", "db-0", job("db")["spec"]["template"], labels={"app": "db"}))
    ks = flux.kustomization(flux.source({"db.yaml": workload("StatefulSet", "db")}), wait=True)
    assert_waits(ks)
    crashing = {"name": "job", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    report(api, "Pod", "db-0", {"phase": "Running", "containerStatuses": [crashing]})
    ks.wait_reason("HealthCheckFailed", f"StatefulSet/{flux.namespace}/db status: 'Failed'")


@parity
def test_a_job_with_a_ttl_may_vanish(flux, api):
    source = flux.source({"brief/job.yaml": job("brief", ttlSecondsAfterFinished=0), "plain/job.yaml": job("plain")})
    brief, plain = (flux.kustomization(source, name=name, path=name, wait=True) for name in ("brief", "plain"))
    for ks in (plain, brief):
        ks.wait(is_waiting)
        api.delete("Job", ks.name)
    brief.wait_ready()
    assert is_waiting(plain.get())
    api.create(job("plain"))
    report(api, "Job", "plain", JOB_FAILED)
    plain.wait_reason("HealthCheckFailed", f"Job/{flux.namespace}/plain status: 'Failed'")


@parity
def test_a_custom_resource_is_waited_for_at_its_latest_generation(flux, api, custom):
    ks = flux.deploy({"a.yaml": custom("Widget", "a")})
    report(api, "Widget", "a", {"observedGeneration": 1} | conditions("Ready"))
    ks.patch(wait=True)
    ks.wait_ready()
    ks.source.commit({"a.yaml": custom("Widget", "a") | {"spec": {"size": 2}}})
    assert_waits(ks)
    report(api, "Widget", "a", {"observedGeneration": 2} | conditions("Ready", status="False"))
    assert_waits(ks)
    report(api, "Widget", "a", conditions("Ready"))
    ks.wait_ready()


@parity
def test_expressions_for_a_kind_and_for_the_rest_of_its_group(flux, api, custom, custom_group):
    exprs = [
        {
            "apiVersion": f"{custom_group}/v1",
            "kind": "Widget",
            "inProgress": "status.?busy.orValue(false)",
            "failed": "status.phase.lowerAscii() == 'error'",
            "current": "sets.contains(status.zones, ['a']) && status.size >= spec.size",
        },
        {"apiVersion": f"{custom_group}/v1", "current": "status.up"},
    ]
    source = flux.source({"all.yaml": [custom("Widget", "a"), custom("Gadget", "b")]})
    ks = flux.kustomization(source, wait=True, healthCheckExprs=exprs)
    assert_waits(ks)
    report(api, "Widget", "a", {"busy": True, "phase": "Error", "zones": ["a", "b"], "size": 1.5})
    report(api, "Gadget", "b", {"up": True})
    assert_waits(ks)
    report(api, "Widget", "a", {"busy": None, "phase": "Fine"})
    ks.wait_ready()

    report(api, "Widget", "a", {"phase": "Error"})
    ks.request_reconcile()
    ks.wait_reason("HealthCheckFailed", f"Widget/{flux.namespace}/a status: 'Failed'")


@parity
def test_an_expression_can_read_a_kind_that_has_no_status(flux, api):
    api.apply(config_map("gate", {"open": "no"}))
    ks = flux.kustomization(
        flux.source({"a.yaml": config_map("a")}),
        healthChecks=[check(flux, "v1", "ConfigMap", "gate")],
        healthCheckExprs=[{"apiVersion": "v1", "kind": "ConfigMap", "current": "data.open == 'yes'"}],
    )
    assert_waits(ks)
    api.apply(config_map("gate", {"open": "yes"}))
    ks.wait_ready()


@parity
def test_a_new_expression_judges_an_object_that_was_healthy(flux):
    ks = flux.deploy({"a.yaml": config_map("a")}, wait=True)
    exprs = [{"apiVersion": "v1", "kind": "ConfigMap", "current": "true", "failed": "data.key == 'value'"}]
    ks.patch(healthCheckExprs=exprs)
    ks.wait_reason("HealthCheckFailed", "ConfigMap")


@parity
def test_a_workload_that_fails_later_is_noticed_by_the_next_run(flux, api):
    ks = flux.kustomization(flux.source({"web.yaml": deployment("web")}), wait=True, interval="1s")
    api.roll_out("web")
    ks.wait_ready()
    report(api, "Deployment", "web", DEADLINE_EXCEEDED)
    ks.wait_reason("HealthCheckFailed", "/web")


@parity
def test_an_invalid_expression_stalls_before_anything_is_applied(flux, api):
    exprs = [{"apiVersion": "v1", "kind": "ConfigMap", "current": "data."}]
    ks = flux.kustomization(flux.source({"a.yaml": config_map("a")}), wait=True, healthCheckExprs=exprs)
    ks.wait_reason("InvalidCELExpression", "data.", condition="Stalled")
    assert (ks.condition()["reason"], api.find("ConfigMap", "a")) == ("InvalidCELExpression", None)
    ks.wait(lambda obj: obj["status"]["observedGeneration"] == 1)
    ks.patch(healthCheckExprs=None)
    assert condition_of(ks.wait_ready(), "Stalled") == {}


def test_a_check_of_a_kind_that_is_installed_during_the_wait(flux, api):
    group = flux.unique("example.com")
    checks = [check(flux, f"{group}/v1", "Latecomer", "a")]
    ks = flux.kustomization(flux.source({"a.yaml": config_map("a")}), healthChecks=checks, retryInterval="1s")
    api.wait_for("ConfigMap", "a")
    api.install_crd(schemaless_crd("Latecomer", group))
    api.create(manifest(f"{group}/v1", "Latecomer", "a"))
    ks.wait_ready()


@parity
def test_without_fail_fast_the_wait_goes_on_until_all_have_ended(flux, api):
    flux.start_controller("--feature-gates=DisableFailFastBehavior=true")
    ks = flux.deploy({"all.yaml": [deployment("broken"), deployment("slow")]})
    report(api, "Deployment", "broken", DEADLINE_EXCEEDED)
    ks.patch(wait=True)
    assert_waits(ks)
    api.roll_out("slow")
    ks.wait_reason("HealthCheckFailed", "broken")
