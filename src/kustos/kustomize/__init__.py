"""A Kustomize engine that gives the results of kustomize 5.8.1."""

from pathlib import Path
from typing import Any

from kustos.kustomize.errors import BuildError

__all__ = ["BuildError", "build"]


def build(path: Path, *, root: Path) -> list[dict[str, Any]]:
    """Returns the objects that `kustomize build path` prints, in its order, as plain JSON values.

    Files may be anywhere under `root` and nowhere else. Remote bases are fetched; plugins and helm are refused.
    Raises BuildError.
    """
    from kustos.kustomize.engine import build_folder

    return build_folder(path, root)
