"""`kustos why`, on what either controller reports."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import config_map, deployment, manifest, service_account
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity


def path_of(explanation):
    return [(each.get("depth", 0), each["kind"], each["name"], each["state"]) for each in explanation["chain"]]


def fail_source(api, source, message):
    condition = {"type": "Ready", "status": "False", "reason": "GitOperationFailed", "message": message}
    api.set_status(
        source.kind, source.name, {"conditions": [condition | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}
    )


def test_follows_dependencies_to_a_failing_source(flux, api, kustos):
    broken, good = flux.source(name="broken"), flux.source({"a.yaml": config_map("a")})
    fail_source(api, broken, "authentication required \x1b]0;title\x07")
    flux.kustomization(broken, name="infra").wait_reason("ArtifactFailed")
    for name, needs in (("left", ["infra"]), ("right", ["infra"]), ("apps", ["left", "right"])):
        flux.kustomization(good, name=name, dependsOn=[{"name": n} for n in needs]).wait_reason("DependencyNotReady")

    explanation = kustos.json("why", "apps")
    assert path_of(explanation) == [
        (0, "Kustomization", "apps", "Waiting"),
        (1, "Kustomization", "left", "Waiting"),
        (2, "Kustomization", "infra", "Failed"),
        (3, "GitRepository", "broken", "Failed"),
        (1, "Kustomization", "right", "Waiting"),
        (2, "Kustomization", "infra", "Failed"),
    ]
    assert [cause["name"] for cause in explanation["rootCauses"]] == ["broken"]
    text = kustos("why", "apps").stdout
    assert f"Root cause: GitRepository/{flux.namespace}/broken is Failed (GitOperationFailed)" in text
    assert "spec.secretRef" in text
    assert not {"\x1b", "\x07"} & set(text)


def test_names_a_cycle_a_missing_dependency_and_a_suspended_one(flux, kustos):
    source, here = flux.source({"a.yaml": config_map("a")}), flux.namespace
    flux.kustomization(source, name="paused", suspend=True)
    for name, needs in (("a", ["b", "typo", "paused"]), ("b", ["a"])):
        flux.kustomization(source, name=name, dependsOn=[{"name": n} for n in needs]).wait_reason("DependencyNotReady")
    cycle, missing, suspended = kustos.json("why", "a")["rootCauses"]
    assert cycle["message"] == f"a cycle: {here}/a -> {here}/b -> {here}/a"
    assert (missing["name"], missing["state"]) == ("typo", "NotFound")
    assert suspended["advice"] == f"Resume it: kustos resume paused -n {here}"


def test_shows_a_false_ready_expression(flux, kustos):
    base = flux.deploy({"a.yaml": config_map("a")}, name="base")
    needs = [{"name": "base", "readyExpr": "dep.spec.interval == '5m'"}]
    flux.kustomization(base.source, dependsOn=needs).wait_reason("DependencyNotReady")
    (cause,) = kustos.json("why", "app")["rootCauses"]
    assert (cause["name"], cause["message"]) == ("base", "the readyExpr is false: dep.spec.interval == '5m'")


def test_follows_a_health_check_through_a_nested_kustomization_to_a_pod(flux, api, kustos):
    inner = flux.source({"web.yaml": [deployment("web"), config_map("fine")]}, name="inner")
    outer = flux.source({"nested.yaml": flux.manifest(inner, name="nested", wait=True)})
    flux.kustomization(outer, wait=True)
    api.wait_for("Deployment", "web")
    api.wait_for("ServiceAccount", "default")
    containers = {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}
    api.create(manifest("v1", "Pod", "web-1", containers, labels={"app": "web"}))
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}
    container = {"name": "app", "image": "app:1", "imageID": "", "ready": False, "restartCount": 0, "state": waiting}
    api.set_status("Pod", "web-1", {"containerStatuses": [container]})

    def explained():
        explanation = kustos.json("why", "app")
        assert [step[1:3] for step in path_of(explanation)] == [
            ("Kustomization", "app"),
            ("Kustomization", "nested"),
            ("Deployment", "web"),
            ("Pod", "web-1"),
        ]
        return explanation

    (cause,) = eventually(explained)["rootCauses"]
    assert cause["message"] == "container app: ImagePullBackOff: no such image"
    assert "imagePullSecrets" in cause["advice"]
    api.roll_out("web")


def test_gives_advice_that_fits_the_failure(flux, api, kustos):
    api.create(service_account("tenant"))
    source = flux.source(
        {
            "bad/a.yaml": "a: [",
            "plain/a.yaml": config_map("a"),
            "unknown/a.yaml": manifest("absent.example.com/v1", "Widget", "a"),
            "variable/a.yaml": config_map("a", {"key": "${absent}"}),
        }
    )
    absent_map = {"substituteFrom": [{"kind": "ConfigMap", "name": "absent"}]}
    cases = {
        "path": ({"path": "./absent"}, "Correct spec.path"),
        "build": ({"path": "./bad"}, f"kustos diff build -n {flux.namespace} --path ./bad"),
        "kind": ({"path": "./unknown"}, "Install the kind's CRD"),
        "rights": ({"path": "./plain", "serviceAccountName": "tenant"}, f"ServiceAccount {flux.namespace}/tenant"),
        "namespace": ({"path": "./plain", "targetNamespace": "absent"}, "Add the Namespace"),
        "nowhere": ({"path": "./plain", "targetNamespace": None}, "Set spec.targetNamespace"),
        "variable": ({"path": "./variable", "postBuild": {"substitute": {"a": "b"}}}, "Define the variable"),
        "values": ({"path": "./variable", "postBuild": absent_map}, "mark its entry optional"),
    }
    for name, (spec, _) in cases.items():
        flux.kustomization(source, name=name, **spec)

    def advice_for(name):
        (cause,) = kustos.json("why", name)["rootCauses"]
        return cause["state"] == "Failed" and cause

    for name, (_, advice) in cases.items():
        cause = eventually(lambda name=name: advice_for(name))
        assert advice in cause["advice"], cause


def test_a_ready_kustomization_still_tells_of_a_stale_source_and_unhealthy_objects(flux, api, kustos):
    app = flux.deploy({"web.yaml": deployment("web")})
    fail_source(api, app.source, "couldn't find remote ref")
    explanation = kustos.json("why", "app")
    assert explanation["rootCauses"] == []
    source, objects = explanation["notes"]
    assert "spec.ref" in source["message"]
    assert f"Deployment/{flux.namespace}/web is InProgress" in objects["message"]


def test_a_deletion_names_the_finalizer_that_holds_it(flux, api, kustos):
    files = {"a.yaml": config_map("a", finalizers=["example.com/hold"])}
    flux.deploy(files, deletionPolicy="WaitForTermination").delete(wait=False)
    eventually(lambda: "example.com/hold" in kustos.json("why", "app")["rootCauses"][0]["advice"])
    api.force_delete("ConfigMap", "a")


def test_follows_a_named_health_check_to_the_source_of_a_helm_release(flux, api, kustos):
    crd = schemaless_crd("HelmRelease", "helm.toolkit.fluxcd.io")
    api.install_crd(crd)
    try:
        fail_source(api, flux.source(name="chart", kind="OCIRepository"), "MANIFEST_UNKNOWN")
        reference = {"apiVersion": "helm.toolkit.fluxcd.io/v1", "kind": "HelmRelease", "name": "db"}
        spec = {"spec": {"chartRef": {"kind": "OCIRepository", "name": "chart"}}}
        api.create(manifest("helm.toolkit.fluxcd.io/v1", "HelmRelease", "db", spec))
        api.set_status("HelmRelease", "db", {"conditions": [{"type": "Stalled", "status": "True"}]})
        check = reference | {"namespace": flux.namespace}
        flux.kustomization(flux.source({"a.yaml": config_map("a")}), healthChecks=[check]).wait_reason(
            "HealthCheckFailed"
        )
        eventually(lambda: [step[2] for step in path_of(kustos.json("why", "app"))] == ["app", "db", "chart"])
    finally:
        api.delete("CustomResourceDefinition", crd["metadata"]["name"])
        api.wait_gone("CustomResourceDefinition", crd["metadata"]["name"])
