"""Which cluster a command talks to, and which Kustomizations in it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Selection:
    kubeconfig: Path | None = None
    context: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    selector: str = ""
