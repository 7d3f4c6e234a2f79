import pytest

from kustos.localcluster.programs import KUBERNETES_VERSION, ensure_api_server

SAME_MINOR = KUBERNETES_VERSION.rpartition(".")[0] + ".99"


@pytest.mark.programs
@pytest.mark.parametrize(("version", "is_taken"), [(SAME_MINOR, True), ("1.30.2", False)])
def test_an_api_server_on_path_is_taken_only_at_the_pinned_minor_version(tmp_path, monkeypatch, version, is_taken):
    on_path = tmp_path / "kube-apiserver"
    on_path.write_text(f"#!/bin/sh\necho Kubernetes v{version}\n")
    on_path.chmod(0o755)
    installed = tmp_path / "kustos/programs" / f"kubernetes-server-{KUBERNETES_VERSION}"
    installed.mkdir(parents=True)
    (installed / ".complete").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert ensure_api_server() == (on_path if is_taken else installed / "bin/kube-apiserver")
