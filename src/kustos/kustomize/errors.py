"""What a build reports beside its objects."""

from typing import NamedTuple


class BuildWarning(NamedTuple):
    """Input that builds, but probably not as its author meant. The message quotes no value."""

    message: str
    input_lost: bool = False
    """Part of the input is missing from the result."""


class BuildError(Exception):
    """A kustomization cannot be built. `chain` holds the entries that led to the fault, outermost first."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.chain: list[str] = []

    def __str__(self) -> str:
        return f"{' -> '.join(self.chain)}: {self.problem}" if self.chain else self.problem


class MergeConflict(BuildError):
    """A patch does not fit the object. `fields` leads from the conflict out to the top of the object."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.fields: list[str] = []
