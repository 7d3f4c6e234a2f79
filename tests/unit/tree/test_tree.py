import os

import pytest

from kustos.tree import MAX_FILE_BYTES, FileTree, TreeError
from kustos.tree.pack import _KEPT_TABLES, PackedTree, _tables
from tests.support.archives import pack, write_files

FILES = {"app/a.yaml": "a", "app/b/c.yaml": "c", "empty": None, "top": "t"}


@pytest.fixture(params=["folder", "pack"])
def tree(request, tmp_path):
    if request.param == "folder":
        yield FileTree(write_files(tmp_path / "root", FILES))
    else:
        with PackedTree(pack(tmp_path / "root", FILES)[0]) as packed:
            yield packed


def test_reads_and_lists(tree):
    assert tree.read("./app/missing/../a.yaml") == b"a"
    assert tree.listdir(".") == ["app", "empty", "top"]
    assert tree.listdir("empty/") == []
    assert [tree.kind(path) for path in ("", "app", "top", "nothing", "top/x")] == ["dir", "dir", "file", None, None]
    assert tree.resolve("app//b/../..") == ""
    assert (tree.root / "app/b/c.yaml").read_text() == "c"


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("../root/top", "outside the root"),
        ("app/../../x", "outside the root"),
        ("/elsewhere", "outside the root"),
        ("app", "app: is a directory"),
        ("app/x", "app/x: no such file"),
        ("a\0b", "not a valid path"),
        ("x" * 5000, "no such file"),
    ],
    ids=lambda value: value[:20].replace("\0", ""),
)
def test_a_bad_path_is_named(tree, path, problem):
    with pytest.raises(TreeError, match=problem):
        tree.read(path)


def test_the_overlay_stays_in_memory(tree):
    tree.overlay("app/new/k.yaml", b"new")
    tree.overlay("top", b"changed")
    assert (tree.read("app/new/k.yaml"), tree.read("top"), tree.kind("app/new")) == (b"new", b"changed", "dir")
    assert tree.listdir("app") == ["a.yaml", "b", "new"]
    assert not (tree.root / "app/new").exists()
    assert (tree.root / "top").read_text() == "t"


def test_links_are_followed_within_the_root_alone(tmp_path):
    root = write_files(tmp_path / "root", FILES)
    write_files(tmp_path, {"root-sibling/secret": "s"})
    (root / "inside").symlink_to("app/b")
    (root / "outside").symlink_to("../root-sibling")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    tree = FileTree(root)
    assert tree.resolve("inside/c.yaml") == "app/b/c.yaml"
    assert tree.read(str(root / "top")) == b"t"
    assert (tree.kind("loop"), tree.kind("pipe")) == (None, None)
    with pytest.raises(TreeError, match="outside/secret: is outside the root"):
        tree.read("outside/secret")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(TreeError, match=r"huge: .* over the limit of 64 MiB"):
        FileTree(tmp_path).read("huge")


@pytest.mark.parametrize(
    ("change", "noticed"),
    [
        ({}, False),
        ({"top": "only looked for"}, False),
        ({"app/b/c.yaml": "only listed"}, False),
        ({"app/unrelated": ""}, False),
        ({"app/a.yaml": "read"}, True),
        ({"app/b/d.yaml": ""}, True),
        ({"was/missing": ""}, True),
        ({"was/missing": None}, True),
    ],
)
def test_an_index_notices_exactly_what_was_looked_at(tree, tmp_path, change, noticed):
    tree.read("app/a.yaml")
    tree.listdir("app/b")
    tree.kind("top")
    tree.kind("was/missing")
    _, index = pack(tmp_path / "next", FILES | change)
    assert index.confirms(tree.reads.observations()) is not noticed


@pytest.mark.parametrize("keep", [0, 5, -1])
def test_a_truncated_pack_is_not_taken_for_a_smaller_one(tmp_path, keep):
    path, _ = pack(tmp_path / "pack", FILES)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(TreeError, match="damaged"):
        PackedTree(path)


def test_tables_are_kept_for_a_few_packs_that_still_exist(tmp_path):
    def read(number):
        path, _ = pack(tmp_path / str(number), {f"file-{number}": "x"})
        with PackedTree(path) as packed:
            assert packed.kind(f"file-{number}") == "file"
        return path

    paths = [read(number) for number in range(10)]
    assert [path for path, _ in _tables] == paths[-_KEPT_TABLES:]
    for path in paths[:-1]:
        path.unlink()
    latest = read(10)
    assert [path for path, _ in _tables] == [paths[-1], latest]
