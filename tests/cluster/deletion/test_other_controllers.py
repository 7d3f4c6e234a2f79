"""What another controller stored is taken over, and the other way round.

KUSTOS_TEST_PEER_CONTROLLER is the path of upstream's binary, and KUSTOS_TEST_EARLIER_SOURCES that of the folder `src`
of a checkout of an earlier release.
"""

import os

import pytest

from tests.cluster.deletion.helpers import LIMIT, TYPO, siblings, wait_deferred
from tests.cluster.guarantees.helpers import config_maps
from tests.support.kustomization import KIND

PEER = os.environ.get("KUSTOS_TEST_PEER_CONTROLLER")
EARLIER = os.environ.get("KUSTOS_TEST_EARLIER_SOURCES")
needs_upstream = pytest.mark.skipif(not PEER, reason="KUSTOS_TEST_PEER_CONTROLLER is not set")


@pytest.mark.skipif(not EARLIER, reason="KUSTOS_TEST_EARLIER_SOURCES is not set")
def test_a_prune_that_an_earlier_release_held_stays_held_and_its_token_approves_it(flux, api):
    earlier = flux.start_controller(env={"PYTHONPATH": EARLIER})
    app = flux.deploy(config_maps(*"abcd"), annotations={LIMIT: "50%"})
    deleted = flux.deploy(config_maps(*"ef"), name="deleted", annotations={LIMIT: "1"})
    app.source.commit(config_maps(*"atuvwxyz"))
    deleted.delete(wait=False)
    messages = {each: each.wait_reason("PruneFailed", "is held")["message"] for each in (app, deleted)}
    assert "kustos/prune" not in repr(app.status["history"])
    earlier.kill()

    flux.start_controller()
    for each in messages:
        wait_deferred(each, "AwaitingApproval")
        assert each.condition()["message"] == messages[each]
    assert api.names("ConfigMap") == set("abcdeftuvwxyz")
    for each, message in messages.items():
        each.annotate({"kustos/approve-prune": message.partition("(set ")[2].partition(")")[0]})
    app.wait_ready()
    api.wait_gone(KIND, "deleted")
    assert api.names("ConfigMap") == set("atuvwxyz")


@needs_upstream
def test_upstream_takes_over_what_is_deferred_and_hands_back(flux, api, kustos):
    ours = flux.start_controller()
    source = flux.source(config_maps("a", "doubted", "late", folder="giver") | config_maps("b", folder="taker"))
    giver, taker = siblings(flux, source, "giver", "taker")
    source.update({"giver/doubted.yaml": None, "taker/typo.yaml": TYPO, "never/typo.yaml": TYPO})
    never = flux.kustomization(source, name="never", path="never")
    wait_deferred(giver, "SiblingBroken")
    never.wait_reason("BuildFailed")
    ours.kill()

    upstream = flux.start_controller(program=PEER)
    api.wait_gone("ConfigMap", "doubted")
    source.update({"never/typo.yaml": None} | config_maps("c", folder="never"))
    for each in (giver, never):
        each.wait_ready()
    assert "deferred" not in kustos("get").stdout
    upstream.kill()

    ours.start()
    for each in (giver, taker):
        each.reconcile()
    assert not giver.condition("PruneDeferred")
    source.update({"giver/late.yaml": None})
    api.wait_gone("ConfigMap", "late")
