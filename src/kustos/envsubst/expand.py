"""Expanding the variables in a text."""

from collections.abc import Callable, Iterable, Mapping

from kustos.envsubst.functions import FUNCTIONS, check_length
from kustos.envsubst.syntax import DEFAULT_OPERATORS, Expansion, SubstitutionError, parse


class UnsetVariable(SubstitutionError):
    def __init__(self, name: str) -> None:
        super().__init__(f'variable not set (strict mode): "{name}"')
        self.name = name


class _Postponed(Exception):
    pass


class Expander:
    """Expands the variables in a text.

    `postpone(name, has_default)` is asked about each unset variable; True leaves its expression as written.
    """

    def __init__(
        self, variables: Mapping[str, str], *, strict: bool, postpone: Callable[[str, bool], bool] | None = None
    ) -> None:
        self._variables = variables
        self._strict = strict
        self._postpone = postpone
        # What the string functions made of each variable: a part of a secret is a secret too.
        self.derived: dict[str, set[str]] = {}

    def expand(self, text: str) -> str:
        return "".join(_bounded(self._outermost(part) for part in parse(text)))

    def results(self, text: str) -> list[tuple[str, str]]:
        """Returns the variable's name and the result of each outermost expression in the text."""
        return [(part.name, self._outermost(part)) for part in parse(text) if isinstance(part, Expansion)]

    def _outermost(self, part: str | Expansion) -> str:
        if isinstance(part, str):
            return part
        try:
            return self._evaluate(part)
        except _Postponed:
            return part.source

    def _evaluate(self, part: str | Expansion) -> str:
        if isinstance(part, str):
            return part
        arguments = _bounded(self._evaluate(argument) for argument in part.arguments)
        value = self._variables.get(part.name)
        if value is None:
            has_default = part.operator in DEFAULT_OPERATORS
            if self._postpone and self._postpone(part.name, has_default):
                raise _Postponed
            if self._strict and not has_default:
                raise UnsetVariable(part.name)
        result = FUNCTIONS[part.operator](value or "", *arguments)
        if value and result != value:
            self.derived.setdefault(part.name, set()).add(result)
        return result


def _bounded(pieces: Iterable[str]) -> list[str]:
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece)
        check_length(length)
    return kept
