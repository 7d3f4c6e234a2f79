"""A lossy or frozen watch heals at its next audit."""

import math
import re
import statistics
import time

import pytest

from tests.cluster.guarantees.helpers import config_maps, flags
from tests.support.kustomization import KIND
from tests.support.manifests import config_map
from tests.support.waiting import eventually

FLAGS = ["--audit-interval=1s"]
REPAIR = "audit found changes that the watch missed"


def spoil(proxy, how, plural, change):
    """Makes a change that the watch of that kind does not report."""
    proxy.open_watches(plural=plural)
    if how == "frozen":
        proxy.freeze_watches(plural=plural)
        change()
        return
    with proxy.lose_events(plural=plural) as fault:
        change()
        fault.wait_hit()


@pytest.mark.parametrize("how", ["lossy", "frozen"])
def test_a_missed_revision_is_applied_and_nothing_else_runs(flux, api, proxy, how):
    app, bystander = flux.deploy(config_maps("a", "b")), flux.deploy(config_maps("c"), name="bystander")
    version, start = bystander.get()["metadata"]["resourceVersion"], time.monotonic()
    spoil(proxy, how, "gitrepositories", lambda: app.source.update(config_maps("a", value="new")))
    app.wait_ready()
    assert api.get("ConfigMap", "a")["data"] == {"key": "new"}
    assert {each.name for each in proxy.seen(start, dry_run=True)} <= {"a", "b"}
    assert bystander.get()["metadata"]["resourceVersion"] == version
    assert flux.controller.logs(msg=REPAIR, kind="GitRepository")
    assert re.search(r'kustos_audit_repairs_total\{kind="GitRepository"\} [1-9]', flux.controller.metrics())


def test_a_missed_creation_edit_and_deletion_of_a_kustomization_are_found(flux, api, proxy):
    flux.use_controller()
    source = flux.source(config_maps("a", folder="one") | config_maps("b", folder="two"))
    proxy.open_watches(plural="kustomizations")
    with proxy.lose_events(plural="kustomizations"):
        app = flux.kustomization(source, path="one")
        app.wait_ready()
        app.patch(path="two")
        app.wait_ready()
        assert api.names("ConfigMap") == {"b"}
        app.delete()
    assert (api.names("ConfigMap"), api.names(KIND)) == (set(), set())


def test_a_missed_change_of_a_watched_config_map_is_rendered(flux, api, proxy):
    api.create(config_map("vars", {"word": "old"}, labels={"reconcile.fluxcd.io/watch": "Enabled"}))
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    flux.deploy(config_maps("a", value="${word}"), postBuild=variables)
    spoil(proxy, "frozen", "configmaps", lambda: api.patch("ConfigMap", "vars", {"data": {"word": "new"}}))
    eventually(lambda: api.get("ConfigMap", "a")["data"] == {"key": "new"})


def test_a_missed_drift_and_deletion_are_undone(flux, api, proxy):
    flux.deploy(config_maps("a", "b"), interval="1s")
    with proxy.lose_events(plural="configmaps"):
        api.patch("ConfigMap", "a", {"data": {"key": "drifted"}})
        api.delete("ConfigMap", "b")
        eventually(lambda: [each["data"] for each in api.list("ConfigMap")] == [{"key": "value"}] * 2)


def test_a_request_reads_the_source_live(flux, api, proxy):
    app = flux.deploy(config_maps("a"))
    with proxy.hang(verb="list", plural="gitrepositories"):
        spoil(proxy, "frozen", "gitrepositories", lambda: app.source.commit(config_maps("b")))
        assert app.reconcile()["status"]["lastAppliedRevision"] == app.source.revision
    assert api.names("ConfigMap") == {"b"}


def test_auditing_ten_thousand_costs_under_a_twentieth_of_direct_reads(flux, proxy):
    """Counts the requests of idle audits, and scales them by the page size that they ask for."""
    flux.start_controller(*flags(*FLAGS), kubeconfig=proxy.kubeconfig)
    source = flux.source(config_maps("a"))
    for each in [flux.kustomization(source, name=f"app-{n}", namePrefix=f"n{n}-") for n in range(5)]:
        each.wait_ready()
    start = time.monotonic()
    eventually(lambda: len(proxy.seen(start, verb="list", plural="kustomizations")) >= 5, what="five audits")
    lists = proxy.seen(start, verb="list", path=lambda path: ".toolkit.fluxcd.io/" in path)
    assert proxy.seen(start, verb="get", plural=lambda plural: plural in {each.plural for each in lists}) == []

    # Under load, a late event can cause a repair, whose list is no audit.
    page = statistics.mode(each.query["limit"] for each in lists)
    lists = [each for each in lists if each.query["limit"] == page]
    # The pause is the shortest one seen, and no kind is given credit for being audited less often when large.
    by_kind = {plural: [each.at for each in lists if each.plural == plural] for plural in {e.plural for e in lists}}
    intervals_apart = min((times[-1] - times[0]) / (len(times) - 1) for times in by_kind.values() if len(times) > 2)
    pages = math.ceil(10_000 / int(page))
    each_round = 2 * pages + len(by_kind) - 2
    a_day = each_round * 24 * 60 / intervals_apart
    print(f"{a_day:.0f} requests a day")
    assert a_day < 0.05 * 480_000
