"""Seeded documents, encrypted by the real sops, must decrypt to the very bytes that it prints."""

import json
import random

import pytest
import yaml

from kustos.sops import Format, Keyring, Opener
from kustos.yamlio import load_all
from tests.support import sops
from tests.support.sops_documents import GENERATORS, mapping

RULES = [
    {},
    {"encrypted_regex": "^(data|a|token)$"},
    {"unencrypted_regex": "^(data|a|main)"},
    {"encrypted_suffix": "_secret"},
    {"unencrypted_suffix": "e", "mac_only_encrypted": True},
]
COMMENT_RULES = [{"encrypted_comment_regex": "sops:enc"}, {"unencrypted_comment_regex": "sops:plain"}]


@pytest.fixture(scope="module")
def key():
    return sops.AgeKey.generate()


@pytest.fixture
def opener(key):
    return Opener(Keyring(age=(key.identity,)))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("form", GENERATORS)
def test_generated_documents(form, seed, key, opener):
    plain = GENERATORS[form](random.Random(seed))
    encrypted = sops.encrypt(plain, form, age=key.recipient, **RULES[seed % len(RULES)])
    assert opener.open_file(encrypted, Format[form.upper()]) == sops.decrypt(encrypted, key, form)


@pytest.mark.parametrize("rule", RULES + COMMENT_RULES, ids=str)
def test_parsed_object_comes_back_though_its_comments_are_lost(rule, key, opener):
    plain = {"first": mapping(random.Random(1), 3), "second": mapping(random.Random(2), 3), "list": ["a", "b"]}
    text = f"# sops:enc\nfirst: {json.dumps(plain['first'], ensure_ascii=False)}\n"
    text += f"# sops:plain\nsecond: {json.dumps(plain['second'], ensure_ascii=False)}\nlist:\n- a\n# note\n- b\n"
    encrypted = sops.encrypt(text.replace("\x7f", "\\x7f"), age=key.recipient, **rule)
    assert opener.open_object(load_all(encrypted, "file")[0]) == plain


@pytest.mark.parametrize("rule", COMMENT_RULES, ids=str)
def test_comment_rules_in_a_file(rule, key, opener):
    plain = "a: one\n# sops:enc\nb:\n  c: two\nd: three # sops:enc\n# sops:plain\ne: [four]\nf: 5 # sops:plain\n"
    encrypted = sops.encrypt(plain, age=key.recipient, **rule)
    assert opener.open_file(encrypted, Format.YAML) == sops.decrypt(encrypted, key)


@pytest.mark.parametrize(
    ("source", "target", "plain"),
    [
        ("yaml", "json", "# note\na: [1, 2.5, <x>, 2001-01-01]\nb: {c: null, d: {}}\n"),
        ("yaml", "dotenv", "# note\na: 1\nb: 2.0\nc: true\nd: |\n  x\n  y\ne: 1.5e30\nf: 2001-01-01T01:02:03.5Z\n"),
        ("yaml", "ini", "main:\n  # about\n  a: 1\n  long_key: ' x'\nother:\n  b: x;y\n"),
        ("yaml", "binary", "data: |\n  raw text\n"),
        ("yaml", "yaml", "base: &b\n  k: v\nuse:\n  <<: *b\nraw: !!binary /w==\nnumbers: [0x1F, .inf, 0o17]\n"),
        ("yaml", "yaml", "a:\n# one\n- # two\n  - x\n# three\n- # four\n  - y\nb:\n- - # five\n    - z\n"),
        ("json", "yaml", '{"a": {"b": ["yes", 1e3, "x\\ny"]}}'),
        ("dotenv", "json", "#note\nA=1\nB=x\\ny\n"),
        ("dotenv", "yaml", "#note\nA=1\nB=x\\ny\n"),
        ("ini", "yaml", "; about\n[main]\na = 1\n"),
        ("ini", "ini", "[main]\nlong = one \\\n  two\n"),
    ],
)
def test_conversions(source, target, plain, key, opener):
    encrypted = sops.encrypt(plain, source, age=key.recipient)
    ours = opener.open_file(encrypted, Format[source.upper()], Format[target.upper()])
    assert ours == sops.decrypt(encrypted, key, source, target)


@pytest.mark.parametrize("text", ["\nafter a blank line", "\n", "  indented\nline", "\tafter a tab\nline", "a\u2028b"])
def test_values_survive_that_sops_prints_wrongly(text, key, opener):
    plain = {"a": text, "b": [text, {"c": text}]}
    encrypted = sops.encrypt(json.dumps(plain), "json", age=key.recipient)
    assert yaml.safe_load(opener.open_file(encrypted, Format.JSON, Format.YAML)) == plain


@pytest.mark.parametrize(("form", "plain"), [("yaml", "# c\na: b\n"), ("dotenv", "#c\na=b\n"), ("ini", "[s]\na = b\n")])
def test_windows_checkout(form, plain, key, opener):
    encrypted = sops.encrypt(plain, form, age=key.recipient).replace(b"\n", b"\r\n")
    assert opener.open_file(encrypted, Format[form.upper()]).decode() == plain
