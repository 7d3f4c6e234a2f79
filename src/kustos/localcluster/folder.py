"""A local folder as source-controller would archive it, had it been committed."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from kustos.localcluster.errors import LocalClusterError
from kustos.tree.files import TreeError
from kustos.tree.sourceignore import IGNORE_FILE, SourceIgnore

MAX_BYTES = 512 << 20

# By relative path, what changes when a file is written: its size, and its times.
Listing = dict[str, tuple[int, int, int]]


def list_folder(root: Path, spec_rules: str = "") -> Listing:
    """Lists the regular files, less those that git ignores and those that the source's ignore rules exclude."""
    ignore = SourceIgnore(root, spec_rules)
    try:
        files = dict(_walk(root, "", _ignored_by_git(root)))
        files = {name: stat for name, stat in files.items() if not ignore.excludes(name)}
    except OSError as error:
        raise _unreadable(error) from error
    except TreeError as error:
        raise LocalClusterError(str(error)) from error
    return {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files.items()}


def read_files(root: Path, listing: Listing) -> dict[str, bytes]:
    if sum(size for size, _, _ in listing.values()) > MAX_BYTES:
        raise LocalClusterError(
            f"{root} holds over {MAX_BYTES >> 20} MiB: name a smaller folder, or add a {IGNORE_FILE}"
        )
    try:
        return {name: (root / name).read_bytes() for name in listing}
    except OSError as error:
        raise _unreadable(error) from error


def _unreadable(error: OSError) -> LocalClusterError:
    return LocalClusterError(f"cannot read {error.filename}: {error.strerror}")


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
    """Returns untracked files and folders that no commit would hold, where the folder is the top of a work tree."""
    if not (root / ".git").exists():
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        output = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    except FileNotFoundError:
        return set()
    return {name.rstrip("/") for name in os.fsdecode(output).split("\0")}
