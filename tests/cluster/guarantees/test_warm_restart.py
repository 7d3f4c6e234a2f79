"""A restart keeps what was verified, and still finds what has changed meanwhile."""

import time

import pytest

from tests.cluster.deletion.helpers import CLOSED_WINDOW
from tests.cluster.guarantees.helpers import config_maps, flags
from tests.support.manifests import secret
from tests.support.waiting import eventually

NAMES = [f"map-{number}" for number in range(24)]


def restart(controller, app, meanwhile=lambda: None):
    """Returns the time of the start, once the first reconciliation after it has ended."""
    controller.kill()
    before = app.get()["status"]["history"][0]["totalReconciliations"]
    meanwhile()
    start = time.monotonic()
    controller.start()
    app.wait(lambda obj: obj["status"]["history"][0]["totalReconciliations"] > before)
    return start


@pytest.fixture
def controller(flux, proxy):
    return flux.start_controller(kubeconfig=proxy.kubeconfig)


def test_nothing_that_is_unchanged_is_read_or_dry_run(flux, api, proxy, controller):
    app = flux.deploy(config_maps(*NAMES) | {"s.yaml": secret("s", {"key": "value"})}, wait=True)
    for _ in range(2):
        start = restart(controller, app)
        requests = [each for each in proxy.seen(start, namespace=flux.namespace) if each.plural != "events"]
        assert [(each.verb, each.plural, each.subresource) for each in requests] == [
            ("patch", "kustomizations", "status")
        ]


def test_a_drift_and_a_deletion_made_meanwhile_are_undone(flux, api, proxy, controller):
    def tamper():
        api.patch("ConfigMap", NAMES[0], {"data": {"key": "drifted"}})
        api.delete("ConfigMap", NAMES[1])

    app = flux.deploy(config_maps(*NAMES))
    start = restart(controller, app, tamper)
    assert [each["data"] for each in api.list("ConfigMap")] == [{"key": "value"}] * len(NAMES)
    assert {*NAMES[:2]} <= {each.name for each in proxy.seen(start, dry_run=True)} < set(NAMES)


def test_a_request_made_meanwhile_verifies_everything(flux, proxy, controller):
    app = flux.deploy(config_maps("a", "b"))
    start = restart(controller, app, lambda: app.annotate({"reconcile.fluxcd.io/requestedAt": "now"}))
    assert {each.name for each in proxy.seen(start, dry_run=True)} == {"a", "b"}


def test_a_request_that_a_closed_window_held_up_still_verifies_everything(flux, proxy, controller):
    app = flux.deploy(config_maps("a"), annotations={"kustos/windows": "* * * * * 1h UTC"})
    app.annotate(CLOSED_WINDOW)
    app.source.update(config_maps("a", value="new"))
    app.wait_reason("OutsideWindow")
    app.reconcile()
    start = restart(controller, app, lambda: app.source.update(config_maps("a")))
    assert {each.name for each in proxy.seen(start, dry_run=True)} == {"a"}


def test_a_kubeconfig_that_was_replaced_meanwhile_verifies_everything(flux, api, remote, controller):
    def rotate():
        api.apply(secret("remote", {"value": remote.kubeconfig.read_text() + "\n"}))

    app = flux.deploy(config_maps("a"), kubeConfig={"secretRef": {"name": "remote"}})
    assert not remote.seen(restart(controller, app), dry_run=True)
    assert {each.name for each in remote.seen(restart(controller, app, rotate), dry_run=True)} == {"a"}


def test_the_verify_interval_holds_across_restarts(flux, proxy):
    controller = flux.start_controller(*flags("--verify-interval=3s"), kubeconfig=proxy.kubeconfig)
    app = flux.deploy(config_maps("a", "b"))
    expiry = int(app.get()["status"]["history"][0]["metadata"]["kustos/verified"].split()[0])
    assert expiry <= time.time() + 3
    start = restart(controller, app, lambda: eventually(lambda: time.time() > expiry))
    assert {each.name for each in proxy.seen(start, dry_run=True)} == {"a", "b"}


def test_other_flags_verify_everything_once(flux, proxy, controller):
    app = flux.deploy(config_maps("a", "b"))
    controller.kill()
    start = time.monotonic()
    flux.start_controller("--override-manager=someone", kubeconfig=proxy.kubeconfig)
    app.wait(lambda obj: obj["status"]["history"][0]["totalReconciliations"] > 1)
    assert {each.name for each in proxy.seen(start, dry_run=True)} == {"a", "b"}
