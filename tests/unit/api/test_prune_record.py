import msgspec
import pytest

from kustos.api.kustomization import Kustomization, Snapshot
from kustos.api.prune_record import (
    Cause,
    Deferral,
    Position,
    PruneRecord,
    approval_token,
    awaiting_approval,
    prune_record,
    short_hash,
)
from kustos.api.refs import ObjectRef
from kustos.prune.gather import baseline_of

REFS = [ObjectRef("team", f"map-{number}", "", "ConfigMap") for number in range(6)]
IDS = [ref.id for ref in REFS]
# As format 1 wrote it, for the last three.
FORMAT_1 = (
    "pruning 3 of 4 objects is held, since the prune limit is 25%; "
    "`kustos approve app -n team` allows it (set 8aa08bf1d782cb6e)"
)


def kustomization(ids=IDS, message="", reason="PruneFailed", metadata=None):
    ready = {"type": "Ready", "status": "False", "reason": reason, "message": message, "lastTransitionTime": ""}
    status = {
        "inventory": {"entries": [{"id": each, "v": "v1"} for each in ids]},
        "conditions": [ready],
        "history": [Snapshot("", "", "", "", "", 1, metadata)] if metadata else [],
    }
    spec = {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": "repo"}}
    identity = {"name": "app", "namespace": "team", "uid": "one"}
    return msgspec.convert({"metadata": identity, "spec": spec, "status": status}, Kustomization)


def baseline(ks):
    return baseline_of(ks, prune_record(ks))


def test_a_token_names_one_set_of_one_kustomization():
    assert approval_token("one", IDS) == approval_token("one", IDS[::-1])
    assert len({approval_token("one", IDS), approval_token("two", IDS), approval_token("one", IDS[1:])}) == 3


@pytest.mark.parametrize(
    "rest", ["", ". 2 more could not be read, and count towards the limit", "\nConfigMap/team/map-3"]
)
def test_a_held_prune_of_format_1_opens_whole(rest):
    ks = kustomization(message=FORMAT_1 + rest)
    assert (awaiting_approval(ks), baseline(ks)) == (REFS[3:], 4)


def test_format_1_holds_nothing_unless_status_and_inventory_agree():
    assert awaiting_approval(kustomization(IDS[::-1], FORMAT_1)) == []
    assert awaiting_approval(kustomization(message=FORMAT_1, reason="BuildFailed")) == []
    assert awaiting_approval(kustomization(message="delete failed")) == []


@pytest.mark.parametrize(("recorded", "size"), [("2", 2), ("60", 6), ("many", 6)])
def test_the_baseline_comes_from_the_history_and_never_exceeds_the_inventory(recorded, size):
    assert baseline(kustomization(metadata={"pruneLimitOutOf": recorded})) == size


def test_a_record_is_read_back_whatever_the_message_and_the_order_of_the_inventory():
    held = Deferral(Cause.AWAITING_APPROVAL, tuple(map(short_hash, IDS[:2])))
    record = PruneRecord(Position("r", "d", 7), deferrals=(held,), baseline=4).seeing("files", Position("r", "d", 7))
    ks = kustomization(IDS[::-1], "a build failed since", "BuildFailed", record.as_metadata())
    assert (prune_record(ks), awaiting_approval(ks)) == (record, REFS[1::-1])


@pytest.mark.parametrize("text", ["", "{", "[]", '{"deferrals": 1}'])
def test_a_damaged_record_counts_as_none(text):
    assert prune_record(kustomization(metadata={"kustos/prune": text})) == PruneRecord()


def test_files_are_first_seen_again_only_when_they_change():
    first, second, third = (Position(f"r{each}", f"d{each}", each) for each in (1, 2, 3))
    unchanged = PruneRecord().seeing("a", first).seeing("a", second)
    assert (unchanged.files.first, unchanged.files.last) == (first, second)
    assert unchanged.seeing("b", third).files.first == third
