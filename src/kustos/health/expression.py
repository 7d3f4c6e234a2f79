"""CEL expressions, in the environment that Flux gives them."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from kustos.api.errors import InvalidExpression

if TYPE_CHECKING:
    from cel_expr_python import cel

_LIBRARIES = ("optional", "strings", "sets", "encoders")
# Complaints of the checker about what Flux allows and the runtime can do: `1 < 1.5`, and unwrapping optionals.
_CHECKER_GAP = re.compile(
    r"overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'"
    r"|undeclared reference to '(optional|unwrap|unwrapOpt)'"
)
_SELECT_ON_NULL = re.compile(r"SELECT to non-message|: _\[\?_\]")
_STATUS_CODES = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


class EvaluationError(Exception):
    """A valid expression gave no answer for these values, most often because a field is not there yet."""


class Expression:
    """A compiled expression that answers yes or no.

    Given `variables`, the names of the objects it may use, it is type-checked and must be a boolean.
    Without, it is only parsed, and its variables are whatever `evaluate` is handed.
    """

    def __init__(self, source: str, variables: Sequence[str] | None = None) -> None:
        self.source = source
        self._program = _compile(source, tuple(variables or ()))

    def evaluate(self, values: Mapping[str, Any]) -> bool:
        try:
            result = self._program.eval(data=values)
            if self._tripped_on_null(result):
                result = self._program.eval(data=_nulls_as_maps(values))
        except RuntimeError as error:
            raise self._failure(_one_line(error)) from None
        match result.type().name():
            case "BOOL":
                return bool(result.value())
            case "ERROR":
                raise self._failure(_one_line(result.value()))
            case other:
                raise self._failure(f"its result is {other.lower()}, not bool")

    def _tripped_on_null(self, result: "cel.Value") -> bool:
        """In Flux a null has no fields, so `has(a.b)` is false for a null `a`; here that is an error.

        An empty map behaves as Flux's null does, unless the expression asks for null itself.
        """
        is_error = result.type().name() == "ERROR"
        return is_error and "null" not in self.source and _SELECT_ON_NULL.search(result.value()) is not None

    def _failure(self, cause: str) -> EvaluationError:
        return EvaluationError(f"failed to evaluate the CEL expression '{self.source}': {cause}")


@lru_cache(maxsize=1024)
def _compile(source: str, variables: tuple[str, ...]) -> "cel.Expression":
    try:
        program = _environment(variables).compile(source, disable_check=not variables)
    except RuntimeError as error:
        if len(_CHECKER_GAP.findall(str(error))) == str(error).count("ERROR:") > 0:
            return _compile(source, ())
        raise InvalidExpression(f"failed to parse the CEL expression '{source}': {_one_line(error)}") from None
    if variables and (actual := program.return_type().name()) != "BOOL":
        raise InvalidExpression(f"CEL expression output type mismatch: '{source}' is {actual.lower()}, not bool")
    return program


@cache
def _environment(variables: tuple[str, ...]) -> "cel.Env":
    from cel_expr_python import cel  # Large, and most clusters have no expressions.

    config = {
        "extensions": [{"name": name} for name in _LIBRARIES],
        "variables": [{"name": name, "type": "map<string,dyn>"} for name in variables],
    }
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(msgspec.json.encode(config).decode()))


def _nulls_as_maps(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _nulls_as_maps(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nulls_as_maps(item) for item in value]
    return {} if value is None else value


def _one_line(error: object) -> str:
    """The library's first complaint, without its status code and its drawing of the source."""
    return _STATUS_CODES.sub("", str(error).partition("\n")[0])
