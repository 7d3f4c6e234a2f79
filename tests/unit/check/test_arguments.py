"""What `kustos check` refuses before it starts a server."""

import pytest
from click.testing import CliRunner

from kustos.check.supplies import from_url
from kustos.cli.main import group
from tests.support.archives import write_files
from tests.support.mistakes import CRD, FILES
from tests.support.remotes import commit, http_server


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--path", "nowhere"], "--path nowhere is not a folder"),
        (["cluster"], "put --path in front of it"),
        (["--show-secrets"], "never shows secrets"),
        (["--base", "nothing"], "'nothing' is not a commit"),
        (["--crds", "absent"], "--crds: absent: No such file or directory"),
        (["--crds", "apps"], "--crds: apps holds no CustomResourceDefinition"),
        (["--crds", "broken.yaml"], "--crds: broken.yaml:"),
        (["--crds", "cluster"], "--crds: no file named in KUBECONFIG exists"),
    ],
)
@pytest.mark.programs
def test_an_error_is_named_and_exits_with_2(tmp_path, monkeypatch, flags, cause):
    commit(tmp_path, FILES | {"broken.yaml": "a: [\n"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "absent")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    result = CliRunner().invoke(group, ["check", ".", *flags])
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_crds_are_read_from_a_url_whatever_else_is_in_the_file(tmp_path):
    write_files(tmp_path, {"files/install.yaml": f"{FILES['apps/shop.yaml']}---\n---\n- 1\n---\n{CRD}"})
    with http_server(tmp_path) as server:
        (crd,) = from_url(f"{server.url}/files/install.yaml")
    assert crd["spec"]["names"]["kind"] == "Backup"
