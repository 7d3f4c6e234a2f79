"""A few random histories against kustos and upstream. KUSTOS_TEST_PEER_CONTROLLER is the path of upstream's binary."""

import os

import pytest

from tests.histories.compare import FAULTS, differences, play_both, story
from tests.histories.script import Script
from tests.histories.stage import install_kinds

PEER = os.environ.get("KUSTOS_TEST_PEER_CONTROLLER")


@pytest.mark.skipif(not PEER, reason="KUSTOS_TEST_PEER_CONTROLLER is not set")
def test_kustos_loses_nothing_that_upstream_keeps_and_explains_what_only_it_keeps(
    flux, shared_controller, artifact_server, tmp_path
):
    shared_controller.kill()  # It would reconcile both controllers' Kustomizations.
    install_kinds(flux.api)
    scripts = [Script(seed, length=2) for seed in range(3)]
    ours, theirs = play_both(flux.api, artifact_server, tmp_path, PEER, scripts)

    for script in scripts:
        snapshots = ours[script.seed], theirs[script.seed]
        faults = [each for each in differences(script, *snapshots) if each.verdict in FAULTS]
        assert not faults, story(script, *snapshots)
        assert all(each[0].objects.keys() == script.commits[0].listed() for each in snapshots)
    assert any(each[0].objects.keys() - each[-1].objects.keys() for each in ours.values()), "nothing was deleted"
