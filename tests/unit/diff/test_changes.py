from kustos.api.masking import Masker
from kustos.api.refs import ObjectRef
from kustos.diff.changes import Action, Change
from kustos.diff.formats import MARKDOWN_BUDGET, format_changes
from kustos.diff.hiding import hide


def obj(kind, data, name="a", **metadata):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **metadata}, "data": data}


def change(before, after, **options):
    return Change.of(ObjectRef.of(before or after), before, after, Masker(["hunter22"]), **options)


def test_a_secret_shows_which_keys_changed_and_nothing_else():
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "c2FtZQ=="}
    before = obj("Secret", {"same": "c2FtZQ==", "edited": "b2xk", "gone": "eA=="}, annotations=copy)
    diff = change(before, obj("Secret", {"same": "c2FtZQ==", "edited": "bmV3"})).diff
    assert "-  edited: '*** (before)'\n-  gone: '***'\n+  edited: '*** (after)'\n   same: '***'" in diff
    assert "c2FtZQ" not in diff


def test_masking_reaches_keys_and_lists_but_not_the_name():
    hidden = hide(obj("ConfigMap", {"hunter22": ["x\0hunter22"], "***": "other"}, "hunter22"), Masker(["hunter22"]))
    assert (hidden["metadata"]["name"], hidden["data"]) == ("hunter22", {"****": ["x\0***"], "***": "other"})


def test_what_destroys_comes_first():
    one, two = obj("ConfigMap", {"a": "1"}), obj("ConfigMap", {"a": "2"})
    changes = [change(None, one), change(one, two), change(one, two, action=Action.RECREATE), change(one, None)]
    assert format_changes(changes, "markdown").startswith("**1 to delete, 1 to recreate, 1 to change, 1 to create.**")
    assert format_changes(changes, "yaml").startswith("changes:\n- action: delete\n")


def test_markdown_cannot_be_broken_out_of_and_fits_in_a_comment():
    big = [change(None, obj("ConfigMap", {"a": "```\n" + "x" * 5000}, f"c{n}"), note="<b>") for n in range(30)]
    text = format_changes(big, "markdown")
    assert len(text) < MARKDOWN_BUDGET + 200
    assert text.count("- `ConfigMap/c") == 30
    assert "\n````diff\n" in text and "(\\<b\\>)" in text and "no room for the diffs of" in text
