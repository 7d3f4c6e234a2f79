"""The command line, pointed at the test's cluster and namespace."""

import json

import pytest
import structlog
import yaml
from click.testing import CliRunner

from kustos.cli.main import group


class Kustos:
    """Runs commands in this process, which spares each the cost of the imports."""

    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def __call__(self, *arguments, code=0):
        env = {"KUBECONFIG": str(self.kubeconfig)}
        result = CliRunner().invoke(group, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "-o", "json", code=code).stdout)

    def error(self, *arguments, code=1):
        """The one line that a failing command prints."""
        (line,) = self(*arguments, code=code).stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    def complete(self, *words):
        """What bash is offered for the last word."""
        env = {
            "KUBECONFIG": str(self.kubeconfig),
            "_KUSTOS_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(["kustos", *words]),
            "COMP_CWORD": str(len(words)),
        }
        result = CliRunner().invoke(group, prog_name="kustos", env=env, catch_exceptions=False)
        return [line.removeprefix("plain,") for line in result.output.split()]


@pytest.fixture
def kustos_as(flux, tmp_path):
    """Makes a command line for a token, whose context has the test's namespace."""

    def make(token=None):
        config = yaml.safe_load(flux.plane.kubeconfig_text(token=token))
        config["contexts"][0]["context"]["namespace"] = flux.namespace
        path = tmp_path / f"kubeconfig-{len(list(tmp_path.glob('kubeconfig-*')))}"
        path.write_text(json.dumps(config))
        return Kustos(path)

    return make


@pytest.fixture
def kustos(kustos_as):
    return kustos_as()


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """Commands that watch configure the logs of their process, which here is the tests' own."""
    config = structlog.get_config()
    yield
    structlog.configure(**config)
