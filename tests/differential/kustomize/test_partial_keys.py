"""Merged lists in which an item lacks a key. The numbers are those of the rules in kustomize/partial_keys.py."""

import json
from random import Random

import pytest

from kustos.yamlio import load_all
from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same, seeds

PORTS = ("Service", "ports", ("port", "protocol"))
VOLUMES = ("Pod", "volumes", ("name",))


def item(words, keys, mark):
    """`80/TCP` gives both keys and `80` the first; `?` gives none, and a leading `-` deletes."""
    values = words.strip("-?").split("/")
    stated = {key: value for key, value in zip(keys, values, strict=False) if value}
    return stated | {mark: True} | ({"$patch": "delete"} if words.startswith("-") else {})


def merged(folder, shape, pairs):
    """Merges each pair of lists in an object of its own. Each item is shown as its keys and where it came from."""
    kind, field, keys = shape

    def documents(side, mark):
        for number, pair in enumerate(pairs):
            spec = {field: [item(words, keys, mark) for words in pair[side].split()]}
            yield json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": f"o{number}"}, "spec": spec})

    files = {
        "a.yaml": "\n---\n".join(documents(0, "old")),
        "p.yaml": "\n---\n".join(documents(1, "new")),
        "kustomization.yaml": "{resources: [a.yaml], patches: [{path: p.yaml}]}",
    }
    return [
        [
            "/".join(each[key] for key in keys if key in each) + "".join(f" {m}" for m in ("old", "new") if m in each)
            for each in obj["spec"][field]
        ]
        for obj in load_all(assert_same(write_files(folder, files)), "output")
    ]


@pytest.mark.parametrize(
    ("shape", "original", "patch", "result"),
    [
        pytest.param(PORTS, "80/TCP", "80", ["80/TCP old"], id="1 and 2: the patch lacks the protocol"),
        pytest.param(PORTS, "80", "?", ["80 old"], id="1: an item with no key borrows one"),
        pytest.param(PORTS, "80 81/TCP", "80", ["80 old new", "81/TCP old"], id="2: neither has it"),
        pytest.param(PORTS, "80 81/TCP", "-80 -81/TCP", ["80 old"], id="3"),
        pytest.param(PORTS, "80", "80/TCP", ["80 old"], id="4: the original lacks the protocol"),
        pytest.param(PORTS, "80/TCP 80", "81/UDP", ["81/UDP new", "80 old"], id="4: new items first"),
        pytest.param(VOLUMES, "a b", "b b c", ["b old new", "c new", "a old"], id="4: one key"),
        pytest.param(VOLUMES, "a ? b", "c", [" old"], id="5: in the original"),
        pytest.param(VOLUMES, "a b", "a ?", ["a old new"], id="5: in the patch"),
    ],
)
def test_each_rule(tmp_path, shape, original, patch, result):
    assert merged(tmp_path, shape, [(original, patch)]) == [result]


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize(
    ("shape", "words"),
    [(PORTS, "80 80/TCP 80/UDP 81 81/TCP 82 /TCP ?"), (VOLUMES, "a a b b c d ?")],
    ids=["two", "one"],
)
def test_generated_lists(tmp_path, shape, words, seed):
    random = Random(seed)

    def some(*signs):
        return " ".join(random.choice(signs) + each for each in random.choices(words.split(), k=random.randint(1, 4)))

    assert len(merged(tmp_path, shape, [(some(""), some("", "", "", "-")) for _ in range(60)])) == 60
