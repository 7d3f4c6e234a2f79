"""The change log: what it tells about the present, what it trims, and how it reads a status that lacks it."""

import msgspec
import pytest

from kustos.api.change_log import FEWEST_ENTRIES, LOG_KEY, ChangeLog, Entry, Via, change_log
from kustos.api.kustomization import Kustomization, KustomizationStatus, Snapshot
from kustos.api.meta import ObjectMeta
from kustos.diagnose.releases import previous_healthy


def log_of(story):
    """A word for each change, the oldest first: its render, then + healthy, ! failed or ? refused, then p or r."""
    entries = []
    for number, word in enumerate(story.split()):
        name, fate, via = word[0], word[1], {"p": Via.PIN, "r": Via.ROLLBACK}.get(word[2:], Via.SOURCE)
        entries.insert(0, Entry(str(number), name, name, "", via, fate != "?", fate == "+", files=name, kept=name))
    return ChangeLog(tuple(entries))


def snapshot(digest, result, **metadata):
    return Snapshot(digest, "first", "last", "1s", result, 1, {"revision": f"at {digest}", **metadata})


def with_history(*snapshots):
    return Kustomization(ObjectMeta(), status=KustomizationStatus(history=snapshots))


@pytest.mark.parametrize(
    ("story", "present"), [("a?", None), ("a+ b!", "1"), ("a+ b?", "0"), ("a+ b? a+r", "0"), ("a+ b! a+r", "2")]
)
def test_the_present_state_is_that_of_the_last_change_to_reach_the_cluster(story, present):
    found = log_of(story).present
    assert (found and found.time) == present


@pytest.mark.parametrize(
    ("story", "target"),
    [
        ("a+", None),
        ("a+ b+", "a"),
        ("a+ b! c?", "a"),
        ("a+ b+ c+ b+p", "a"),
        ("a+ b+ a+p", None),
        ("a+ b+ a+p b+", "a"),
        ("a+ b+ c! b+r", "b"),
    ],
)
def test_the_previous_healthy_change(story, target):
    found = previous_healthy(log_of(story))
    assert (found and found.revision) == target


@pytest.mark.parametrize(
    ("story", "keep", "needed", "kept"),
    [
        ("a+ b+ c+", 2, "", "bc"),
        ("a+ b+ c+", 0, "", ""),
        ("a+ b+ c+", 0, "a", "a"),
        ("a+ b! c! d!", 2, "", "acd"),
        ("a+ b+ a+p b+ a+p", 2, "", "ab"),
        ("a+ " + "b! c! " * 20, 1, "", "ac"),
    ],
)
def test_trimming_spares_what_a_rollback_needs(story, keep, needed, kept):
    trimmed = log_of(story).trimmed(keep, needed)
    assert trimmed.kept_ids == set(kept)
    assert len(trimmed.entries) <= FEWEST_ENTRIES + 1


def test_a_status_without_a_readable_log_gives_upstreams_history():
    history = (
        snapshot("b", "HealthCheckFailed", **{LOG_KEY: "{"}),
        snapshot("a", "ReconciliationSucceeded"),
        snapshot("a", "ReconciliationFailed"),
    )
    log = change_log(with_history(*history))
    assert [(each.revision, each.healthy, each.counts) for each in log.entries] == [
        ("at b", False, None),
        ("at a", True, None),
    ]
    assert not log.adds_to(history)
    assert log.adds_to([msgspec.structs.replace(history[0], metadata={"revision": "later"}), *history[1:]])


def test_the_stored_form_reads_back():
    log = log_of("a+ b! a+r").seeing("b")
    assert change_log(with_history(snapshot("a", "RolledBack", **log.as_metadata()))) == log
