"""Looking for processes that should have ended. Linux only."""

from contextlib import suppress
from pathlib import Path


def processes_in(folder):
    """The names of the processes whose working folder is under this one."""
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                names.append((process / "comm").read_text().strip())
    return names
