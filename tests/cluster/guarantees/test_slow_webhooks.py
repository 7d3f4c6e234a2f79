"""An admission webhook that does not answer holds a worker only briefly."""

import socket

import pytest

from kustos.localcluster.errors import RequestFailed
from tests.cluster.guarantees.helpers import config_maps
from tests.support.controller import with_constants
from tests.support.manifests import config_map, manifest
from tests.support.waiting import eventually

MANY = config_maps(*(f"map-{number}" for number in range(40)))
IMPATIENT = {"kustos.api.kustomization.SHORTEST_TIMEOUT": 1}


@pytest.fixture
def dead_webhook(flux, api):
    """Sends the namespace's ConfigMaps to a port that accepts connections and says nothing."""

    def refuses():
        try:
            api.request("POST", f"{api.path('ConfigMap')}?dryRun=All", config_map("probe"))
        except RequestFailed as error:
            return "failed calling webhook" in str(error)

    def install(failure_policy):
        webhook = {
            "name": "dead.example.test",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Fail",
            "timeoutSeconds": 1,
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}/"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": flux.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }
        for policy in dict.fromkeys(("Fail", failure_policy)):  # Only a refusal shows that it is in force.
            body = {"webhooks": [webhook | {"failurePolicy": policy}]}
            api.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "dead", body))
            eventually(lambda policy=policy: bool(refuses()) == (policy == "Fail"))

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        yield install


def test_a_few_slow_refusals_end_the_dry_run(flux, api, proxy, dead_webhook):
    flux.start_controller("--concurrent=1", "--concurrent-ssa=4", kubeconfig=proxy.kubeconfig)
    dead_webhook("Fail")
    app = flux.kustomization(flux.source(MANY))
    assert "dead.example.test" in app.wait_reason("ReconciliationFailed")["message"]
    flux.deploy(config_maps("a"), name="other", targetNamespace=flux.new_namespace("other"))
    assert len({each.name for each in proxy.seen(dry_run=True, namespace=flux.namespace)}) <= 12  # Three rounds.


def test_they_end_a_plan_too(flux, proxy, dead_webhook):
    flux.start_controller("--concurrent-ssa=4", kubeconfig=proxy.kubeconfig)
    dead_webhook("Fail")
    app = flux.kustomization(flux.source(MANY), suspend=True, annotations={"kustos/plan": "true"})
    assert "dead.example.test" in app.wait_reason("PlanFailed", "was not checked", condition="Planned")["message"]
    assert len({each.name for each in proxy.seen(dry_run=True)}) <= 12


def test_the_timeout_ends_an_apply_that_a_webhook_slows_down(flux, api, proxy, dead_webhook):
    flux.start_controller("--concurrent-ssa=4", kubeconfig=proxy.kubeconfig, program=with_constants(IMPATIENT))
    dead_webhook("Ignore")
    app = flux.kustomization(flux.source(MANY), timeout="2s")
    message = app.wait_reason("ReconciliationFailed", "did not finish within the timeout of 2s")["message"]
    assert f"ConfigMap/{flux.namespace}/map-" in message
    assert len(proxy.seen(dry_run=True)) < len(MANY) / 2

    api.delete("ValidatingWebhookConfiguration", "dead")
    app.patch(timeout="5m")
    app.wait_ready()
    assert len(api.names("ConfigMap")) == len(MANY)
