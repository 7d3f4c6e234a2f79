"""What the command line does before, or without, a cluster."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from kustos.cli.cluster.local_files import locate
from kustos.cli.main import COMMANDS, command_first, group
from kustos.localcluster.process import free_port
from tests.support.archives import write_files

RUN_AND_LIST_MODULES = """
import json, sys
from kustos.cli.main import group
for arguments in json.loads(sys.argv[1]):
    group(arguments, standalone_mode=False)
print(json.dumps(sorted(sys.modules)))
"""
MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: b}}"


def kustos(*arguments, kubeconfig="/nonexistent"):
    return CliRunner().invoke(group, arguments, env={"KUBECONFIG": str(kubeconfig), "KUBERNETES_SERVICE_HOST": None})


def test_help_and_build_load_no_http_stack(tmp_path):
    write_files(tmp_path, {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": MAP})
    helps = [[name, "--help"] for name in COMMANDS if name not in ("controller", "demo")]
    runs = json.dumps([["--help"], *helps, ["build", str(tmp_path)]])
    output = subprocess.check_output([sys.executable, "-c", RUN_AND_LIST_MODULES, runs], text=True)
    assert "kind: ConfigMap" in output
    assert not {"aiohttp", "asyncio", "ssl", "http.client", "kustos.kube"} & set(json.loads(output.splitlines()[-1]))


@pytest.mark.parametrize("name", ["get", "tree", "why", "graph", "reconcile", "suspend", "resume", "approve", "diff"])
def test_no_kubeconfig_is_one_line(name):
    result = kustos(name, "app")
    assert result.stderr == "Error: no file named in KUBECONFIG exists: /nonexistent\n"
    assert result.exit_code == (2 if name == "diff" else 1)


def test_a_cluster_that_is_down_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr("kustos.kube.transport.LONGEST_PAUSE", 0)
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{free_port()}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    }
    (line,) = kustos("get", kubeconfig=write_files(tmp_path, {"c": json.dumps(config)}) / "c").stderr.splitlines()
    assert line.startswith("Error: cannot reach the cluster")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("suspend", "Give either names, or --all or -l"),
        ("suspend -A", "Give either names, or --all or -l"),
        ("resume app --all", "Give either names, or --all or -l"),
        ("reconcile app --timeout 5", "write it like 90s"),
        ("diff . --path clusters", "give --base"),
        ("diff . --base main -n apps", "uses no cluster"),
        ("diff app --var a=b", "go with --base"),
    ],
)
def test_misuse_exits_with_2(arguments, complaint):
    result = kustos(*arguments.split())
    assert (result.exit_code, complaint in result.stderr) == (2, True)


@pytest.mark.programs
def test_diff_with_a_base_needs_no_cluster(tmp_path):
    git = ["git", "-C", write_files(tmp_path, {"a.yaml": MAP}), "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "first", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    assert kustos("diff", str(tmp_path), "--base", "HEAD").exit_code == 0
    write_files(tmp_path, {"a.yaml": MAP.replace("name: a", "name: c")})
    assert kustos("diff", str(tmp_path), "--base", "HEAD").exit_code == 1
    assert kustos("diff", str(tmp_path), "--base", "absent").exit_code == 2


@pytest.mark.parametrize(
    ("folder", "spec_path", "root", "path"),
    [
        ("repo/apps/prod", "./apps/prod/", "repo", "apps/prod"),
        ("repo", "apps/prod", "repo", "apps/prod"),
        ("repo/apps/staging", "apps/prod", "repo", "apps/staging"),
        ("repo/apps", "./", "repo/apps", ""),
    ],
)
def test_the_folder_stands_for_spec_path_or_the_checkout(tmp_path, folder, spec_path, root, path):
    write_files(tmp_path, dict.fromkeys(["repo/.git", "repo/apps/prod", "repo/apps/staging"]))
    assert locate(tmp_path / folder, spec_path) == (tmp_path / root, path)


@pytest.mark.parametrize(
    ("given", "reordered"),
    [("-n a --context=b get c", "get -n a --context=b c"), ("get -n a", "get -n a"), ("-n a", "-n a"), ("", "")],
)
def test_options_may_come_before_the_command(given, reordered):
    assert command_first(given.split()) == reordered.split()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_scripts(shell):
    assert f"_KUSTOS_COMPLETE={shell}_complete" in kustos("completion", shell).stdout
