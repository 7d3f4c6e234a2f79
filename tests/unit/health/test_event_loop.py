"""The async entry points give the blocking ones' answers, and leave the event loop free meanwhile."""

import asyncio
import threading

import pytest

from kustos.api.errors import InvalidExpression
from kustos.api.kustomization import CustomHealthCheck
from kustos.health import EvaluationError, Expression, HealthRules, State, expression

RULE = CustomHealthCheck(api_version="example.com/v1", kind="Widget", current="status.up")


def widget(up):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "status": {"up": up}}


def without_suspending(coroutine):
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value


@pytest.fixture
def gate(monkeypatch):
    """Holds every question to the worker until it is set, which only a free event loop can do."""
    opened, ask = threading.Event(), expression.ask

    def held(*question):
        assert opened.wait(30), "the event loop was blocked"
        return ask(*question)

    monkeypatch.setattr(expression, "ask", held)
    yield opened
    opened.set()


async def test_the_loop_runs_during_each_call(gate):
    async def held(call):
        gate.clear()
        asyncio.get_running_loop().call_soon(gate.set)
        return await call

    compiled = await held(Expression.compile("dep.replicas == 17", ["dep"]))
    assert await held(compiled.evaluate_async({"dep": {"replicas": 17}})) is True
    rules = await held(HealthRules.compile([RULE]))
    assert (await held(rules.assess_async(widget(True)))).state is State.CURRENT


async def test_a_cancelled_call_does_not_mix_up_the_answers(gate):
    gate.set()
    even = await Expression.compile("n % 2 == 0")
    gate.clear()
    tasks = [asyncio.create_task(even.evaluate_async({"n": n})) for n in range(6)]
    await asyncio.sleep(0)
    tasks[0].cancel()
    gate.set()
    assert await asyncio.gather(*tasks[1:]) == [False, True, False, True, False]


async def test_errors_are_those_of_the_blocking_calls():
    with pytest.raises(InvalidExpression, match="undeclared reference"):
        await Expression.compile("other.up == true", ["dep"])
    with pytest.raises(InvalidExpression, match=r"healthCheckExprs\[1\]: duplicate"):
        await HealthRules.compile([RULE, RULE])
    with pytest.raises(EvaluationError, match="missing"):
        await (await Expression.compile("dep.missing")).evaluate_async({"dep": {}})


def test_nothing_suspends_where_no_expression_applies():
    assert not without_suspending(HealthRules.compile([])).needs_body("", "ConfigMap")
    status = without_suspending(HealthRules([RULE]).assess_async({"apiVersion": "v1", "kind": "ConfigMap"}))
    assert status.state is State.CURRENT
