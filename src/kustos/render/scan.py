"""Finding the manifests of a folder that has no kustomization file."""

import posixpath
from collections.abc import Iterator

from kustos.kustomize.model import KUSTOMIZATION_FILES
from kustos.tree import FileTree
from kustos.yamlio import YamlError, load_all

# What source-controller leaves out by default, and yet arrives from a bucket, an OCI image or a custom `ignore`.
_TOOL_FOLDERS = frozenset({".git", ".github", ".circleci"})
_TOOL_FILES = frozenset({".travis.yml", ".gitlab-ci.yml", ".drone.yml", ".goreleaser.yml", ".sops.yaml", ".flux.yaml"})
# These could as well be the names of manifests, and to pass over a manifest is to prune its objects.
_PERHAPS_TOOL_FILES = frozenset({"appveyor.yml", "cloudbuild.yaml", "codeship-services.yml", "codeship-steps.yml"})


def kustomization_files(tree: FileTree, folder: str) -> list[str]:
    paths = (posixpath.join(folder, name) for name in KUSTOMIZATION_FILES)
    return [path for path in paths if tree.kind(path) == "file"]


def scan(tree: FileTree, folder: str, relative: str = ".") -> Iterator[str]:
    """Yields the YAML files below a folder, and the folders that have a kustomization file, relative to it."""
    for name in tree.listdir(folder):
        path = posixpath.join(folder, name)
        kind = tree.kind(path)
        # An artifact has no links; following them here could go round for ever.
        if tree.resolve(path) != path:
            continue
        if kind == "dir" and name not in _TOOL_FOLDERS:
            if kustomization_files(tree, path):
                yield f"{relative}/{name}"
            else:
                yield from scan(tree, path, f"{relative}/{name}")
        elif kind == "file" and name.endswith((".yaml", ".yml")) and not _is_tool_file(tree, path, name):
            yield f"{relative}/{name}"


def _is_tool_file(tree: FileTree, path: str, name: str) -> bool:
    if name not in _PERHAPS_TOOL_FILES:
        return name in _TOOL_FILES
    data = tree.read(path)
    try:
        return not any(isinstance(each, dict) and "apiVersion" in each for each in load_all(data, path))
    except YamlError:
        return b"apiVersion" not in data
