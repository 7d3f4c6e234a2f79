class BuildError(Exception):
    """A kustomization cannot be built. `chain` holds the entries that led to the fault, outermost first."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.chain: list[str] = []

    def __str__(self) -> str:
        return f"{' -> '.join(self.chain)}: {self.problem}" if self.chain else self.problem
