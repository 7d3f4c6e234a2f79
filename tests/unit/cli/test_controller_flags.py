import dataclasses
import os
import re
import subprocess

import pytest
from click.testing import CliRunner

from kustos.api.extensions import PruneLimit
from kustos.cli.controller.flags import FLAGS, GATES, UPSTREAM_FLAGS
from kustos.cli.controller.parser import BOOL, FlagError
from kustos.cli.controller.settings import InvalidSettings, interpret
from kustos.cli.main import group
from kustos.controller.settings import Settings


def settings(*arguments, **environment):
    return interpret(arguments, environment).settings


def test_the_defaults_are_those_of_the_settings():
    invocation = interpret([], {})
    assert invocation.settings == Settings()
    assert (str(invocation.options.metrics_address), str(invocation.options.health_address)) == (":8080", ":9440")
    assert invocation.warnings == []


def test_the_forms_of_a_flag():
    assert settings("--concurrent=8").concurrent == settings("--concurrent", "0x8").concurrent == 8
    assert settings("--concurrent=1", "--concurrent=010").concurrent == 8
    assert settings("--no-remote-bases").no_remote_bases
    assert settings("--no-remote-bases=True").no_remote_bases
    assert not settings("--no-remote-bases", "--no-remote-bases=0").no_remote_bases
    assert not settings("--", "--no-remote-bases").no_remote_bases
    assert settings("--requeue-dependency", "1m30s").requeue_dependency == 90
    assert settings("--override-manager=a,b", "--override-manager", "c").override_managers == ("a,b", "c")
    assert settings("--custom-apply-stage-kinds=a.io/B, Secret").custom_stage_kinds == {("a.io", "B"), ("", "Secret")}
    assert settings("--prune-limit=25%").prune_limit == PruneLimit(25, percent=True)
    assert settings("--allow-kustomize-plugin=a=/bin/a=b").plugins == {"a": "/bin/a=b"}
    assert settings("--watch-all-namespaces=false", RUNTIME_NAMESPACE="here").watch_namespace == "here"
    options = interpret(["--metrics-addr=0", "--health-addr=[::1]:1"], {}).options
    assert (options.metrics_address, options.health_address) == (None, ("::1", 1))


def test_gates_add_up_over_several_flags():
    chosen = settings("--feature-gates=ExternalArtifact=true, GroupChangeLog=true,", "--feature-gates=GroupChangeLog=f")
    assert chosen == dataclasses.replace(Settings(), external_artifacts=True)


EXAMPLES = {
    "count": "3",
    "int": "7",
    "float": "7",
    "duration": "7s",
    "string": "error",
    "selector": "a=b",
    "address": ":7",
    "url": "http://127.0.0.1:7/",
    "kinds": "a/B",
    "gates": "ExternalArtifact=true",
    "limit": "7",
    "Kind,...": "Namespace",
    "NAME=PATH": "a=/b",
}


@pytest.mark.parametrize("flag", FLAGS, ids=lambda flag: flag.name)
def test_every_flag_changes_something_or_says_that_it_is_needless(flag):
    base, environment = ["--feature-gates=ObjectLevelWorkloadIdentity=true"], {"RUNTIME_NAMESPACE": "here"}
    value = flag.default == "false" if flag.value is BOOL else EXAMPLES[flag.value.word]
    changed = interpret([*base, f"--{flag.name}={value}"], environment) != interpret(base, environment)
    assert changed != flag.help.startswith("Needless")


@pytest.mark.parametrize("name", GATES)
def test_every_gate_changes_something_or_says_that_it_is_needless(name):
    changed = settings(f"--feature-gates={name}={not GATES[name].default}") != Settings()
    assert changed != GATES[name].help.startswith("Needless")


@pytest.mark.parametrize(
    "selector", ["a", "!sharding.fluxcd.io/key", "a=b,c!=d", "a==", " a in (b, c) , d notin(e)", "x.io/a_b=C-1", "a>1"]
)
def test_a_selector_is_kept_to_the_letter(selector):
    """Its hash names the shard's lease."""
    assert settings(f"--watch-label-selector={selector}").watch_selector == selector


@pytest.mark.parametrize(
    ("argument", "problem"),
    [
        ("--concurent=2", r"unknown flag: --concurent \(did you mean --concurrent\?\)"),
        ("-concurrent=2", "unknown flag: -concurrent"),
        ("--concurrent", "flag needs an argument: --concurrent"),
        ("--concurrent=many", "'many' for --concurrent: expected a whole number"),
        ("--enable-helm=yes", "expected true or false"),
        ("--verify-interval=1d", "write it like"),
        ("--verify-interval=-1s", "negative"),
        ("--feature-gates=ExternalArtifact", "expected ExternalArtifact=true"),
        ("--metrics-addr=8080", "expected HOST:PORT"),
        ("--watch-label-selector=a in b", "expected a label selector"),
        ("--watch-label-selector=a=b,", "expected a label selector"),
        ("--prune-limit=lots", "expected a count"),
        ("--allow-kustomize-plugin=a=./a", "absolute path"),
    ],
)
def test_a_malformed_flag(argument, problem):
    with pytest.raises(FlagError, match=problem):
        settings(argument)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--feature-gates=Typo=true", "feature-gate 'Typo' not supported"),
        ("--default-decryption-service-account=a", "needs --feature-gates=ObjectLevelWorkloadIdentity=true"),
        ("--interval-jitter-percentage=100", "from 0 to 99"),
        ("--audit-interval=0", "more than 0"),
        ("--enable-leader-election --leader-election-renew-deadline=35s", "must be longer"),
    ],
)
def test_flags_that_cannot_be_obeyed(arguments, problem):
    with pytest.raises(InvalidSettings, match=problem):
        settings(*arguments.split())


def test_what_upstream_lets_pass_is_a_warning():
    invocation = interpret(["--log-level=warn", "--no-remote-bases", "false", "--watch-all-namespaces=false"], {})
    assert (invocation.log_level, invocation.settings.no_remote_bases) == ("info", True)
    assert len(invocation.warnings) == 3


@pytest.mark.parametrize(
    "argument", ["--requeue-dependency=-1s", "--events-addr=notification-controller", "--events-addr=http://a:b/"]
)
def test_a_useless_value_that_upstream_starts_with_gives_way_to_the_default(argument):
    invocation, default = interpret([argument], {}), interpret([], {})
    assert (invocation.settings, invocation.options) == (default.settings, default.options)
    assert [argument.partition("=")[0] in warning for warning in invocation.warnings] == [True]


def test_help_lists_every_flag_and_gate():
    text = CliRunner().invoke(group, ["controller", "--help"]).output
    assert [name for name in (*(f"--{flag.name} " for flag in FLAGS), *GATES) if name not in text] == []


def test_the_flags_and_defaults_are_upstreams():
    program = os.environ.get("KUSTOS_TEST_CONTROLLER")
    if not program:
        pytest.skip("KUSTOS_TEST_CONTROLLER does not name upstream's controller")
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
    theirs = dict(re.findall(r'^ +--([-\w]+) .*?(?:\(default "?(.*?)"?\))?$', usage.stdout + usage.stderr, re.M))
    assert theirs.keys() == {flag.name for flag in UPSTREAM_FLAGS}
    for flag in UPSTREAM_FLAGS:
        default = theirs[flag.name] or ("false" if flag.value is BOOL else "")
        assert flag.value.parse(default) == flag.value.parse(flag.default), flag.name
