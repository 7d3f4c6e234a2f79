"""A kind that is added to a known group is found."""

import time

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.guarantees.helpers import custom


def test_a_health_check_finds_a_kind_added_to_a_known_group(flux, api):
    group = f"{flux.namespace}.example.com"
    api.install_crd(schemaless_crd("Widget", group))
    checks = [{"apiVersion": f"{group}/v1", "kind": "Gadget", "name": "g", "namespace": flux.namespace}]
    files = {"w.yaml": custom(group, "Widget", "w")}
    app = flux.kustomization(flux.source(files), healthChecks=checks, timeout="10m", retryInterval="2s")
    app.wait(lambda obj: any(each["type"] == "Healthy" for each in obj["status"]["conditions"]))
    api.install_crd(schemaless_crd("Gadget", group))
    api.create(custom(group, "Gadget", "g"))
    app.wait_ready()


def test_a_commit_adds_a_kind_to_a_known_group_and_waits_for_it(flux):
    group = f"{flux.namespace}.example.com"

    def files(kind):
        return {f"{kind}.yaml": [schemaless_crd(kind, group), custom(group, kind, "x")]}

    app = flux.deploy(files("Widget"), wait=True)
    app.source.update(files("Gadget"))
    app.wait_ready()
    assert {"Widget/x", "Gadget/x"} < app.inventory_names


def test_many_objects_of_a_missing_kind_cost_few_discoveries(flux, proxy):
    flux.use_controller()
    start, objects = time.monotonic(), [custom("absent.example.com", "Widget", f"w{n}") for n in range(60)]
    flux.kustomization(flux.source({"w.yaml": objects})).wait_reason("ReconciliationFailed", "no matches for kind")
    assert len(proxy.seen(start, path="/apis")) <= 5
