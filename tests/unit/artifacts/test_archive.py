import gzip
import random
import tarfile

import pytest

from kustos.api.errors import ArtifactError
from kustos.artifacts.archive import Limits
from kustos.tree.pack import PackedTree
from tests.support.archives import pack, tar, tar_gz


def member(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


@pytest.mark.parametrize("tar_format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_format_gives_the_same_files(tmp_path, tar_format):
    long = "d" * 80 + "/" + "é" * 40 + ".yaml"
    files = {"./": None, "./a": b"", long: b"long", "big": bytes(range(256)) * 9001, "block": b"x" * 512}
    path, _ = pack(tmp_path / "pack", tar_gz(files, tar_format=tar_format))
    with PackedTree(path) as tree:
        assert tree.listdir("") == ["a", "big", "block", "d" * 80]
        assert all(tree.read(name) == data for name, data in files.items() if data is not None)


def test_links_are_dropped(tmp_path):
    links = [member("soft", tarfile.SYMTYPE, "../" + "x" * 200), member("hard", tarfile.LNKTYPE, "a")]
    path, _ = pack(tmp_path / "pack", tar_gz({"a": "a"}, members=links, tar_format=tarfile.GNU_FORMAT))
    with PackedTree(path) as tree:
        assert tree.listdir("") == ["a"]


WHOLE = tar({"a": "a", "b": "b"})
BAD = {
    "climbs": (tar_gz({"a/../../b": ""}), "invalid name 'a/../../b'"),
    "absolute": (tar_gz({"/a": ""}), "invalid name"),
    "backslash": (tar_gz({"a\\b": ""}), "invalid name"),
    "deep": (tar_gz({"a/" * 200 + "b": ""}), "folders deep"),
    "pipe": (tar_gz({}, members=[member("p", tarfile.FIFOTYPE)]), "'p' is of an unsupported type"),
    "file and folder": (tar_gz({"a": "", "a/b": ""}), "a is both a file and a directory"),
    "nothing": (b"", "truncated"),
    "not gzip": (WHOLE, "gzip"),
    "not tar": (gzip.compress(b"kind: List\n" * 99), "not a tar archive"),
    "cut gzip": (gzip.compress(WHOLE)[:-4], "truncated"),
    "cut between entries": (gzip.compress(WHOLE[:1024]), "truncated"),
    "damaged second header": (gzip.compress(WHOLE[:1024] + b"c" + WHOLE[1025:]), "header at byte 1024 is damaged"),
    "zeroed second header": (gzip.compress(WHOLE[:1024] + bytes(512) + WHOLE[1536:]), "data after the end"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused_with_the_cause(tmp_path, case):
    with pytest.raises(ArtifactError, match=BAD[case][1]):
        pack(tmp_path / "pack", BAD[case][0])


@pytest.mark.parametrize(
    ("files", "limits"),
    [
        ({"a": bytes(100_000)}, Limits(unpacked_bytes=50_000)),
        ({str(n): "" for n in range(11)}, Limits(entries=10)),
        ({"a/" * 20 + "b": ""}, Limits(entries=10)),
        ({"a" * 99: ""}, Limits(name_bytes=50)),
    ],
)
def test_limits(tmp_path, files, limits):
    with pytest.raises(ArtifactError, match="over"):
        pack(tmp_path / "pack", files, limits)


def test_damage_never_loses_a_file_silently(tmp_path):
    rng = random.Random(1)
    files = {"a/x": "1", "a/y": "2" * 600, "z": "3"}
    for _ in range(300):
        data = bytearray(tar(files))
        data[rng.randrange(4096)] = rng.randrange(256)
        try:
            path, _ = pack(tmp_path / "pack", gzip.compress(data[: rng.choice([None, rng.randrange(4096)])], 1))
        except ArtifactError:
            continue
        with PackedTree(path) as tree:
            assert [len(tree.read(name)) for name in files] == [1, 600, 1]
