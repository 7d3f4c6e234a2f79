"""A repository's files as they were at another commit, written out without touching its work tree or its index."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

from kustos.diff.repository.sources import Layout

_SUBMODULE_MODE = "160000 "


class GitError(Exception):
    pass


def fork_point(folder: Path, ref: str) -> tuple[str, bool]:
    """Returns the commit at which HEAD left `ref`, as a pull request compares, and whether that is `ref` itself."""
    _git(folder, "rev-parse", "--show-toplevel")
    try:
        commit = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    except GitError:
        raise GitError(f"{ref!r} is not a commit of this repository; a shallow clone must fetch it first") from None
    try:
        fork = _git(folder, "merge-base", commit, "HEAD")
    except GitError:  # A shallow clone lacks the shared history.
        return commit, True
    return fork, fork == commit


def layout_at(layout: Layout, commit: str, scratch: Path) -> Layout:
    """Sources that are mapped to folders of the same repository go back in time with it."""
    top = Path(_git(layout.root, "rev-parse", "--show-toplevel")).resolve()
    files = scratch / "files"
    _export(top, commit, files, scratch / "index")

    def moved(folder: Path) -> Path:
        folder = folder.resolve()
        if not folder.is_relative_to(top):
            return folder
        then = files / folder.relative_to(top)
        # A clone that merely lies inside the work tree has no past in this repository.
        foreign = not then.exists() and Path(_git(folder, "rev-parse", "--show-toplevel")).resolve() != top
        return folder if foreign else then

    sources = {name: moved(folder) for name, folder in layout.sources.items()}
    return replace(layout, root=moved(layout.root), sources=sources)


def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Writes a commit's files to a folder. `git archive` would leave out what is marked export-ignore."""
    target.mkdir(parents=True, exist_ok=True)
    index.unlink(missing_ok=True)
    _git(repository, "read-tree", "--no-sparse-checkout", "--no-recurse-submodules", commit, index=index)
    _git(repository, "checkout-index", "--all", f"--prefix={target}/", index=index)
    for line in _git(repository, "ls-files", "--stage", "-z", index=index).split("\0"):
        details, _, path = line.partition("\t")
        if details.startswith(_SUBMODULE_MODE) and (repository / path / ".git").exists():
            _export(repository / path, details.split()[1], target / path, index)


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    except OSError as error:
        raise GitError(f"the git program cannot be run: {error.strerror}") from None
    if done.returncode:
        raise GitError(f"git {arguments[0]} in {folder}: {' '.join(os.fsdecode(done.stderr).split())}")
    return os.fsdecode(done.stdout).removesuffix("\n")
