"""Expressions on which the CEL library alone would differ from Flux. The answers are those of cel-go 0.26."""

import pytest

from kustos.api.errors import InvalidExpression
from kustos.health import EvaluationError, Expression

DEP = {
    "commit": "abc1234",
    "greeting": "héllo😀",
    "count": 1,
    "nothing": None,
    "mixed": [None, {"a": 1}, "x"],
    "nested": {"empty": None, "full": {"a": 1}},
    "time": "2024-03-10T08:04:05.600Z",
}
TRUE = [
    "dep.commit.substring(0, 7) == 'abc1234' && dep.commit.substring(1, 3) == 'bc'",
    "dep.greeting.substring(1, size(dep.greeting)).substring(4, 5) == '😀'",
    "dep.commit.indexOf('c', 70) == -1 && dep.commit.indexOf('', 70) == 70 && dep.commit.indexOf('c', 1) == 2",
    "dep.commit.lastIndexOf('c', 7) == -1 && dep.commit.lastIndexOf('c', 6) == 2",
    "''.split('') == [] && ''.split('', 2) == [] && ''.split(',') == ['']",
    "!has(dep.nothing.a) && dep.nothing == null",
    "!has(dep.commit.a) && !has(dep.count.a) && has(dep.nested.empty) && !has(dep.nested.empty.a)",
    "dep.mixed.filter(x, has(x.a)).size() == 1 && has(dep.mixed[1].a)",
    "has(dep.?nested.full.a) && !has(dep.?nested.empty.a) && !has(dep.?missing.a)",
    "dep.?nothing.a.b.orValue(3) == 3 && dep.nothing.?a.orValue(3) == 3 && dep.?nothing.orValue(3) == null",
    "!dep.?mixed[5].hasValue() && !dep.?nothing['a'].hasValue() && !dep.commit[?0].hasValue()",
    "!dep.mixed.first().a.hasValue() && dep.mixed[?dep.?count.orValue(0)].a.value() == 1",
    "dep.count.orValue(2) == 1",
    "duration('1.5s').getMilliseconds() == 1500 && duration('-1h0.0019s').getMilliseconds() == -3600001",
    "timestamp(dep.time).getMilliseconds() == 600",
    "duration('1µs') == duration('1us') && duration('1μs') == duration(duration('1000ns'))",
    "int(duration('-0.5s')) == -500000000 && int(duration('2s')) == 2000000000 && int('7') == 7",
    "string(duration('1.5s')) == '1.5s' && string(duration('100s')) == '100s' && string(1.5) == '1.5'",
    "string(timestamp(dep.time)) == '2024-03-10T08:04:05.6Z'",
    "bool('T') && !bool('F') && bool('true')",
    # Text that only looks like code is left alone.
    r"""size('has(a.b) // \'') == 13 && r'\d' == "\\d" && '''a'b''' == "a'b" // has(""",
    "{'a': dyn(dep.count > 0 ? 1e-3 : .5), ?'b': dep.?missing.?x}.size() == 1 && [1, 2,][1] == 0x2 && -1 - -1 == 0",
]
LONG = {
    "branches": "".join(f"dep.count + 200 == {n} ? {n} == 201 : " for n in range(240)) + "dep.missing == 1",
    "no branch": "".join(f"dep.commit == 'c{n}' ? false : " for n in range(33)) + "true",
    "differences": "1000" + " - dep.count" * 240 + " == 760",
    "rounding": "1e16" + " + 1.0" * 100 + " == 1e16",
    "calls": "dep.commit" + ".trim()" * 200 + ".substring(0, 7) == dep.commit",
    "fields": "!has(dep.?nested" + ".a" * 40 + ")",
    "in a loop": "[1, 2].all(x, " + " + ".join(["x"] * 100) + " == x * 100)",
    "loops": "".join(f"[dep].all(x{n}, has(x{n}.count) && " for n in range(8)) + "has(dep.?nested.full)" + ")" * 8,
}


@pytest.mark.parametrize("variables", [None, ["dep"]], ids=["parsed", "checked"])
@pytest.mark.parametrize("source", [*TRUE, *LONG.values()], ids=[*TRUE, *LONG])
def test_true(source, variables):
    assert Expression(source, variables).evaluate({"dep": DEP}) is True


@pytest.mark.parametrize(
    "source",
    [
        "dep.commit.substring(0, 8) == ''",
        "dep.commit.substring(8, 7) == ''",
        "dep.commit.indexOf('c', -1) == -1",
        "has(dep.missing.a)",
        "has(dep.nothing.a.b)",
        "size(dep.nothing) == 0 && !has(dep.nothing.a)",
        "duration(dep.commit) > duration('0s')",
        "dep.missing == 1 ? true : " + "false ? true : " * 40 + "true",
    ],
    ids=lambda source: source[:50],
)
def test_no_answer(source):
    with pytest.raises(EvaluationError):
        Expression(source).evaluate({"dep": DEP})


def test_an_objects_fields_do_not_hide_what_the_corrections_use():
    fields = {"type": "Opaque", "map": 1, "list": 1, "cel": 1, "data": {"a": None}}
    assert Expression("has(data.a) && !has(data.a.b) && type.substring(0, 6) == 'Opaque'").evaluate(fields)


@pytest.mark.parametrize("source", ["(" * 40 + "true" + ")" * 40, "(" * 40, "true ? true : " * 40])
def test_what_stays_too_deep_or_is_unfinished_is_invalid(source):
    with pytest.raises(InvalidExpression, match="failed to parse"):
        Expression(source)
