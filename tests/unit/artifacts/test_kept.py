"""A kept revision builds what its source built."""

import random

import pytest

from kustos.artifacts.kept import FORMAT, LARGEST, KeptRevision, Manifest, TooLarge
from kustos.render import render
from kustos.tree.pack import PackedTree
from tests.support.archives import pack
from tests.support.rendering import config_map, inputs

FILES = {
    "README.md": "words",
    "base/kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: g, files: [maß.txt], envs: [e.env]}]",
    "base/a.yaml": config_map("a"),
    "base/maß.txt": "7",
    "base/e.env": "A=1",
    "base/unused.yaml": config_map("unused"),
    "overlay/kustomization.yaml": "resources: [../base]\nnamePrefix: x-",
    "extra/kustomization.yaml": "kind: Component\napiVersion: kustomize.config.k8s.io/v1alpha1\nresources: [c.yaml]",
    "extra/c.yaml": config_map("c"),
    "plain/notes.txt": "no manifest",
    f"plain/{'deep/' * 30}b.yml": config_map("b"),
    "empty/.keep": "",
}


def keep(folder, files, spec, *, whole=False):
    folder.mkdir()
    with PackedTree(pack(folder / "pack", files)[0]) as tree:
        rendered = render(tree, inputs(spec))
        reads = None if whole else tree.reads.observations()
    with PackedTree(folder / "pack") as tree:
        return rendered, KeptRevision.of(tree, reads, Manifest(FORMAT))


@pytest.mark.parametrize(
    "spec",
    [
        {"path": "overlay"},
        {"path": "plain"},
        {"path": "empty"},
        {"path": "overlay", "components": ["../extra", "../absent"], "ignoreMissingComponents": True},
    ],
)
def test_it_builds_the_same_and_other_files_do_not_change_it(tmp_path, spec):
    rendered, kept = keep(tmp_path / "first", FILES, spec)
    with PackedTree(kept.unpack_in(tmp_path).root) as tree:
        assert render(tree, inputs(spec)).objects == rendered.objects
        assert tree.kind("README.md") is None
    unread = {"README.md": "other words", "base/unused.yaml": "", "plain/notes.txt": ""}
    assert keep(tmp_path / "second", FILES | unread, spec)[1].id == kept.id


def test_where_a_program_may_have_read_anything_all_is_kept(tmp_path):
    _, kept = keep(tmp_path / "first", FILES, {"path": "overlay"}, whole=True)
    with PackedTree(kept.unpack_in(tmp_path).root) as tree:
        assert {path: tree.read(path).decode() for path in FILES} == FILES


def test_files_beyond_the_limit_are_refused(tmp_path):
    files = FILES | {"noise": random.Random(0).randbytes(LARGEST).hex()}
    keep(tmp_path / "first", files, {"path": "overlay"})
    with pytest.raises(TooLarge):
        keep(tmp_path / "second", files, {"path": "overlay"}, whole=True)
