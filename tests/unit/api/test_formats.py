import pytest

from kustos.api.duration import format_duration, parse_duration
from kustos.api.refs import ObjectRef

RBAC = "rbac.authorization.k8s.io"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "250ms"), (1.5, "1.5s"), (10, "10s"), (570, "9m30s"), (3600, "1h0m0s"), (-90, "-1m30s")],
)
def test_durations_are_written_and_read_as_go_does(seconds, text):
    assert format_duration(seconds) == text
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1d", "m", "1h ", "1e3s", "9999999999h"])
def test_a_bad_duration_is_named(text):
    with pytest.raises(ValueError, match="invalid duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("entry", "ref"),
    [
        ("apps_web_apps_Deployment", ObjectRef("apps", "web", "apps", "Deployment")),
        ("_apps__Namespace", ObjectRef("", "apps", "", "Namespace")),
        (f"_system__viewer_{RBAC}_ClusterRole", ObjectRef("", "system:viewer", RBAC, "ClusterRole")),
        (f"apps_read_only_{RBAC}_Role", ObjectRef("apps", "read_only", RBAC, "Role")),
    ],
)
def test_inventory_ids_are_upstreams(entry, ref):
    assert ObjectRef.parse(entry) == ref
    assert ref.id == entry


def test_a_damaged_inventory_id_is_named():
    with pytest.raises(ValueError, match="'apps_web' is not of the form"):
        ObjectRef.parse("apps_web")
