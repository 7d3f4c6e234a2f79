"""Whatever the input, only BuildError comes out. KUSTOS_TEST_SEEDS=START:STOP runs other seeds."""

import contextlib
import json
from random import Random

import pytest

from kustos.kustomize import BuildError
from kustos.kustomize.engine import build_tree
from kustos.kustomize.selectors import LabelSelector, Selector
from kustos.tree import FileTree
from kustos.yamlio import dump
from tests.support.kustomize_oracle import seeds
from tests.support.random_overlays import Overlays

WRONG_VALUES = (
    "",
    "null",
    "[]",
    "{}",
    "[a]",
    "[[a], null]",
    "{a: b}",
    "{1: 2}",
    "1",
    "-1",
    "x",
    "''",
    "'('",
    '"\\0"',
    "a.*.0",
)
PIECES = ("a", "b.c/d", "1", "in", "notin", " ", ",", "(", ")", "=", "!", "<", ">", "é", "\0", "*", "\\", "[", "\ud800")


def damaged(random, text):
    """One value, with all that is nested under it, becomes something of another shape."""
    lines = text.split("\n")
    start = random.randrange(len(lines))
    key, colon, _ = lines[start].partition(":")
    margin, end = len(key) - len(key.lstrip(" -")), start + 1
    while end < len(lines) and lines[end].startswith(" " * (margin + 1)):
        end += 1
    lines[start:end] = [f"{key + colon if colon else key[:margin]} {random.choice(WRONG_VALUES)}"]
    return "\n".join(lines)


@pytest.mark.parametrize("seed", seeds(10))
def test_damaged_trees(tmp_path, seed):
    random, files = Random(seed), Overlays(seed).tree()
    outcomes = 0
    for _ in range(30):
        tree = FileTree(tmp_path)
        victim = random.choice([name for name, text in files.items() if isinstance(text, str)])
        for name, text in (files | {victim: damaged(random, files[victim])}).items():
            tree.overlay(name, text.encode() if isinstance(text, str) else text)
        try:
            objects = build_tree(tree, "top")
        except BuildError as error:
            outcomes += bool(str(error))
        else:
            outcomes += dump(json.loads(json.dumps(objects))) == dump(objects)
    assert outcomes == 30


@pytest.mark.parametrize("seed", seeds(2))
def test_damaged_selectors(seed):
    random, answers = Random(seed), set()
    obj = {"apiVersion": "v1", "kind": "a", "metadata": {"name": "a", "labels": {"a": "1"}}}
    for _ in range(1000):
        text = "".join(random.choices(PIECES, k=random.randint(1, 6)))
        with contextlib.suppress(BuildError):
            answers.add(Selector(**{random.choice(("name", "label_selector")): text}).matches(obj))
    assert answers == {True, False}


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        *(
            (text, True)
            for text in ("", "a", "!z", "a=1", "a == 1 , e=", "z!=1", "a in (1, 2)", "z notin (1)", "a>0", "e in ()")
        ),
        *((text, False) for text in ("z", "!a", "a=2", "a=1,z", "a!=1", "z in (1)", "a<1", "e>0", "z=")),
    ],
)
def test_label_selectors(selector, matches):
    assert LabelSelector(selector).matches({"a": "1", "e": ""}) is matches


@pytest.mark.parametrize(
    "selector", ["a,", ",a", "a b", "a in 1", "a=b=c", "a>x", "!a=1", "a=-", "A/b", "a=" + "x" * 64]
)
def test_invalid_label_selectors(selector):
    with pytest.raises(BuildError, match="selector"):
        LabelSelector(selector)
