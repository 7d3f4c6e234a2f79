"""A server that fails or is starting makes a deletion wait, and changes no decision."""

import pytest

from tests.cluster.deletion.helpers import CLOSED_WINDOW, account, siblings, wait_deferred, wait_nothing_deferred
from tests.cluster.deletion.test_two_references import MOVE, MOVED, STAYING, giver_and_taker, reference
from tests.cluster.guarantees.helpers import one_of, owner, uid
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import secret


def test_an_object_moves_to_a_kustomization_that_was_created_while_the_watch_was_down(flux, api, proxy):
    (giver,) = siblings(flux, flux.source(STAYING | MOVED), "giver")
    before = uid(api, "moved")
    with proxy.delay(plural="kustomizations", verb=one_of("list", "watch")) as down:
        proxy.expire_watches(plural="kustomizations")
        down.wait_hit()
        flux.kustomization(giver.source, name="taker", path="taker")
        giver.source.update(MOVE)
        wait_deferred(giver, "ClaimsUnknown", "lost touch")
    wait_nothing_deferred(giver)
    assert (uid(api, "moved"), owner(api, "moved")) == (before, "taker")


@pytest.mark.parametrize("question", [{"plural": "selfsubjectaccessreviews"}, {"name": "kube-system"}], ids=str)
def test_one_failure_through_the_takers_kubeconfig_is_not_its_answer(flux, api, tmp_path, question):
    flux.controller.restart()  # It forgets where the kubeconfigs lead.
    with FaultProxy(flux.plane, tmp_path) as gateway, gateway.refuse(500, times=1, **question) as fault:
        api.create(secret("two", {"value": gateway.kubeconfig.read_text()}))
        references = reference(api, "one", flux.plane), {"secretRef": {"name": "two"}}
        giver, _ = giver_and_taker(flux, STAYING | MOVED, *references)
        giver.source.update(MOVE)
        wait_deferred(giver, "Transferring", "taker")
        assert fault.hits


def test_a_prune_waits_while_the_takers_kubeconfig_is_not_served(flux, api, proxy):
    references = (reference(api, name, flux.plane) for name in ("one", "two"))
    giver, _ = giver_and_taker(flux, STAYING | MOVED, *references)
    with proxy.refuse(500, plural="secrets", name="two"):
        giver.source.update(MOVE)
        giver.wait_reason("ReconciliationFailed", "injected fault")
    giver.reconcile()
    wait_deferred(giver, "Transferring", "taker")


def test_a_server_that_is_not_ready_denies_nobody_a_right(flux, api, proxy):
    """The taker gets its rights late, as everybody does on a starting server."""
    home, source = flux.new_namespace("taker"), flux.source(STAYING | MOVED)
    (giver,) = siblings(flux, source, "giver")
    options = {"serviceAccountName": "tenant", "targetNamespace": flux.namespace, "annotations": CLOSED_WINDOW}
    flux.kustomization(source, name="taker", namespace=home, path="taker", **options)
    with proxy.refuse(500, path="/readyz"):
        source.update(MOVE)
        giver.wait_reason("ReconciliationFailed", "not ready")
        for obj in account(home, "configmaps", within=flux.namespace):
            api.create(obj)
    wait_deferred(giver, "Transferring", "taker")
