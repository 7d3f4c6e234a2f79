"""An env file gives kustomize's result, with a warning where a shell would read it otherwise."""

import pytest
from click.testing import CliRunner

from kustos.cli.main import group
from kustos.kustomize.engine import build_folder
from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same
from tests.support.rendering import rendered

GENERATORS = "secretGenerator: [{name: a, envs: [a.env]}, {name: b, envs: [a.env]}]"


def tree(text):
    return {"kustomization.yaml": GENERATORS, "a.env": text.encode()}


def warnings_of(root):
    heard = []
    build_folder(root, root, warn=heard.append)
    return [each.message for each in heard]


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ('"hunter2"', "its quotes"),
        ("'hunter2'\r", "its quotes"),
        (r'"hunter2 \" #"', "its quotes"),
        ("hunter2 \t", "its trailing spaces"),
        (" ", "its trailing spaces"),
        (" hunter2", "its leading spaces"),
        ("hunter2 # the password", "its trailing comment"),
        ('"hunter2" # the password ', "its quotes and its trailing comment and its trailing spaces"),
    ],
)
def test_a_value_keeps_what_a_shell_would_drop(tmp_path, value, kept):
    root = write_files(tmp_path, tree(f"# a comment \nKEY={value}\n"))
    assert assert_same(root)
    assert warnings_of(root) == [f"a.env:2: the value of 'KEY' includes {kept}, as in kustomize"]


def test_ordinary_values_get_no_warning(tmp_path):
    lines = ["\ufeffA=", "B=#fff", "C=http://a/#b", 'D={"a": "b"}', "E=it's", 'F="a" or "b"', "  G=a b", "H", " "]
    root = write_files(tmp_path, tree("\r\n".join(lines)))
    assert assert_same(root)
    assert warnings_of(root) == []


@pytest.mark.parametrize("first", ["A=1", "# a comment"])
def test_a_lone_cr_ends_no_line(tmp_path, first):
    root = write_files(tmp_path, tree(f"{first}\rB=2\r"))
    assert assert_same(root)
    assert warnings_of(root) == ["a.env:1: kustomize does not end a line at a lone CR; save the file with LF or CRLF"]


@pytest.mark.parametrize("rest", ["", "\nC=3\n"])
@pytest.mark.parametrize("length", [65535, 65536])
def test_reading_stops_at_a_long_line(tmp_path, length, rest):
    root = write_files(tmp_path, tree("A=1\n" + "B=".ljust(length, "x") + rest))
    assert ("  B: " in assert_same(root)) == (length == 65535)
    assert len(warnings_of(root)) == (length == 65536)


@pytest.mark.parametrize("command", ["build", "render"])
def test_the_commands_warn_on_standard_error(tmp_path, command):
    result = CliRunner().invoke(group, [command, str(write_files(tmp_path, tree('KEY="hunter2"\n')))])
    assert result.exit_code == 0
    assert result.stderr.startswith("warning: ")
    assert result.stderr.endswith("a.env:1: the value of 'KEY' includes its quotes, as in kustomize\n")
    assert "warning" not in result.stdout


def test_the_controller_hears_only_of_lost_input():
    [warning] = rendered(tree('A="quoted"\nB=' + "x" * 70_000)).warnings
    assert warning.startswith("a.env:2: kustomize stops at a line of 64 KiB")
