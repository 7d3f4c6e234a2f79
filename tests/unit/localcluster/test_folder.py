import subprocess

import pytest

from kustos.localcluster import folder
from kustos.localcluster.errors import LocalClusterError
from kustos.localcluster.folder import list_folder, read_files


def listed(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return set(list_folder(root))


def test_default_exclusions(tmp_path):
    excluded = [".git/config", ".gitignore", ".github/workflows/ci.yaml", "apps/.sops.yaml", "docs/logo.png"]
    assert listed(tmp_path, dict.fromkeys([*excluded, "apps/a.yaml", ".env"], "")) == {"apps/a.yaml", ".env"}


def test_own_rules_replace_the_defaults_and_the_deepest_decide(tmp_path):
    files = dict.fromkeys(["a.yaml", "docs/a.yaml", "apps/logo.png", "apps/x.md", "apps/web/x.md", "apps/web/y.md"], "")
    rules = {".sourceignore": "# only apps\n/*\n!/apps\n", "apps/.sourceignore": "*.md\n!web/x.md\n"}
    assert listed(tmp_path, files | rules) == {"apps/.sourceignore", "apps/logo.png", "apps/web/x.md"}


@pytest.mark.programs
def test_what_git_ignores_is_left_out_unless_it_is_tracked(tmp_path):
    listed(tmp_path, {".gitignore": "build/\n*.env\n", "build/out.yaml": "", "local.env": "", "app.env": ""})
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    subprocess.run(["git", "add", "--force", "app.env"], cwd=tmp_path, check=True)
    assert listed(tmp_path, {"new.yaml": ""}) == {"app.env", "new.yaml"}


def test_links_are_left_out(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "link.yaml").symlink_to("a.yaml")
    assert listed(tmp_path, {"a.yaml": ""}) == {"a.yaml"}


def test_a_vanished_folder_is_an_error_and_not_empty(tmp_path):
    with pytest.raises(LocalClusterError, match=r"cannot read .*gone: No such file"):
        list_folder(tmp_path / "gone")


def test_a_folder_that_is_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MAX_BYTES", 1 << 20)
    listed(tmp_path, {"big.yaml": "x" * (2 << 20)})
    with pytest.raises(LocalClusterError, match="holds over 1 MiB"):
        read_files(tmp_path, list_folder(tmp_path))
