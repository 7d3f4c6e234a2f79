"""A local folder as source-controller would archive it, had it been committed."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from kustos.sandbox.errors import SandboxError

MAX_BYTES = 512 << 20
IGNORE_FILE = ".sourceignore"
GIT_FILES = [".gitignore", ".gitmodules", ".gitattributes"]
# Left out unless the folder has ignore rules of its own.
DEFAULT_RULES = [
    *("*.jpg", "*.jpeg", "*.gif", "*.png", "*.wmv", "*.flv", "*.tar.gz", "*.zip"),
    *(".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml", "cloudbuild.yaml"),
    *("codeship-services.yml", "codeship-steps.yml", ".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
]

# By relative path, what changes when a file is written: its size, and its times.
Listing = dict[str, tuple[int, int, int]]


def list_folder(root: Path) -> Listing:
    """Regular files only, less those that git ignores and those that the source's ignore rules exclude."""
    try:
        files = dict(_walk(root, "", _ignored_by_git(root)))
        own_rules = [
            (name.removesuffix(IGNORE_FILE), _read_rules(root / name))
            for name in sorted(files, key=len)
            if name.rpartition("/")[2] == IGNORE_FILE
        ]
    except OSError as error:
        raise _unreadable(error) from error
    defaults = GIT_FILES if any(rules for _, rules in own_rules) else GIT_FILES + DEFAULT_RULES
    scoped_rules = [("", GitIgnoreSpec.from_lines(defaults)), *own_rules]
    return {
        name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for name, stat in files.items()
        if not _is_excluded(name, scoped_rules)
    }


def read_files(root: Path, listing: Listing) -> dict[str, bytes]:
    if sum(size for size, _, _ in listing.values()) > MAX_BYTES:
        raise SandboxError(f"{root} holds over {MAX_BYTES >> 20} MiB: name a smaller folder, or add a {IGNORE_FILE}")
    try:
        return {name: (root / name).read_bytes() for name in listing}
    except OSError as error:
        raise _unreadable(error) from error


def _unreadable(error: OSError) -> SandboxError:
    return SandboxError(f"cannot read {error.filename}: {error.strerror}")


def _walk(root: Path, prefix: str, skipped: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(root / prefix) as entries:
        for entry in entries:
            name = prefix + entry.name
            if entry.name == ".git" or name in skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(root, f"{name}/", skipped)
            elif entry.is_file(follow_symlinks=False):
                yield name, entry.stat()


def _ignored_by_git(root: Path) -> set[str]:
    """Untracked files and folders that no commit would hold, where the folder is the top of a work tree."""
    if not (root / ".git").exists():
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        output = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    except FileNotFoundError:
        return set()
    return {name.rstrip("/") for name in os.fsdecode(output).split("\0")}


def _read_rules(path: Path) -> GitIgnoreSpec:
    lines = path.read_text(errors="replace").splitlines()
    try:
        return GitIgnoreSpec.from_lines(line for line in lines if line.strip() and not line.startswith("#"))
    except ValueError as error:
        raise SandboxError(f"{path}: {error}") from error


def _is_excluded(name: str, scoped_rules: list[tuple[str, GitIgnoreSpec]]) -> bool:
    """The deepest rules that speak of the file decide."""
    for folder, rules in reversed(scoped_rules):
        if name.startswith(folder) and (excluded := rules.check_file(name[len(folder) :]).include) is not None:
            return excluded
    return False
