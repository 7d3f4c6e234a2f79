"""Step 3 of docs/swap-it-in.md: a shard beside the controller that is in charge, and the way back."""

from kustos.cli.controller.deployment import manager_of
from tests.cluster.preflight.helpers import PEER
from tests.support.controller import KUSTOS, RUNTIME_NAMESPACE
from tests.support.kustomization import KIND
from tests.support.manifests import config_map

LABEL = "sharding.fluxcd.io/key"
LEAVES_SHARDS = f"--watch-label-selector=!{LABEL}"
INSTALL = ("install", "--shard=trial", "--apply", "--")


def test_a_trial_does_not_lose_upstreams_lockdown(api, kustos, deployed):
    assert "no kustomize-controller can be read" in kustos.error(*INSTALL)
    deployed()
    assert "runs this shard too" in kustos.error(*INSTALL)
    lockdown = ["--default-service-account=tenant", "--no-cross-namespace-refs"]
    deployed(LEAVES_SHARDS, *lockdown, env=[{"name": "HTTPS_PROXY", "value": "the-password"}])
    for command in (INSTALL, ("install", "--shadow", "--apply")):
        assert "sets --default-service-account, --no-cross-namespace-refs;" in kustos.error(*command)
    assert not api.names("Deployment", RUNTIME_NAMESPACE) & {"kustos-trial", "kustos-shadow"}
    output = kustos(*INSTALL, *lockdown).output
    api.delete("Deployment", "kustos-trial", RUNTIME_NAMESPACE)
    assert "lacks these variables" in output and "HTTPS_PROXY" in output and "the-password" not in output


def test_a_label_moves_a_kustomization_there_and_back(flux, api, kustos, deployed):
    deployed(LEAVES_SHARDS)
    kustos(*INSTALL)
    flags = manager_of(api.get("Deployment", "kustos-trial", RUNTIME_NAMESPACE))["args"]
    main = flux.start_controller(LEAVES_SHARDS, program=PEER)
    shard = flux.start_controller(*flags, "--events-addr=", program=KUSTOS)
    app = flux.deploy({"a.yaml": config_map("stays"), "b.yaml": config_map("b"), "c.yaml": config_map("c")})
    version = api.get("ConfigMap", "stays")["metadata"]["resourceVersion"]
    for key, removed, leaving in (("trial", "b", main), (None, "c", shard)):
        api.patch(KIND, "app", {"metadata": {"labels": {LABEL: key}}})
        app.reconcile()
        revision = app.source.update({f"{removed}.yaml": None})
        app.wait_ready()
        assert api.find("ConfigMap", removed) is None and revision not in leaving.log_text
        assert kustos("preflight").stdout.endswith(": no difference\n")
    api.delete("Deployment", "kustos-trial", RUNTIME_NAMESPACE)
    assert api.get("ConfigMap", "stays")["metadata"]["resourceVersion"] == version
