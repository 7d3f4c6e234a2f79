import msgspec
import pytest

from kustos.api.objects import DesiredObject
from kustos.apply.compare import body_keeping_ignored, has_drifted
from kustos.apply.fingerprint import fingerprint
from kustos.apply.ownership import takeover_patch


def entry(manager, fields, operation="Update", **more):
    return {"manager": manager, "operation": operation, "fieldsV1": fields, **more}


def thing(spec, *managed):
    metadata = {"name": "a", **({"managedFields": list(managed)} if managed else {})}
    return {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata, "spec": spec}


def test_hand_edits_are_merged_into_our_entry_and_others_are_left():
    ours = entry("kustomize-controller", {"f:spec": {"f:a": {}}}, "Apply")
    others = [entry("operator", {"f:spec": {"f:c": {}}}), entry("kubectl", {"f:spec": {}}, subresource="scale")]
    live = thing({}, ours, entry("kubectl-edit", {"f:spec": {"f:a": {"f:x": {}}, "f:b": {}}}), *others)
    [operation] = takeover_patch(live, (), DesiredObject.of(thing({})))
    assert operation["value"] == [*others, {**ours, "fieldsV1": {"f:spec": {"f:a": {".": {}, "f:x": {}}, "f:b": {}}}}]
    assert takeover_patch(thing({}, ours, *others), (), DesiredObject.of(live)) == []


def test_one_and_true_differ():
    assert has_drifted(thing({"on": 1}), thing({"on": True}), ())


def test_ignored_items_of_a_list_are_counted_by_their_first_positions():
    ignored = ["/spec/items/0", "/spec/items/1"]
    assert not has_drifted(thing({"items": [1, 2, 3]}), thing({"items": [8, 9, 3]}), ignored)
    assert has_drifted(thing({"items": [1, 2, 3]}), thing({"items": [1, 2, 9]}), ignored)


def test_an_ignored_field_is_left_to_another_applier_and_repeated_otherwise():
    wanted = thing({"pods": [{"name": "x", "cpu": 1, "memory": 1}]})
    desired = DesiredObject.of(wanted, ["/spec/pods/0/cpu", "/spec/pods/0/memory"])
    autoscaler = entry("autoscaler", {"f:spec": {"f:pods": {'k:{"name":"x"}': {"f:cpu": {}}}}}, "Apply")
    live = thing({"pods": [{"name": "x", "cpu": 5, "memory": 7}]}, autoscaler)
    body = msgspec.json.decode(body_keeping_ignored(desired, live, wanted, None))
    assert body["spec"] == {"pods": [{"name": "x", "memory": 7}]}


def test_a_fingerprint_passes_over_status_updates_only_where_there_is_a_generation():
    before = {"uid": "u", "resourceVersion": "1", "generation": 1}
    own_controller = [
        entry("operator", {}, subresource="status"),
        entry("operator", {"f:metadata": {"f:finalizers": {}}}),
    ]
    after = {**before, "resourceVersion": "2", "managedFields": own_controller}
    assert fingerprint(before) == fingerprint(after)
    assert fingerprint(before | {"generation": 0}) != fingerprint(after | {"generation": 0})
    for change in ({"uid": "v"}, {"generation": 2}, {"labels": {"a": "b"}}, {"managedFields": [entry("kubectl", {})]}):
        assert fingerprint(before) != fingerprint(after | change)


def annotations(*names):
    return {"f:metadata": {"f:annotations": {f"f:{name}": {} for name in names}}}


@pytest.mark.parametrize(
    ("name", "applied_before", "in_source", "stays_theirs"),
    [
        ("kustos/prune-limit", False, False, True),
        ("Kustos/Prune-Limit", False, False, True),
        ("kustos/prune-limit", False, True, False),
        ("kustos/prune-limit", True, False, False),
        ("example.com/note", False, False, False),
    ],
)
def test_a_kustos_annotation_that_only_a_person_has_set_stays_theirs(name, applied_before, in_source, stays_theirs):
    ours = entry("kustomize-controller", annotations(name) if applied_before else {"f:spec": {}}, "Apply")
    live, desired = thing({}, ours, entry("kubectl-annotate", annotations(name, "other"))), thing({})
    live["metadata"]["annotations"] = {name: "0", "other": ""}
    desired["metadata"]["annotations"] = {name: "5"} if in_source else {}
    [operation] = takeover_patch(live, (), DesiredObject.of(desired))
    *theirs, merged = operation["value"]
    assert theirs == ([entry("kubectl-annotate", annotations(name))] if stays_theirs else [])
    taken = annotations("other") if stays_theirs else annotations(name, "other")
    assert merged["fieldsV1"]["f:metadata"] == taken["f:metadata"]

    live["metadata"]["managedFields"] = operation["value"]
    assert takeover_patch(live, (), DesiredObject.of(desired)) == []
