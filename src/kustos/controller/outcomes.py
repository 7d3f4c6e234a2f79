"""Ways for a run to end that are neither a success nor a failure."""

from kustos.scheduler import Next


class Postponed(Exception):
    """Nothing is to be reported yet."""

    def __init__(self, following: Next) -> None:
        super().__init__()
        self.following = following


class Gone(Exception):
    """The Kustomization was deleted, or replaced by a namesake, under the run."""
