"""The one error of reading YAML."""


class YamlError(Exception):
    """Input that cannot be read. The message never quotes a value, which may be a secret."""

    def __init__(self, problem: str, file: str = "", line: int | None = None) -> None:
        super().__init__(problem, file, line)
        self.problem = problem
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.problem}" if place else self.problem
