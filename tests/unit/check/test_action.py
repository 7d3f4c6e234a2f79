"""The steps of action.yml, with scripts in the places of `kustos` and `gh` that record how they were called."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.remotes import commit, git

pytestmark = pytest.mark.programs

STEPS = Path(__file__).parents[3] / ".github" / "check"


@pytest.fixture
def step(tmp_path):
    def run(name, programs, **variables):
        for path, script in programs.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >{tmp_path}/arguments\n{script}\n')
            (tmp_path / path).chmod(0o755)
        runner = {"RUNNER_TEMP": "", "GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
        environment = {key: str(tmp_path / name) for key, name in runner.items()} | variables
        environment["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
        done = subprocess.run([STEPS / name], env=environment, capture_output=True, text=True, check=True)
        return done.stdout, (tmp_path / "arguments").read_text().splitlines()

    return run


def test_a_shallow_checkout_fetches_its_base_and_inputs_stay_text(step, tmp_path):
    base = commit(tmp_path / "origin", {"a": "1"})
    commit(tmp_path / "origin", {"a": "2"})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}/origin", "clone")
    inputs = {"ROOT": str(tmp_path / "clone"), "ENTRIES": "a b\n$(id)\n", "ARGUMENTS": "--strict\n\n", "BASE": base}
    _, arguments = step("run", {"kustos/bin/kustos": "exit 2"}, **inputs)
    assert arguments[-4:] == ["--path=a b", "--path=$(id)", "--strict", "--base=FETCH_HEAD"]
    assert git(tmp_path / "clone", "rev-parse", "FETCH_HEAD") == base
    assert (tmp_path / "output").read_text() == "status=2\n"
    assert "could not be run" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize(
    ("found", "request_line"),
    [("", "POST repos/o/r/issues/7/comments"), ("41\n42", "PATCH repos/o/r/issues/comments/41")],
)
def test_one_comment_is_made_and_then_kept_up_to_date(step, tmp_path, found, request_line):
    (tmp_path / "kustos-check.md").write_text("report")
    gh = f'case "$2" in user) exit 1;; --paginate) printf {json.dumps(found)};; esac'
    _, arguments = step("comment", {"bin/gh": gh}, GITHUB_REPOSITORY="o/r", NUMBER="7", ENTRIES="a")
    assert " ".join(arguments[3:5]) == request_line
    assert Path(arguments[-1].removeprefix("body=@")).read_text().endswith("\nreport")


def test_a_token_that_may_not_comment_fails_nothing(step, tmp_path):
    (tmp_path / "kustos-check.md").write_text("report")
    output, _ = step("comment", {"bin/gh": "exit 1"}, GITHUB_REPOSITORY="o/r", NUMBER="7", ENTRIES="a")
    assert output.startswith("::warning::")
