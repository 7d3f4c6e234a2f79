"""The `.sourceignore` files of a local folder, which say what source-controller leaves out of an artifact."""

import posixpath
from pathlib import Path

from pathspec import GitIgnoreSpec

from kustos.tree.files import TreeError

IGNORE_FILE = ".sourceignore"


class SourceIgnore:
    """Paths are relative to the root; a folder's ends in a slash. Each file is read once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._rules: dict[str, GitIgnoreSpec] = {}

    def verdict(self, path: str) -> bool | None:
        """Whether the path is excluded, or None if no rule speaks of it. The deepest file's last rule decides."""
        folder = path.rstrip("/")
        while folder:
            folder = posixpath.dirname(folder)
            relative = path[len(folder) :].lstrip("/")
            # A rule that matches a folder speaks of everything in it.
            candidates = [relative, *(relative[: at + 1] for at, each in enumerate(relative) if each == "/")]
            for rule in reversed(self.rules_in(folder).patterns):
                if rule.include is not None and any(rule.match_file(each) for each in candidates):
                    return rule.include
        return None

    def rules_in(self, folder: str) -> GitIgnoreSpec:
        if folder not in self._rules:
            path = posixpath.join(folder, IGNORE_FILE)
            file = self._root / path
            try:
                lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
                rules = (line for line in lines if line.strip() and not line.startswith("#"))
                self._rules[folder] = GitIgnoreSpec.from_lines(rules)
            except (OSError, ValueError) as error:
                raise TreeError(f"{path}: {error}") from None
        return self._rules[folder]
