"""What status says about a reconciliation that is slow, has failed or is stalled."""

import pytest

from tests.support.controller import with_constants
from tests.support.kustomization import condition_of
from tests.support.manifests import config_map, deployment, service

FILES = {"a.yaml": config_map("a")}
DEADLINE_EXCEEDED = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}


def test_only_a_slow_first_build_shows_as_progressing(flux):
    flux.start_controller(program=with_constants({"kustos.controller.reporting.reporter.SLOW_BUILD": 0}))
    source = flux.source(FILES)
    with source.stalled_downloads():
        app = flux.kustomization(source)
        app.wait_reason("Progressing", f"Building manifests for revision {source.revision}", condition="Reconciling")
        assert app.condition()["status"] == "Unknown"
    before = app.wait_ready()["status"]["conditions"]
    assert [each["type"] for each in before] == ["Ready"]

    with source.stalled_downloads():
        source.update({"README.md": "Hello"})
        flux.deploy({"w.yaml": config_map("witness")}, name="witness")
        assert (source.downloads, app.status["conditions"]) == (2, before)


def test_reconciling_names_the_step_that_failed(flux, api):
    def failed_step(reason):
        app.wait_reason(reason)
        return app.wait_reason("ProgressingWithRetry", condition="Reconciling")["message"].partition(" for ")[0]

    app = flux.kustomization(flux.source({"a.yaml": "a: [unclosed"}), wait=True)
    assert failed_step("BuildFailed") == "Building manifests"
    app.source.commit({"a.yaml": service("web", port=0)})
    assert failed_step("ReconciliationFailed") == "Detecting drift"
    app.source.commit({"a.yaml": deployment("web")})
    api.wait_for("Deployment", "web")
    api.set_status("Deployment", "web", {"observedGeneration": 1, "conditions": [DEADLINE_EXCEEDED]})
    assert failed_step("HealthCheckFailed") == "Running health checks"


@pytest.mark.parity
def test_a_stall_that_a_flag_causes_leaves_the_generation_unobserved(flux):
    flux.start_controller("--feature-gates=ExternalArtifact=false")
    decryption = {"provider": "sops", "serviceAccountName": "reader"}
    stalled = {
        "FeatureGateDisabled": flux.kustomization(flux.source(FILES), name="gated", decryption=decryption),
        "AccessDenied": flux.kustomization({"kind": "ExternalArtifact", "name": "bundle"}, name="external"),
    }
    for reason, ks in stalled.items():
        obj = ks.wait(lambda obj, reason=reason: condition_of(obj)["reason"] == reason)
        assert obj["status"]["observedGeneration"] == -1
