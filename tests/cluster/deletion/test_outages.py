"""A server that fails or is starting makes a deletion wait, and changes no decision."""

from tests.cluster.deletion.helpers import siblings, wait_deferred, wait_nothing_deferred
from tests.cluster.deletion.test_two_references import MOVE, MOVED, STAYING
from tests.cluster.guarantees.helpers import one_of, owner, uid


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
