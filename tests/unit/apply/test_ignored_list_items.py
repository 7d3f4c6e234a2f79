"""A list position in `spec.ignore` counts in the object as it would be, and follows that item into the live one."""

import msgspec
import pytest

from kustos.api.objects import DesiredObject
from kustos.apply.compare import body_keeping_ignored
from tests.support.manifests import manifest


def pod(items):
    """Each item is a name and a value, as in "a1"."""
    containers = [{"name": name, "cpu": int(cpu)} for name, cpu in items.split()]
    return manifest("example.com/v1", "Thing", "a", {"spec": {"items": containers}})


def body(desired, live, merged, *paths):
    return msgspec.json.decode(body_keeping_ignored(DesiredObject.of(desired, paths), live, merged, None))


@pytest.mark.parametrize(
    ("desired", "live", "merged", "position", "applied"),
    [
        pytest.param("a1 b1", "a5 b7", "a1 b1", 1, "a1 b7", id="in the same place"),
        pytest.param("b1 a1", "a5 b7", "b1 a1", 0, "b7 a1", id="reordered"),
        pytest.param("n1 a1", "a5", "n1 a1", 0, "n1 a1", id="a new item has no live value"),
        pytest.param("n1 a1", "a5", "n1 a1", 1, "n1 a5", id="shifted by a new item"),
        pytest.param("b1", "a5 b7", "b1", 0, "b7", id="shifted by a removal"),
        pytest.param("n1 b1", "a5 b7", "n1 b1", 0, "n5 b1", id="renamed"),
        pytest.param("n1 a1", "a5 b7", "n1 a1", 0, "n1 a1", id="in the place of one that has moved"),
        pytest.param("a1", "s9 a5", "s9 a1", 1, "a5", id="after an injected item"),
        pytest.param("a1", "s9 a5", "s9 a1", 0, "a1", id="the injected item itself"),
        pytest.param("a1 a2", "a5 a7", "a1 a2", 1, "a1 a7", id="by position where names repeat"),
        pytest.param("a1", "a5", "a1", 3, "a1", id="past the end"),
    ],
)
def test_the_live_value_is_that_of_the_same_item(desired, live, merged, position, applied):
    assert body(pod(desired), pod(live), pod(merged), f"/spec/items/{position}/cpu") == pod(applied)


def test_items_without_a_key_go_by_position():
    desired, live = (manifest("example.com/v1", "Thing", "a", {"args": each}) for each in (["x", "y"], ["v", "w"]))
    assert body(desired, live, desired, "/args/1")["args"] == ["x", "w"]
