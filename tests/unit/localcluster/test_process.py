import pytest

from kustos.localcluster.errors import LocalClusterError
from kustos.localcluster.process import Child
from kustos.localcluster.programs import CONTROL_PLANE, ensure_programs
from tests.support.processes import processes_in
from tests.support.waiting import eventually


@pytest.mark.programs
def test_a_childs_own_children_end_with_it(tmp_path):
    child = Child("shell", ["sh", "-c", "sleep 600 & wait"], tmp_path / "log")
    eventually(lambda: "sleep" in processes_in(tmp_path))
    child.stop(grace=60)
    eventually(lambda: not processes_in(tmp_path))


@pytest.mark.programs
def test_an_early_exit_is_reported_with_the_end_of_the_log(tmp_path):
    child = Child("the server", ["sh", "-c", "echo port in use >&2; exit 3"], tmp_path / "log")
    with pytest.raises(LocalClusterError, match=r"the server exited with code 3\. Its log ends:\n  port in use"):
        child.wait_until(lambda: False)
    child.stop()


def test_a_program_that_cannot_start_is_named(tmp_path):
    with pytest.raises(LocalClusterError, match=r"cannot start etcd: .*No such file"):
        Child("etcd", [tmp_path / "missing"], tmp_path / "log")


def test_programs_on_path_are_used_and_nothing_is_installed(tmp_path, monkeypatch):
    for name in CONTROL_PLANE:
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert ensure_programs() == {name: tmp_path / name for name in CONTROL_PLANE}
    assert not (tmp_path / "cache").exists()
