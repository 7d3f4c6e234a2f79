import subprocess
import sys

import pytest

from kustos.api.errors import InvalidExpression
from kustos.api.kustomization import CustomHealthCheck
from kustos.health import EvaluationError, Expression, HealthRules, State

STATUS = {
    "count": 1,
    "text": "Hello World",
    "zones": ["a", "b"],
    "nothing": None,
    "time": "2024-01-02T08:00:00Z",
    "conditions": [{"type": "Ready", "status": "True"}, {"type": "Synced", "status": "False", "reason": "Slow"}],
}


@pytest.mark.parametrize("variables", [None, ["dep"]], ids=["parsed", "checked"])
@pytest.mark.parametrize(
    "source",
    [
        "dep.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "dep.conditions.exists(e, e.reason == 'Slow')",
        "dep.missing == 1 || true",
        "sets.contains(dep.zones, ['a']) && sets.intersects([1], [1]) && sets.equivalent([1, 1], [1])",
        "dep.?missing.orValue(0) == 0 && dep.zones.first().value() == 'a'",
        "[dep.?count, dep.?missing].unwrapOpt() == [1] && optional.unwrap([dep.?missing]) == []",
        "dep.text.lowerAscii().split(' ').join('-') == 'hello-world' && '%d'.format([dep.count]) == '1'",
        "dep.text.matches('^H.*d$')",
        "string(base64.decode('aGk=')) == 'hi'",
        "dep.count < 1.5 && size(dep.zones) < 2.5 && dep.count == 1.0",
        "timestamp(dep.time).getHours() == 8",
        "dep.nothing == null",
        "!has(dep.nothing.field) && !dep.?nothing.?field.hasValue()",
    ],
)
def test_flux_environment(source, variables):
    assert Expression(source, variables).evaluate({"dep": STATUS}) is True
    assert Expression(f"!({source})", variables).evaluate({"dep": STATUS}) is False


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("status.missing == 1", "missing"),
        ("spec.ready", "spec"),
        ("status.text", "its result is string, not bool"),
        ("status.count / 0 == 1", "zero"),
        ("status.nothing.field == 1", "field"),
        ("many.all(a, many.all(b, true))", "budget"),
    ],
)
def test_no_answer(source, cause):
    with pytest.raises(EvaluationError) as error:
        Expression(source).evaluate({"status": STATUS, "many": list(range(200))})
    assert cause in str(error.value).removeprefix(f"failed to evaluate the CEL expression '{source}': ")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("dep.", "1:5: Syntax error"),
        ("other.ready == true", "undeclared reference"),
        ("dep.spec.suspend", "is dyn, not bool"),
        ("1 < 1.5 && nope()", "failed to parse"),
        ("(" * 5000, "failed to parse"),
    ],
    ids=range(5),
)
def test_invalid_when_checked(source, cause):
    with pytest.raises(InvalidExpression, match=cause) as error:
        Expression(source, ["self", "dep"])
    assert "\n" not in str(error.value)


def rule(kind="Widget", api_version="example.com/v1", current="status.up", **expressions):
    return CustomHealthCheck(api_version=api_version, kind=kind, current=current, **expressions)


def widget(kind="Widget", api_version="example.com/v2", **status):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status}


@pytest.mark.parametrize(
    ("status", "state"),
    [
        ({"busy": True, "broken": True, "up": True}, "InProgress"),
        ({"busy": False, "broken": True, "up": True}, "Failed"),
        ({"busy": False, "broken": False, "up": True}, "Current"),
        ({"busy": False, "broken": False, "up": False}, "InProgress"),
        ({"busy": False, "up": True}, "Unknown"),
        ({"observedGeneration": 1}, "InProgress"),
        ({"observedGeneration": "7654", "busy": False, "broken": False, "up": True}, "Current"),
        ({"observedGeneration": "a hash", "busy": False, "broken": False, "up": True}, "Current"),
    ],
)
def test_order_of_evaluation(status, state):
    rules = HealthRules([rule(in_progress="status.busy", failed="status.broken")])
    assert rules.assess(widget(**status)).state == state


def test_an_empty_kind_is_the_rest_of_the_group():
    rules = HealthRules([rule(kind="", current="false"), rule(current="true")])
    assert rules.assess(widget()).state is State.CURRENT
    assert rules.assess(widget("Gadget")).state is State.IN_PROGRESS
    assert rules.assess(widget("Gadget", "other.com/v1")).state is State.CURRENT


def test_an_expression_replaces_the_built_in_rule():
    rules = HealthRules([rule("Job", "batch/v1")])
    assert rules.assess(widget("Job", "batch/v1", up=True)).state is State.CURRENT


def test_needs_body():
    assert not HealthRules().needs_body("", "ConfigMap")
    assert HealthRules().needs_body("example.com", "ConfigMap")
    assert HealthRules([rule("ConfigMap", "v1")]).needs_body("", "ConfigMap")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (rule(api_version="example.com/v2"), r"\[1\]: duplicate custom health check for Widget.example.com"),
        (rule("Gadget", current=""), r"\[1\]: the expression 'current' is not specified"),
        (rule("Gadget", failed="status."), r"\[1\].failed: failed to parse the CEL expression 'status.'"),
    ],
)
def test_invalid_rules(second, cause):
    with pytest.raises(InvalidExpression, match=cause):
        HealthRules([rule(), second])


def test_an_error_does_not_quote_a_secret():
    rules = HealthRules([rule("Secret", "v1", current="{'a': true}[data.password]")])
    verdict = rules.assess({"apiVersion": "v1", "kind": "Secret", "data": {"password": "aHVudGVyMg=="}})
    assert verdict.state is State.UNKNOWN
    assert "aHVudGVyMg" not in verdict.message


def test_cel_is_not_loaded_without_an_expression():
    code = "import sys, kustos.health as h; h.HealthRules().assess({}); print('cel_expr_python' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    "source",
    [
        "size([text]" + ".map(x, x + x)" * 24 + "[0]) > 0",
        "size(text.replace('a', text).replace('a', text)) > 0",
        "numbers.all(n, sets.equivalent(numbers, numbers))",
    ],
    ids=["doubling", "squaring", "slow steps"],
)
def test_a_costly_expression_is_cut_short_and_harms_no_other(source):
    with pytest.raises(EvaluationError, match="it needs more than"):
        Expression(source).evaluate({"text": "a" * 5000, "numbers": list(range(5000))})
    assert Expression("size(text) > 0").evaluate({"text": "a" * 1_500_000})
