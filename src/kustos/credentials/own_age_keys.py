"""The controller's own age identities, from the places where sops looks when a Secret supplies none."""

import os
from collections.abc import Iterator
from pathlib import Path

from kustos.sops import Keyring, SopsError, check_keyring

_FILE_VARIABLES = ("SOPS_AGE_KEY_FILE", "SOPS_AGE_SSH_PRIVATE_KEY_FILE")
_COMMAND_VARIABLES = ("SOPS_AGE_KEY_CMD", "SOPS_AGE_SSH_PRIVATE_KEY_CMD")


def own_age_keys() -> Keyring:
    """Returns the identities and key commands found. A place that cannot be used is noted, and spoils no other."""
    found: dict[str, str] = {}
    problems = []
    if inline := os.environ.get("SOPS_AGE_KEY"):
        words = (word for line in inline.splitlines() if not line.startswith("#") for word in line.split())
        found["SOPS_AGE_KEY"] = "\n".join(words)
    for place, path in _files():
        try:
            found[place] = path.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            if place in _FILE_VARIABLES or not isinstance(error, FileNotFoundError | NotADirectoryError):
                problems.append(f"{place}: {error.strerror}")
    for place, text in list(found.items()):
        try:
            check_keyring(Keyring(age=(text,)))
        except SopsError as error:
            problems.append(f"{place}: {error}")
            del found[place]
    commands = tuple((name, command) for name in _COMMAND_VARIABLES if (command := os.environ.get(name, "").strip()))
    return Keyring(age=tuple(found.values()), age_commands=commands, age_problems=tuple(problems))


def _files() -> Iterator[tuple[str, Path]]:
    """Yields each file to try, with what a message calls it."""
    yield from ((name, Path(path)) for name in _FILE_VARIABLES if (path := os.environ.get(name)))
    home = os.environ.get("HOME")
    defaults = [Path(home, ".ssh", name) for name in ("id_ed25519", "id_rsa")] if home else []
    if config := os.environ.get("XDG_CONFIG_HOME") or (home and Path(home, ".config")):
        defaults.append(Path(config, "sops/age/keys.txt"))
    yield from ((str(path), path) for path in defaults)
