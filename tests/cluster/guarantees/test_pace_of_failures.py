"""How often a failure is retried, and alerted."""

import itertools
import re

from tests.cluster.guarantees.helpers import child, config_maps
from tests.support.kustomization import KIND
from tests.support.manifests import config_map
from tests.support.waiting import eventually


def reconciliations_begun(controller):
    return float(re.search(r"^workqueue_queue_duration_seconds_count\S* (\S+)", controller.metrics(), re.M)[1])


def test_failures_of_every_step_wait_for_the_retry_interval(flux, proxy, alerts):
    pruning = flux.deploy(config_maps("a", "b"), name="prune")
    proxy.refuse(403, verb="delete", plural="configmaps")
    pruning.source.commit(config_maps("a"))
    failing = {
        "path": flux.kustomization(flux.source(config_maps("c"), name="path"), name="path", path="gone"),
        "build": flux.kustomization(flux.source({"a.yaml": "a: ["}, name="build"), name="build"),
        "apply": flux.kustomization(flux.source({"a.yaml": config_map("A_")}, name="apply"), name="apply"),
        "prune": pruning,
    }
    eventually(lambda: all(map(alerts, failing)), what="an alert from each")
    flux.deploy(config_maps("witness"), name="witness").reconcile()
    assert len(alerts()) == len(failing)
    for name in failing:
        (failure,) = flux.controller.logs(name=name, level="error")
        assert failure["msg"].endswith("next try in 1h0m0s")


def test_retries_come_at_the_retry_interval(flux, proxy):
    flux.kustomization(flux.source({"a.yaml": config_map("a", {"?": ""})}), retryInterval="1s")
    eventually(lambda: len(proxy.seen(dry_run=True)) >= 3)
    assert all(b.at - a.at >= 0.9 for a, b in itertools.pairwise(proxy.seen(dry_run=True)))


def test_early_retries_of_a_transient_fault_do_not_alert(flux, proxy, alerts):
    fault = proxy.refuse(504, plural="configmaps", dry_run=True, times=2)
    flux.deploy(config_maps("a"))
    eventually(alerts)
    assert (fault.hits, len(alerts())) == (2, 1)


def test_a_folder_removed_with_its_kustomization_gives_no_error(flux, api, proxy, alerts):
    source = flux.source()
    kept = config_maps("kept", folder="fleet")
    files = {f"fleet/{name}.yaml": flux.manifest(source, name=name, path=name) for name in "ab"}
    source.commit(kept | files | config_maps("a", folder="a") | config_maps("b", folder="b"))
    parent = flux.kustomization(source, name="parent", path="fleet")
    for name in "ab":
        child(api, name, source).wait_ready()
    parent.wait_ready()
    # The children see the commit before the parent has deleted them.
    with proxy.delay(verb="delete", plural="kustomizations") as fault:
        before = reconciliations_begun(flux.controller)
        source.commit(kept)
        fault.wait_hit()
        # The parent's, and two of each child, whose first has therefore ended.
        eventually(lambda: alerts() or reconciliations_begun(flux.controller) >= before + 5)
        assert not alerts()
    eventually(lambda: (api.names(KIND), api.names("ConfigMap")) == ({"parent"}, {"kept"}))
    assert alerts() == flux.controller.logs(level="error") == []
