"""CEL expressions, in the environment that Flux gives them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

from kustos.api.errors import InvalidExpression
from kustos.health.cel_process import Exhausted, ask, in_turn


class EvaluationError(Exception):
    """A valid expression gave no answer for these values, most often because a field is not there yet."""


class Expression:
    """A compiled expression that answers yes or no.

    Given `variables`, the names of the objects it may use, it is type-checked and must be a boolean.
    Without, it is only parsed, and its variables are whatever `evaluate` is handed.

    The constructor and `evaluate` wait for another process. In an event loop, use `compile` and `evaluate_async`.
    """

    def __init__(self, source: str, variables: Sequence[str] | None = None) -> None:
        self.source = source
        self._variables = tuple(variables or ())
        self._exhausted = ""
        try:
            problem = _problem_with(source, self._variables)
        except Exhausted as error:
            problem = f"failed to parse the CEL expression '{source}': {error}"
        if problem:
            raise InvalidExpression(problem)

    @classmethod
    async def compile(cls, text: str, variables: Sequence[str] | None = None) -> Self:
        """Builds an expression without blocking the event loop. Raises InvalidExpression."""
        return await in_turn(lambda: cls(text, variables))

    async def evaluate_async(self, values: Mapping[str, Any]) -> bool:
        """Evaluates without blocking the event loop. The values must not change meanwhile."""
        return await in_turn(lambda: self.evaluate(values))

    def evaluate(self, values: Mapping[str, Any]) -> bool:
        """Answers for these values of the variables. Raises EvaluationError."""
        try:
            # One that was too costly is not tried again, or it would cost as much for each further object.
            answer = self._exhausted or ask(self.source, self._variables, dict(values))
        except Exhausted as error:
            answer = self._exhausted = str(error)
        if isinstance(answer, str):
            raise EvaluationError(f"failed to evaluate the CEL expression '{self.source}': {answer}")
        return answer


@lru_cache(maxsize=1024)
def _problem_with(source: str, variables: tuple[str, ...]) -> str:
    answer = ask(source, variables, None)
    return answer if isinstance(answer, str) else ""
