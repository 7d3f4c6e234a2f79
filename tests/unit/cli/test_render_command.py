import json

import pytest

from kustos.yamlio import load_all
from tests.support.archives import write_files
from tests.support.offline import holder, kustomization, kustos
from tests.support.remotes import commit, git
from tests.support.rendering import config_map, widget
from tests.support.sops import AgeKey, encrypt_manifest


@pytest.fixture
def render(tmp_path):
    def run(files, *flags):
        result = kustos("render", write_files(tmp_path, files), "--path", "cluster", *flags)
        result.objects = {each["metadata"]["name"]: each for each in load_all(result.stdout, "output")}
        return result

    return run


def test_kustomizations_are_followed_with_the_patches_of_their_parents(render):
    patch = {"patch": "- {op: add, path: /spec/namePrefix, value: p-}", "target": {"kind": "Kustomization"}}
    result = render(
        {
            "cluster/apps.yaml": kustomization("apps", patches=[patch]),
            "apps/web.yaml": kustomization("web", targetNamespace="prod"),
            "web/a.yaml": config_map("a"),
            "web/circle.yaml": kustomization("loop", "./apps"),
        }
    )
    assert (result.exit_code, result.stderr.count("\n")) == (0, 1)
    assert list(result.objects)[:3] == ["apps", "web", "p-a"]
    assert result.objects["p-a"]["metadata"] == {
        "name": "p-a",
        "namespace": "prod",
        "labels": {"kustomize.toolkit.fluxcd.io/name": "web", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"},
    }


def test_a_bootstrapped_folder_is_rendered_once_by_its_own_kustomization(render):
    files = {
        "cluster/sync.yaml": kustomization("root", "./cluster", "fleet", commonMetadata={"labels": {"a": "b"}}),
        "cluster/web.yaml": kustomization("web", source="fleet"),
        "web/a.yaml": config_map("a"),
    }
    result = render(files)
    assert (result.stdout.count("---\n"), result.stderr) == (3, "")
    assert result.objects["web"]["metadata"]["labels"]["a"] == "b"


def test_other_sources_are_skipped_until_mapped(render, tmp_path):
    files = {
        "cluster/a.yaml": kustomization("own"),
        "cluster/b.yaml": kustomization("tenant", "./own", "team"),
        "own/a.yaml": config_map("a"),
        "elsewhere/own/b.yaml": config_map("b"),
    }
    result = render(files)
    assert (result.exit_code, "b" in result.objects) == (0, False)
    assert "skipped: Kustomization flux-system/tenant" in result.stderr
    assert "--source GitRepository/team=FOLDER" in result.stderr
    assert "b" in render(files, "--source", f"GitRepository/team={tmp_path}/elsewhere").objects


def test_a_lone_source_is_the_repository_whatever_its_name(render):
    assert "a" in render({"cluster/a.yaml": kustomization("web", source="repo"), "web/a.yaml": config_map("a")}).objects


def test_variables_come_from_anywhere_in_the_repository_or_from_flags(render):
    files = {
        "cluster/a.yaml": kustomization("app", holders=["ConfigMap/late", "Secret/absent"]),
        "cluster/b.yaml": kustomization("settings", holders=["ConfigMap/early", "ConfigMap/absent"]),
        "cluster/c.yaml": json.dumps(holder("ConfigMap", "early", zone="eu")),
        "settings/c.yaml": json.dumps(holder("ConfigMap", "late", host="${zone}.test")),
        "app/w.yaml": widget("host: ${host}\nflag: ${flag}\nonly: ${only}\nusual: ${usual:=1}"),
        "app/d.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: '${only}'}}",
    }
    result = render(files, "--var", "flag=a=b")
    assert result.objects["w"]["spec"] == {"host": "eu.test", "flag": "a=b", "only": "${only}", "usual": 1}
    assert (result.exit_code, result.objects["d"]["spec"]["replicas"]) == (0, "${only}")
    assert result.stderr.count("warning") == 1
    assert "${only} (Secret/absent is not in the repository)" in result.stderr


def test_every_failure_is_reported_and_the_rest_is_rendered(render):
    files = {f"cluster/{name}.yaml": kustomization(name) for name in ("absent", "broken", "good")} | {
        "cluster/invalid.yaml": kustomization("invalid", prune="perhaps"),
        "cluster/unset.yaml": kustomization("unset", postBuild={"substitute": {"a": "b"}}),
        "broken/a.yaml": "a: [",
        "unset/w.yaml": widget("a: ${typo}"),
        "good/a.yaml": config_map("a"),
    }
    result = render(files)
    assert (result.exit_code, "a" in result.objects, result.stderr.count("error: Kustomization")) == (1, True, 4)
    assert all(text in result.stderr for text in ("path not found", "broken/a.yaml:", "spec.prune", '"typo"'))
    assert '"typo"' not in render(files, "--no-strict").stderr


def test_secrets_are_masked_wherever_they_go_unless_asked_for(render):
    files = {
        "cluster/s.yaml": json.dumps(holder("Secret", "s", password="correct-horse", pin="123456")),
        "cluster/a.yaml": kustomization("app", holders=["Secret/s"]),
        "app/w.yaml": widget("url: db://${password}@host\npin: ${pin}\npart: ${password#*-}"),
    }
    hidden = render(files).objects
    assert hidden["s"]["data"] == {"password": "***", "pin": "***"}
    assert hidden["w"]["spec"] == {"url": "db://***@host", "pin": "***", "part": "***"}
    assert render(files, "--show-secrets").objects["w"]["spec"]["url"] == "db://correct-horse@host"


@pytest.mark.programs
def test_an_encrypted_variable_is_left_as_written(render):
    files = {
        "cluster/a.yaml": kustomization("app", holders=["Secret/s"], decryption={"provider": "sops"}),
        "app/s.yaml": encrypt_manifest(holder("Secret", "s", token="t"), age=AgeKey.generate().recipient),
        "app/w.yaml": widget("a: ${token:=not-this}"),
    }
    result = render(files)
    assert (result.exit_code, result.objects["w"]["spec"]) == (0, {"a": "${token:=not-this}"})
    assert "(encrypted)" in result.stderr
    assert "is SOPS encrypted" in render(files | {"cluster/a.yaml": kustomization("app")}).stderr


def test_only_what_would_reach_the_controller_is_seen(render, tmp_path):
    files = {
        ".sourceignore": "/*\n!/cluster/\n",
        "cluster/.sourceignore": "values.yaml",
        "cluster/values.yaml": "replicas: 1",
        "cluster/a.yaml": kustomization("app"),
        "app/a.yaml": config_map("a"),
    }
    (write_files(tmp_path, files) / "cluster/link.yaml").symlink_to("../app/a.yaml")
    result = render(files)
    assert list(result.objects) == ["app"]
    assert "flux-system/app: kustomization path not found" in result.stderr


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--path", "absent"], "is not a folder"),
        (["--path", ".."], "is outside"),
        (["--var", "a"], "NAME=VALUE"),
        (["--var", "a-b=1"], "not the name of a variable"),
        (["--source", "Chart/a=."], "KIND/NAME"),
        (["--source", "Bucket/a=absent"], "is not a folder"),
    ],
)
def test_bad_arguments(tmp_path, flags, problem):
    result = kustos("render", tmp_path, *flags)
    assert result.exit_code and problem in result.stderr


BASE = {
    "cluster/app.yaml": kustomization("app", holders=["Secret/s"]),
    "cluster/s.yaml": json.dumps(holder("Secret", "s", password="old-password")),
    "app/changed.yaml": config_map("changed", "before"),
    "app/gone.yaml": config_map("gone"),
    "app/same.yaml": config_map("same"),
    "app/user.yaml": config_map("user", "is ${password}"),
}


@pytest.fixture
def repository(tmp_path):
    """The Flux repository is a subfolder of the work tree, which is on a branch."""
    commit(tmp_path, {f"fleet/{name}": text for name, text in BASE.items()})
    git(tmp_path, "checkout", "-qb", "feature")
    return tmp_path / "fleet"


def diff(repository, *flags, base="main"):
    return kustos("diff", repository, "--path", "cluster", "--base", base, *flags)


def actions(repository, *flags):
    changes = json.loads(diff(repository, "-o", "json", *flags).stdout)["changes"]
    return [(each["action"], each["name"], each.get("note")) for each in changes]


@pytest.mark.programs
def test_a_diff_puts_deletions_first_and_shows_no_secret(repository):
    write_files(repository, {"app/same.yaml": "# a comment\n" + config_map("same")})
    assert (diff(repository).exit_code, diff(repository).stdout) == (0, "No changes.\n")
    (repository / "app/gone.yaml").unlink()
    secret = json.dumps(holder("Secret", "s", password="new-password"))
    write_files(
        repository,
        {
            "app/changed.yaml": config_map("changed", "after"),
            "app/new.yaml": config_map("new"),
            "cluster/s.yaml": secret,
        },
    )
    status = git(repository, "status", "--porcelain")
    assert [action for action, _, _ in actions(repository)] == ["delete", "change", "change", "change", "create"]
    for output in ("text", "markdown"):
        result = diff(repository, "-o", output)
        assert result.exit_code == 1
        assert "-  key: before\n+  key: after\n" in result.stdout
        assert "-  key: is *** (before)\n+  key: is *** (after)\n" in result.stdout
        assert "1 to delete, 3 to change, 1 to create." in result.stdout
        assert not any(text in result.stdout for text in ("-password", "cGFzc3dvcmQ", "\x1b"))
    assert "is new-password" in diff(repository, "--show-secrets").stdout
    assert git(repository, "status", "--porcelain") == status


@pytest.mark.programs
def test_what_the_base_gained_since_is_no_deletion(repository):
    git(repository, "checkout", "-q", "main")
    commit(repository.parent, {"fleet/app/later.yaml": config_map("later")})
    git(repository, "checkout", "-q", "feature")
    assert actions(repository) == []


@pytest.mark.programs
def test_what_would_not_be_pruned_is_said(repository):
    (repository / "app/gone.yaml").unlink()
    write_files(repository, {"cluster/app.yaml": kustomization("app", holders=["Secret/s"], prune=False)})
    assert "left in the cluster: Kustomization flux-system/app has prune off" in actions(repository)[0][2]
    (repository / "cluster/app.yaml").unlink()
    assert {(action, note) for action, _, note in actions(repository)} == {("delete", None)}


@pytest.mark.programs
def test_a_kustomization_that_is_not_rendered_deletes_nothing(repository):
    write_files(repository, {"app/same.yaml": "["})
    result = diff(repository)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "app/same.yaml:" in result.stderr
    write_files(repository, {"cluster/app.yaml": kustomization("app", "./", "unmapped")})
    assert actions(repository) == [("change", "app", None)]


@pytest.mark.programs
def test_the_fix_of_a_broken_base_is_no_error(repository):
    broken = commit(repository.parent, {"fleet/app/same.yaml": "["})
    write_files(repository, BASE)
    result = diff(repository, base=broken)
    assert result.exit_code == 1
    assert "the base does not render" in result.stdout


@pytest.mark.programs
def test_a_mapped_folder_of_the_repository_goes_back_in_time_too(repository):
    files = {"fleet/cluster/team.yaml": kustomization("team", "./", "team"), "team/t.yaml": config_map("t")}
    commit(repository.parent, files)
    git(repository, "branch", "-f", "main")
    write_files(repository.parent, {"team/t.yaml": config_map("t", "2")})
    assert actions(repository, "--source", f"GitRepository/team={repository.parent}/team") == [("change", "t", None)]


@pytest.mark.parametrize("base", ["absent", "--all"])
@pytest.mark.programs
def test_an_unknown_base(repository, base):
    result = diff(repository, base=base)
    assert result.exit_code == 2
    assert "is not a commit" in result.stderr
