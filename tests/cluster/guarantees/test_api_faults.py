"""No write of status depends on a cached version, and trouble with the API server passes by itself.

Intervals are an hour long, so each recovery here is the controller's own doing.
"""

import json

import pytest

from tests.cluster.deletion.helpers import wait_nothing_deferred
from tests.cluster.guarantees.helpers import STATUS, config_maps
from tests.support.kustomization import KIND
from tests.support.waiting import eventually

FLAGS = ["--min-retry-delay=100ms"]


def test_status_is_written_while_the_cache_is_stale(flux, api, proxy):
    app = flux.deploy(config_maps("a"))
    proxy.freeze_watches(plural="kustomizations")
    for name in "bc":
        app.annotate({"touched": name})
        app.source.commit(config_maps(name))
        app.wait_ready()
    assert (app.inventory_names, api.names("ConfigMap")) == ({"ConfigMap/c"}, {"c"})
    assert proxy.seen(status=409, plural="kustomizations") == []


def test_a_late_write_does_not_land_on_a_recreated_namesake(flux, api, proxy):
    old = flux.deploy(config_maps("a"))
    with proxy.delay(**STATUS, times=1) as fault:
        old.source.commit(config_maps("a", "b"))
        fault.wait_hit()
        api.force_delete(KIND, "app")
        new = flux.kustomization(flux.source(config_maps("c"), name="other"), prune=True)
    new.wait_ready()
    assert (new.inventory_names, api.names("ConfigMap") - {"b"}) == ({"ConfigMap/c"}, {"a", "c"})


@pytest.mark.parametrize(("status", "times"), [(409, 9), (429, 1), (500, 1), (503, 2), (504, 3)])
def test_refused_status_writes_are_made_good(flux, api, proxy, status, times):
    app = flux.deploy(config_maps("a"))
    fault = proxy.refuse(status, **STATUS, times=times)
    app.source.commit(config_maps("b"))
    app.wait_ready()
    assert (fault.hits, app.inventory_names, api.names("ConfigMap")) == (times, {"ConfigMap/b"}, {"b"})


@pytest.mark.parametrize("status", [409, 429, 504])
def test_refused_applies_and_deletes_are_made_good(flux, api, proxy, status):
    app = flux.deploy(config_maps("a"))
    faults = [
        proxy.refuse(status, plural="configmaps", verb=verb, mutates=True, times=1) for verb in ("patch", "delete")
    ]
    app.source.commit(config_maps("b"))
    app.wait_ready()
    assert ([each.hits for each in faults], api.names("ConfigMap")) == ([1, 1], {"b"})


def test_writes_whose_replies_are_lost_are_harmless(flux, api, proxy):
    app = flux.deploy(config_maps("a"))
    faults = [
        proxy.lose_reply(**STATUS, times=2),
        *(proxy.lose_reply(plural="configmaps", verb=verb, mutates=True, times=1) for verb in ("patch", "delete")),
    ]
    app.source.commit(config_maps("b"))
    app.wait_ready()
    assert [each.hits for each in faults] == [2, 1, 1]
    assert (app.inventory_names, api.names("ConfigMap")) == ({"ConfigMap/b"}, {"b"})


def test_expired_watches_catch_up_on_what_they_missed(flux, api, proxy):
    app = flux.deploy(config_maps("a"))
    with proxy.lose_events(plural="gitrepositories") as lost:
        app.source.commit(config_maps("b"))
        lost.wait_hit()
    proxy.refuse(410, verb="list", plural="gitrepositories", times=1)
    proxy.expire_watches(plural=lambda plural: plural in ("gitrepositories", "kustomizations"))
    app.wait_ready()
    assert api.names("ConfigMap") == {"b"}


def test_churn_with_conflicts_converges(flux, api, proxy):
    """A parent replaces all its children in each commit, without waiting, while every third status write conflicts."""
    source, writes = flux.source(), iter(range(1_000_000))

    def fleet(generation):
        names = [f"g{generation}-{number}" for number in range(8)]
        files = {f"fleet/{name}.yaml": flux.manifest(source, name=name, path=name) for name in names}
        source.commit(files | {path: obj for name in names for path, obj in config_maps(name, folder=name).items()})
        return set(names)

    parent = flux.kustomization(source, name="parent", path="fleet")
    proxy.refuse(409, **STATUS, verb=lambda _: next(writes) % 3 == 0)
    for generation in range(3):
        names = fleet(generation)
        api.wait_for("ConfigMap", f"g{generation}-0")
    parent.wait_ready()
    eventually(lambda: (api.names(KIND), api.names("ConfigMap")) == (names | {"parent"}, names))


def test_an_inventory_too_large_to_store_is_reported_and_nothing_is_applied(flux, api, proxy):
    app = flux.deploy(config_maps("a"))
    with proxy.refuse(413, **STATUS, body=lambda body: "_b__ConfigMap" in json.dumps(json.loads(body))):
        app.source.commit(config_maps("a", "b"))
        assert "split its objects" in app.wait_reason("ReconciliationFailed", "injected fault 413")["message"]
        assert api.names("ConfigMap") == {"a"}
    app.reconcile()
    app.wait_ready()


def test_a_duration_that_overflows_stops_only_its_own_kustomization(flux):
    """The CRD's pattern lets it through."""
    odd = flux.kustomization(flux.source(config_maps("odd"), name="odd"), name="odd", interval="9999999999h")
    flux.deploy(config_maps("a"))
    odd.wait(lambda obj: obj["status"]["conditions"])
    odd.patch(interval="1h")
    odd.wait_ready()


def test_it_carries_on_after_a_restart_of_the_api_server(flux, api, proxy):
    app = flux.deploy(config_maps("a", "b"))
    pid = flux.controller.pid
    with proxy.delay(plural="configmaps", name="c", mutates=True) as fault:
        app.source.commit(config_maps("b", "c"))
        fault.wait_hit()
        flux.plane.stop_apiserver()
    flux.plane.start_apiserver()
    app.wait_ready()
    app.source.commit(config_maps("c", "d"))
    app.wait_ready()
    wait_nothing_deferred(app)  # The prune waits for the watch of Kustomizations.
    assert (api.names("ConfigMap"), flux.controller.pid) == ({"c", "d"}, pid)
