import contextlib
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kustos.yamlio import YamlError, dump, load_all, load_all_yaml11
from kustos.yamlio.scalars import format_float
from tests.support import random_yaml
from tests.support.kustomize_oracle import seeds

TEXTS = st.text() | st.lists(st.sampled_from(random_yaml.WORDS), max_size=30).map("".join)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e15, 1e15) | TEXTS
KEYS = TEXTS.filter(lambda key: key != "<<")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=10)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(VALUES)
def test_what_is_printed_reads_back(value):
    text = dump({"k": value})
    assert load_all(text, "f") == load_all_yaml11(text, "f") == [{"k": value}]


def test_the_layout():
    value = {"b10": [{"x": "yes", "y": []}, ["1"]], "b9": "one\ntwo", "_": {}, "a": "word " * 17 + "end"}
    assert (
        dump(value)
        == f'_: {{}}\na: {"word " * 15}word\n  word end\nb9: |-\n  one\n  two\nb10:\n- x: "yes"\n  "y": []\n- - "1"\n'
    )


@pytest.mark.parametrize(
    ("number", "text"), [(1e6, "1e+06"), (123456.5, "123456.5"), (1e-4, "0.0001"), (-1.5e-5, "-1.5e-05")]
)
def test_floats_are_printed_as_in_go(number, text):
    assert format_float(number) == text


@pytest.mark.parametrize("seed", seeds(3))
def test_damaged_text_raises_only_yaml_errors(seed):
    random, read = Random(seed), 0
    for _ in range(300):
        text = random_yaml.STRUCTURED + "".join(f"  t{n}: {random.choice(random_yaml.TAGGED)}\n" for n in range(2))
        data = bytearray(random_yaml.mutated(random, text).encode())
        if random.random() < 0.2:
            data[random.randrange(len(data))] = random.randrange(256)
        for load in (load_all, load_all_yaml11):
            with contextlib.suppress(YamlError):
                read += len(dump(load(bytes(data), "f"))) > 0
    assert read
