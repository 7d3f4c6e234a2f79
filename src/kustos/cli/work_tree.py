"""Finds the top of the checkout that a folder is in."""

from pathlib import Path


def enclosing_work_tree(folder: Path) -> Path:
    """Returns the top of the Git work tree. Outside one, the current folder if it holds this one, else the folder."""
    folder = folder.resolve()
    fallback = Path.cwd() if folder.is_relative_to(Path.cwd()) else folder
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), fallback)
