"""CEL expressions, in the environment that Flux gives them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from kustos.api.errors import InvalidExpression
from kustos.health.cel_process import Exhausted, ask


class EvaluationError(Exception):
    """A valid expression gave no answer for these values, most often because a field is not there yet."""


class Expression:
    """A compiled expression that answers yes or no.

    Given `variables`, the names of the objects it may use, it is type-checked and must be a boolean.
    Without, it is only parsed, and its variables are whatever `evaluate` is handed.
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

    def evaluate(self, values: Mapping[str, Any]) -> bool:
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
