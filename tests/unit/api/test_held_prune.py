import msgspec
import pytest

from kustos.api.extensions import PruneLimit
from kustos.api.held_prune import SETTLED_SIZE, approval_token, held_message, held_prune, settled_size
from kustos.api.kustomization import Kustomization, Snapshot
from kustos.api.refs import ObjectRef

REFS = [ObjectRef("team", f"map-{number}", "", "ConfigMap") for number in range(6)]


def kustomization(refs=REFS, message="", reason="PruneFailed", recorded=None):
    ready = {"type": "Ready", "status": "False", "reason": reason, "message": message, "lastTransitionTime": ""}
    status = {
        "inventory": {"entries": [{"id": ref.id, "v": "v1"} for ref in refs]},
        "conditions": [ready],
        "history": [Snapshot("", "", "", "", "", 1, {SETTLED_SIZE: recorded})] if recorded else [],
    }
    spec = {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": "repo"}}
    metadata = {"name": "app", "namespace": "team", "uid": "one"}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status}, Kustomization)


def holding(refs, unread=0):
    return held_message(kustomization(), refs, 4, PruneLimit.parse("25%"), unread)


def test_a_token_names_one_set_of_one_kustomization():
    assert approval_token("one", REFS) == approval_token("one", REFS[::-1])
    assert len({approval_token("one", REFS), approval_token("two", REFS), approval_token("one", REFS[1:])}) == 3


@pytest.mark.parametrize("unread", [0, 2])
def test_the_set_is_read_back_whole_from_a_message_that_was_cut(unread):
    ks = kustomization(message=holding(REFS[3:], unread).partition("\n")[0])
    assert (held_prune(ks), settled_size(ks)) == (REFS[3:], 4)


def test_nothing_is_held_unless_status_and_inventory_agree():
    message = holding(REFS[3:])
    assert held_prune(kustomization(REFS[::-1], message)) == []
    assert held_prune(kustomization(message=message, reason="BuildFailed")) == []
    assert held_prune(kustomization(message="delete failed")) == []


@pytest.mark.parametrize(("recorded", "size"), [(None, 6), ("2", 2), ("60", 6), ("many", 6)])
def test_the_settled_size_comes_from_the_history_and_never_exceeds_the_inventory(recorded, size):
    assert settled_size(kustomization(recorded=recorded)) == size
