"""The `.sourceignore` files of a local folder, which say what source-controller leaves out of an artifact."""

import functools
import os
import posixpath
from pathlib import Path

from pathspec import GitIgnoreSpec

from kustos.tree.files import TreeError

IGNORE_FILE = ".sourceignore"
_GIT_FILES = GitIgnoreSpec.from_lines([".gitignore", ".gitmodules", ".gitattributes"])
# Left out unless the folder has ignore rules of its own.
_DEFAULT_RULES = [
    *("*.jpg", "*.jpeg", "*.gif", "*.png", "*.wmv", "*.flv", "*.tar.gz", "*.zip"),
    *(".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml", "cloudbuild.yaml"),
    *("codeship-services.yml", "codeship-steps.yml", ".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
]
_DEFAULTS = GitIgnoreSpec.from_lines(_DEFAULT_RULES)


class SourceIgnore:
    """Paths are relative to the root; a folder's ends in a slash. Each file is read once."""

    def __init__(self, root: Path, spec_rules: str = "") -> None:
        """Takes the source's root, and its `spec.ignore`, which overrides the ignore files."""
        self._spec_rules = spec_rules
        self._root = root
        self._rules: dict[str, GitIgnoreSpec] = {}

    def excludes(self, path: str) -> bool:
        verdict = _verdict(self._from_spec, path) if self._spec_rules else None
        if verdict is None:
            verdict = self._verdict_of_files(path)
        if verdict is None:
            return _GIT_FILES.match_file(path) or (_DEFAULTS.match_file(path) and not self._has_rules)
        return verdict

    @functools.cached_property
    def _from_spec(self) -> GitIgnoreSpec:
        return _parse(self._spec_rules, "spec.ignore")

    @functools.cached_property
    def _has_rules(self) -> bool:
        folders = (
            os.path.relpath(folder, self._root) for folder, _, names in os.walk(self._root) if IGNORE_FILE in names
        )
        return bool(self._from_spec) or any(map(self._rules_in, folders))

    def _verdict_of_files(self, path: str) -> bool | None:
        """Whether the path is excluded, or None if no rule speaks of it. The deepest file's last rule decides."""
        folder = path.rstrip("/")
        while folder:
            folder = posixpath.dirname(folder)
            if (verdict := _verdict(self._rules_in(folder), path[len(folder) :].lstrip("/"))) is not None:
                return verdict
        return None

    def _rules_in(self, folder: str) -> GitIgnoreSpec:
        if folder not in self._rules:
            path = posixpath.join(folder, IGNORE_FILE)
            file = self._root / path
            try:
                self._rules[folder] = _parse(file.read_text(errors="replace") if file.is_file() else "", path)
            except OSError as error:
                raise TreeError(f"{path}: {error}") from None
        return self._rules[folder]


def _parse(text: str, name: str) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    except ValueError as error:
        raise TreeError(f"{name}: {error}") from None


def _verdict(rules: GitIgnoreSpec, path: str) -> bool | None:
    if not rules:
        return None
    # A rule that matches a folder speaks of everything in it.
    candidates = [path, *(path[: at + 1] for at, each in enumerate(path) if each == "/")]
    for rule in reversed(rules.patterns):
        if rule.include is not None and any(rule.match_file(each) for each in candidates):
            return rule.include
    return None
