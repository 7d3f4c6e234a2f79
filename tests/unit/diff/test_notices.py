import json

import pytest

from kustos.api.refs import ObjectRef
from kustos.diff.changes import Action, Change
from kustos.diff.formats import format_changes
from kustos.diff.images import image_changes
from kustos.diff.notices import Level, Notice
from tests.support.offline import diffed, flux_object, holder, kustomization, notes, source


def settings(name, value="1"):
    return json.dumps(holder("ConfigMap", name, key=value))


BASE = {
    "cluster/a.yaml": kustomization("a"),
    "cluster/b.yaml": kustomization("b"),
    "a/x.yaml": settings("x"),
    "b/y.yaml": settings("y"),
}


@pytest.mark.programs
def test_the_comment_says_what_was_not_compared(tmp_path):
    base = BASE | {
        "cluster/c.yaml": kustomization("c", source="other"),
        "cluster/set.yaml": flux_object("fluxcd.controlplane.io/v1", "ResourceSet", "teams"),
        "cluster/b.yaml": kustomization("b", holders=["Secret/s"]),
        "b/y.yaml": settings("y", "${later}"),
    }
    result = diffed(tmp_path, base, {}, "-o", "markdown")
    assert result.stdout.startswith("**No changes in what could be compared. 2 not compared.**")
    for text in (
        "Kustomization flux-system/c: its source",
        "ResourceSet/flux-system/teams is not expanded",
        "${later}",
    ):
        assert text in result.stdout
    assert result.exit_code == 0


@pytest.mark.programs
def test_a_new_tag_of_a_mapped_source_is_not_taken_for_no_change(tmp_path):
    def tagged(tag):
        return {"cluster/s.yaml": source("GitRepository", "team", url="ssh://git.test/team", ref={"tag": tag})}

    base = BASE | tagged("1") | {"cluster/b.yaml": kustomization("b", source="team")}
    result = diffed(tmp_path, base, tagged("2"), "--source", f"GitRepository/team={tmp_path}")
    assert result.stderr.startswith("skipped: GitRepository/flux-system/team: it points elsewhere now")


@pytest.mark.programs
def test_an_old_failure_does_not_hide_the_diff_but_a_new_one_fails(tmp_path):
    base = BASE | {"b/y.yaml": "a: ["}
    result = diffed(tmp_path, base, {"a/x.yaml": settings("x", "2")}, "-o", "json")
    assert (result.exit_code, list(notes(result))) == (1, ["change ConfigMap/x"])
    assert json.loads(result.stdout)["notices"][0]["message"].startswith("it fails at HEAD too: ")
    result = diffed(tmp_path, base, {"a/x.yaml": "b: ["}, "-o", "markdown")
    assert (result.exit_code, "### Errors\n\n- `Kustomization flux-system/a" in result.stdout) == (2, True)


@pytest.mark.programs
def test_a_second_owner_is_a_change_and_a_conflict(tmp_path):
    for owner, name in (("a", "y"), ("b", "x")):
        result = diffed(tmp_path / owner, BASE, {f"{owner}/more.yaml": settings(name, "2")}, "-o", "json")
        assert notes(result)[f"change ConfigMap/{name}"].startswith("also applied by Kustomization")
        assert f"problem: ConfigMap/flux-system/{name}: conflict" in result.stderr


@pytest.mark.programs
def test_an_old_mistake_is_told_apart_from_a_new_one(tmp_path):
    base = BASE | {"cluster/a.yaml": kustomization("a", dependsOn=[{"name": "b"}, {"name": "ghost"}])}
    result = diffed(tmp_path, base, {"cluster/b.yaml": None})
    assert [line.partition(",")[0] for line in result.stderr.splitlines()] == [
        "warning: Kustomization/flux-system/a: as at HEAD",
        "problem: Kustomization/flux-system/a: it depends on flux-system/b",
    ]
    assert result.stdout.endswith("2 to delete. 1 problem.\n")


@pytest.mark.programs
def test_a_move_is_no_deletion(tmp_path):
    result = diffed(tmp_path, BASE, {"cluster/a.yaml": None, "b/x.yaml": settings("x")}, "-o", "json")
    assert notes(result) == {
        "delete Kustomization/a": "",
        "change ConfigMap/x": "moves from Kustomization flux-system/a",
    }


def test_a_comment_has_room_for_each_list_and_takes_text_as_text():
    changes = [Change(Action.CREATE, ObjectRef("n", f"c{number}", "", "ConfigMap"), "") for number in range(5000)]
    notices = [Notice(Level.SKIPPED, "x", "`` @all\n# <b>"), *[Notice(Level.WARNING, "x", "y" * 200)] * 1000]
    text = format_changes(changes, "markdown", notices)
    assert (len(text) < 65_536, text.count("more, which `-o text` lists")) == (True, 2)
    assert "\n- ``` x: `` @all # <b> ```\n" in text


def test_images_are_paired_by_repository():
    def pod(*images):
        return {"kind": "Pod", "spec": {"containers": [{"image": each} for each in images]}}

    found = image_changes(pod("r:5000/a:1", "b:1", "same", "old", "older"), pod("same", "b@sha256:0", "r:5000/a:2"))
    assert list(map(str, found)) == [
        "b:1 -> b@sha256:0",
        "r:5000/a:1 -> r:5000/a:2",
        "old (removed)",
        "older (removed)",
    ]
    values = [{"spec": {"values": {"image": {"repository": "a", "tag": tag}}}} for tag in (1, 2)]
    assert image_changes(*values) == (("a:1", "a:2"),)
