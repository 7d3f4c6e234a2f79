import base64
import itertools
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kustos.api.masking import Masker

PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END KEY-----\n"


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        ("hunter2", "pw hunter2, xhunter2y", "pw ***, x***y"),
        ("hunter2", "data: aHVudGVyMg==", "data: ***"),
        ("hunter2", "HUNTER2", "***"),
        ("hunter2", "[]byte{0x68, 0x75, 0x6e, 0x74, 0x65, 0x72, 0x32}", "[]byte{***}"),
        ("hunter2", "[104 117 110 116 101 114 50]", "[***]"),
        ("p@ss/word", "https://u:p%40ss%2Fword@host", "https://u:***@host"),
        ('a"b\\c\td', r'Invalid value: "a\"b\\c\td"', 'Invalid value: "***"'),
        ('a"b<c&d', r'"{\"k\":\"a\\\"b\\u003cc\\u0026d\"}"', r'"{\"k\":\"***\"}"'),
        ("bell\a\x01é", r'"bell\a\x01é"', '"***"'),
        ("raw\udcff\udcfebytes", r'"raw\xff\xfebytes"', '"***"'),
        ("it's mine", "v: 'it''s mine'", "v: '***'"),
        ("first\nsecond", "firstsecond, second", "***, ***"),
        (PEM, "near BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj: bad", "near ***: bad"),
        (PEM, "...: IBADANBgkqhkiG9w0BAQ|", "...: ***|"),
        ("correct-horse", "cannot unmarshal !!str `correct...` into", "cannot unmarshal !!str `***...` into"),
        ("correct-horse", "cannot unmarshal !!str `another...` into", "cannot unmarshal !!str `another...` into"),
        ("*hunter2", "unknown anchor 'hunter2' in 'a.yaml'", "unknown anchor '***' in 'a.yaml'"),
        ("*ab cd", "unknown anchor 'ab'", "unknown anchor '***'"),
        ("{swordfish: 1}", r'"key \"swordfish\" is there twice"', r'"key \"***\" is there twice"'),
        ("the-sealed-one", 'secrets "sealed" is forbidden', 'secrets "sealed" is forbidden'),
        ("prod", "Deployment/prod/production", "Deployment/***/production"),
        ("4711", "pin4711 at 147110", "pin*** at 147110"),
        ("1", 'apps/v1 line 1: Invalid value: "1"', 'apps/v1 line 1: Invalid value: "***"'),
        ("1", "1 error: got &valueUnstructured{Value:1}", "1 error: got &valueUnstructured{Value:***}"),
        ("1", "Invalid value: 15", "Invalid value: 15"),
        ("true", "Invalid value: true: must be true", "Invalid value: ***: must be true"),
        ("no", "no", "***"),
        (" \n", "a \n b", "a \n b"),
    ],
)
def test_mask(value, text, masked):
    assert Masker([value]).mask(text) == masked


@pytest.mark.parametrize("padding", [0, 1000])
def test_every_run_of_sixteen_characters_at_every_alignment(padding):
    masker = Masker([PEM])
    for start, shift in itertools.product(range(len(PEM) - 15), range(8)):
        lead = "~" * (padding + shift)
        assert masker.mask(f"{lead}{PEM[start : start + 16]}~") == f"{lead}***~"


def test_overlapping_values_leave_nothing():
    assert Masker(["abcdefgh", "efghijkl"]).mask("<abcdefghijkl>") == "<***>"


@pytest.mark.parametrize("user", ["u", "us", "usr"])
def test_value_inside_longer_base64(user):
    encoded = base64.b64encode(f"{user}:swordfish-trombone".encode()).decode()
    assert len(Masker(["swordfish-trombone"]).mask(encoded)) <= 15


def test_union_pickle_and_repr():
    both = pickle.loads(pickle.dumps(Masker(["first-value"]) | Masker() | Masker(["second-value"])))
    assert both == Masker(["second-value", "first-value"])
    assert both.mask("first-value second-value") == "*** ***"
    assert "first" not in repr(both)


def test_repetitive_input():
    assert Masker(["ab" * 200_000]).mask("x" + "ab" * 20_000 + "x") == "x***x"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=6).filter(lambda value: value.strip()))
def test_no_spelling_survives(value):
    for spelling in (value, json.dumps(value)[1:-1], repr(value)[1:-1], base64.b64encode(value.encode()).decode()):
        assert Masker([value]).mask(f"⟦{spelling}⟧") == "⟦***⟧"
