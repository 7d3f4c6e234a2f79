from datetime import UTC, datetime, timedelta

import pytest

from kustos.health import HealthRules, State

assess = HealthRules().assess


def live(kind, spec=None, status=None, **metadata):
    api_version, _, kind = kind.rpartition("/")
    obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2, **metadata}}
    return obj | {"spec": spec or {}} | ({} if status is None else {"status": status})


def conditions(*words):
    """Each is `type status [reason [message]]`."""
    fields = ("type", "status", "reason", "message")
    return {"conditions": [dict(zip(fields, word.split(maxsplit=3), strict=False)) for word in words]}


def check(obj, state, text=""):
    verdict = assess(obj)
    assert (verdict.state, text in verdict.message) == (state, True), verdict


ROLLED_OUT = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 3)
AVAILABLE = conditions("Available True", "Progressing True NewReplicaSetAvailable")


@pytest.mark.parametrize(
    ("change", "state", "text"),
    [
        ({}, "Current", ""),
        ({"observedGeneration": 1}, "InProgress", "generation 2 is not observed"),
        ({"replicas": 2}, "InProgress", "replicas: 2/3"),
        ({"replicas": 4}, "InProgress", "1 old replicas"),
        ({"updatedReplicas": 1}, "InProgress", "updatedReplicas: 1/3"),
        ({"availableReplicas": 2}, "InProgress", "availableReplicas: 2/3"),
        ({"readyReplicas": 0}, "InProgress", "readyReplicas: 0/3"),
        (conditions("Available True", "Progressing True ReplicaSetUpdated"), "InProgress", "ReplicaSet"),
        (conditions("Available False", "Progressing True NewReplicaSetAvailable"), "InProgress", "Available"),
        (conditions("Progressing False ProgressDeadlineExceeded timed out"), "Failed", "Exceeded: timed out"),
        # The failure of an earlier rollout says nothing about this one.
        (conditions("Progressing False ProgressDeadlineExceeded") | {"observedGeneration": 1}, "InProgress", ""),
    ],
)
def test_deployment(change, state, text):
    spec = {"replicas": 3, "progressDeadlineSeconds": 600}
    check(live("apps/v1/Deployment", spec, ROLLED_OUT | AVAILABLE | change), state, text)


def test_deployment_without_a_deadline_needs_no_progressing_condition():
    spec = {"replicas": 3, "progressDeadlineSeconds": 2**31 - 1}
    check(live("apps/v1/Deployment", spec, ROLLED_OUT | conditions("Available True")), "Current")


@pytest.mark.parametrize(
    ("strategy", "change", "state"),
    [
        ({}, {}, "Current"),
        ({}, {"readyReplicas": 2}, "InProgress"),
        ({}, {"replicas": 4}, "InProgress"),
        ({}, {"currentReplicas": 2}, "InProgress"),
        ({}, {"updateRevision": "b"}, "InProgress"),
        ({"type": "OnDelete"}, {"readyReplicas": 0}, "Current"),
        ({"rollingUpdate": {"partition": 2}}, {"updatedReplicas": 1, "updateRevision": "b"}, "Current"),
        ({"rollingUpdate": {"partition": 0}}, {"updatedReplicas": 2}, "InProgress"),
    ],
)
def test_stateful_set(strategy, change, state):
    status = ROLLED_OUT | {"currentReplicas": 3, "currentRevision": "a", "updateRevision": "a"} | change
    check(live("apps/v1/StatefulSet", {"replicas": 3, "updateStrategy": strategy}, status), state)


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({}, "Current"),
        ({"fullyLabeledReplicas": 2}, "InProgress"),
        ({"replicas": 4}, "InProgress"),
        (conditions("ReplicaFailure True FailedCreate"), "InProgress"),
    ],
)
def test_replica_set(change, state):
    check(live("apps/v1/ReplicaSet", {"replicas": 3}, ROLLED_OUT | {"fullyLabeledReplicas": 3} | change), state)


@pytest.mark.parametrize(
    "count", ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"]
)
def test_daemon_set(count):
    counts = "observedGeneration desiredNumberScheduled currentNumberScheduled updatedNumberScheduled numberAvailable"
    status = dict.fromkeys([*counts.split(), "numberReady"], 2)
    check(live("apps/v1/DaemonSet", status=status), "Current")
    check(live("apps/v1/DaemonSet", status=status | {count: 1}), "InProgress", f"{count}: 1/2")


def test_daemon_set_that_no_controller_has_seen():
    check(live("apps/v1/DaemonSet", status={"desiredNumberScheduled": 0}), "InProgress", "observedGeneration")


CRASHING = {
    "phase": "Running",
    "containerStatuses": [{"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}, {"name": "proxy"}],
}
UNSCHEDULABLE = {"phase": "Pending"} | conditions("PodScheduled False Unschedulable no nodes")


@pytest.mark.parametrize(
    ("kind", "spec", "status", "state", "text"),
    [
        ("batch/v1/Job", {}, {}, "InProgress", "not started"),
        ("batch/v1/Job", {}, {"startTime": "2024-01-01T00:00:00Z", "active": 1}, "InProgress", "1 active"),
        ("batch/v1/Job", {}, conditions("Complete True"), "Current", ""),
        ("batch/v1/Job", {}, conditions("Failed True BackoffLimitExceeded"), "Failed", "BackoffLimitExceeded"),
        ("batch/v1/Job", {"suspend": True}, {}, "Current", "suspended"),
        ("batch/v1/CronJob", {}, {}, "Current", ""),
        ("v1/Pod", {}, {}, "InProgress", ""),
        ("v1/Pod", {}, {"phase": "Pending"}, "InProgress", ""),
        ("v1/Pod", {}, {"phase": "Running"}, "InProgress", "not ready"),
        ("v1/Pod", {}, {"phase": "Running"} | conditions("Ready True"), "Current", ""),
        ("v1/Pod", {}, {"phase": "Failed"}, "Current", ""),
        ("v1/Pod", {}, {"phase": "Unknown"}, "Unknown", ""),
        ("v1/Pod", {}, CRASHING, "Failed", "container web"),
        ("v1/PersistentVolumeClaim", {}, {"phase": "Pending"}, "InProgress", "Pending"),
        ("v1/PersistentVolumeClaim", {}, {"phase": "Bound"}, "Current", ""),
        ("v1/Service", {"type": "LoadBalancer"}, {}, "InProgress", "clusterIP"),
        ("v1/Service", {"type": "LoadBalancer", "clusterIP": "10.0.0.2"}, {}, "Current", ""),
        ("policy/v1/PodDisruptionBudget", {}, {"observedGeneration": 1}, "InProgress", ""),
        ("policy/v1/PodDisruptionBudget", {}, {"observedGeneration": 2}, "Current", ""),
    ],
)
def test_other_built_in_kinds(kind, spec, status, state, text):
    check(live(kind, spec, status), state, text)


@pytest.mark.parametrize(
    ("words", "state"),
    [
        ([], "InProgress"),
        (["NamesAccepted True", "Established False Installing"], "InProgress"),
        (["NamesAccepted True", "Established True"], "Current"),
        (["NamesAccepted False KindConflict"], "Failed"),
        (["Established False NotAccepted"], "Failed"),
    ],
)
def test_custom_resource_definition(words, state):
    check(live("apiextensions.k8s.io/v1/CustomResourceDefinition", status=conditions(*words)), state)


@pytest.mark.parametrize(
    ("status", "state", "text"),
    [
        (None, "Current", ""),
        ({"observedGeneration": -1}, "InProgress", "-1"),
        (conditions("Ready True"), "Current", ""),
        (conditions("Ready False InstallFailed chart is missing"), "InProgress", "InstallFailed: chart is missing"),
        (conditions("Ready Unknown"), "InProgress", ""),
        (conditions("Ready True", "Reconciling True"), "InProgress", "Reconciling"),
        (conditions("Ready False", "Stalled True RetriesExceeded"), "Failed", "RetriesExceeded"),
        (conditions("Stalled False", "Synced False"), "Current", ""),
        ("fine", "Unknown", "status is not an object"),
        ({"observedGeneration": "2"}, "Current", ""),
        ({"observedGeneration": "2"} | conditions("Ready False"), "InProgress", "Ready=False"),
        ({"observedGeneration": "1"} | conditions("Ready True"), "InProgress", "generation 2 is not observed"),
        ({"observedGeneration": "5f8b7c"}, "Unknown", "not an integer"),
        ({"observedGeneration": True}, "Unknown", "not an integer"),
        ({"conditions": {"Ready": True}}, "Unknown", "not a list"),
        ({"conditions": ["Ready"]}, "Unknown", "conditions[0] is not an object"),
        ({"conditions": [{"type": "Ready", "status": True}]}, "Unknown", "conditions[0].status is not a string"),
    ],
)
def test_custom_resource(status, state, text):
    check(live("helm.toolkit.fluxcd.io/v2/HelmRelease", status=status), state, text)


def test_a_kind_is_known_by_its_group_too():
    check(live("example.com/v1/Deployment", {"replicas": 3}), "Current")


def test_deletion_ends_health_but_for_a_job():
    deleted = {"deletionTimestamp": "2024-01-01T00:00:00Z"}
    check(live("v1/ConfigMap", **deleted), "Terminating")
    check(live("batch/v1/Job", status=conditions("Complete True"), **deleted), "Current")


def test_an_unschedulable_pod_fails_after_a_grace_period():
    created = datetime.now(UTC)
    young = assess(live("v1/Pod", status=UNSCHEDULABLE, creationTimestamp=(created + timedelta(hours=1)).isoformat()))
    assert young.state is State.IN_PROGRESS
    assert 0 < young.recheck_after <= 3615
    old = (created - timedelta(seconds=16)).isoformat()
    check(live("v1/Pod", status=UNSCHEDULABLE, creationTimestamp=old), "Failed", "no nodes")


SELECTOR = {
    "matchLabels": {"app": "db"},
    "matchExpressions": [
        {"key": "tier", "operator": "In", "values": ["a", "b"]},
        {"key": "canary", "operator": "DoesNotExist"},
    ],
}


def pod(name, status, **metadata):
    return {"metadata": {"name": name, **metadata}, "status": status}


@pytest.mark.parametrize("kind", ["StatefulSet", "ReplicaSet"])
def test_crashing_pods_fail_an_unfinished_set(kind):
    verdict = assess(live(f"apps/v1/{kind}", {"selector": SELECTOR}))
    assert verdict.pod_selector == "app=db,tier in (a,b),!canary"
    passing = [pod("new", UNSCHEDULABLE), pod("old", CRASHING, deletionTimestamp="2024-01-01T00:00:00Z")]
    assert HealthRules.with_pods(verdict, passing) == verdict
    failure = HealthRules.with_pods(verdict, passing + [pod(f"db-{n}", CRASHING) for n in range(5)])
    assert failure.state is State.FAILED
    assert failure.message.startswith("Pod db-0: CrashLoopBackOff in container web; ")
    assert failure.message.endswith("; and 2 more")


def test_pods_do_not_matter_to_a_deployment_or_a_finished_set():
    assert assess(live("apps/v1/Deployment", {"selector": SELECTOR})).pod_selector is None
    assert assess(live("apps/v1/StatefulSet", {"selector": SELECTOR, "replicas": 0})).pod_selector is None
