"""The digest changes with every file that a build would use, and with no other."""

import pytest

from kustos.render.files_digest import files_digest
from kustos.tree import FileTree
from tests.support.archives import write_files
from tests.support.source import file_bytes
from tests.unit.prune.builders import kustomization

K = "app/kustomization.yaml"


def digest(folder, files, **spec):
    write_files(folder, {"README.md": b""} | {name: file_bytes(content) for name, content in files.items()})
    return files_digest(FileTree(folder), kustomization("app", path="./app", **spec).spec)


@pytest.mark.parametrize(
    ("files", "path", "counts"),
    [
        ({}, "app/a.yaml", True),
        ({}, "app/deep/a.yml", True),
        ({"app/a.yaml": ""}, "app/notes.txt", False),
        ({"app/a.yaml": ""}, "other/a.yaml", False),
        ({"app/sub/kustomization.yaml": {"resources": []}}, "app/sub/unlisted.yaml", False),
        ({K: {"resources": ["a.yaml"]}}, "app/unlisted.yaml", False),
        ({K: {"resources": ["missing.yaml", "../../outside", "https://example.com/x", "a.yaml"]}}, "app/a.yaml", True),
        ({K: {"Resources": ["a.yaml"]}}, "app/a.yaml", True),
        ({K: {"bases": ["../b"]}, "b/kustomization.yml": {"resources": ["../app", "a.yaml"]}}, "b/a.yaml", True),
        ({K: {"patches": [{"path": "p.yaml"}]}}, "app/p.yaml", True),
        ({K: {"configMapGenerator": [{"name": "a", "files": ["key=a.txt"]}]}}, "app/a.txt", True),
        ({K: {"configMapGenerator": [{"name": "a.txt"}]}}, "app/a.txt", False),
        ({K: {"secretGenerator": [{"envs": [".env"]}]}}, "app/.env", True),
        ({K: {"helmCharts": [{"name": "c"}]}}, "app/charts/c/templates/a.tpl", True),
        ({K: {"helmCharts": [{"name": "c"}], "helmGlobals": {"chartHome": "../own"}}}, "own/c/values.yaml", True),
        ({K: "resources: ["}, "app/deep/anything.txt", True),
        ({K: "resources: ["}, "other/a.yaml", False),
        ({K: "a text"}, "app/a.yaml", False),
    ],
)
def test_which_files_count(tmp_path, files, path, counts):
    variants = {"absent": files, "one": files | {path: "a: 1"}, "two": files | {path: "a: ["}}
    digests = {digest(tmp_path / name, each) for name, each in variants.items()}
    assert len(digests) == (3 if counts else 1)


def test_the_components_of_the_spec_count(tmp_path):
    files = {"app/a.yaml": "", "extra/kustomization.yaml": {"resources": ["b.yaml"]}}
    assert digest(tmp_path, files, components=["../extra"]) != digest(tmp_path, files)


def test_a_files_name_counts(tmp_path):
    assert digest(tmp_path / "one", {"app/a.yaml": "a: 1"}) != digest(tmp_path / "two", {"app/b.yaml": "a: 1"})
