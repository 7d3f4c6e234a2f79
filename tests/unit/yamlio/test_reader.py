import codecs
import pickle

import pytest

from kustos.yamlio import YamlError, load_all, load_all_yaml11, reader
from kustos.yamlio.nodes import Unquoted
from kustos.yamlio.positions import line_of

TEXT = "a: é\nb: |\n  one\n  two\n---\nc: 1\n"
DOCUMENTS = [{"a": "é", "b": "one\ntwo\n"}, {"c": 1}]


@pytest.mark.parametrize(
    ("text", "in_resources", "in_yaml11"),
    [
        ("yes", "yes", True),
        ("Off", "Off", False),
        ("0777", 511, 511),
        ("08", 8, 8),
        ("1_000", 1000, 1000),
        ("1e3", 1000, 1000),
        ("1.5", 1.5, 1.5),
        ("1:30", "1:30", "1:30"),
        ("=", "=", "="),
        ("~", None, None),
        ("2024-1-2", "2024-01-02T00:00:00Z", "2024-1-2"),
        ("2023-02-29", "2023-02-29", "2023-02-29"),
        ("18446744073709551616", 1.8446744073709552e19, 1.8446744073709552e19),
        ("'1'", "1", "1"),
        ("${X}", "${X}", "${X}"),
        ("!!binary aGk=", "hi", "hi"),
    ],
)
def test_scalars(text, in_resources, in_yaml11):
    for load, expected in ((load_all, in_resources), (load_all_yaml11, in_yaml11)):
        value = load(f"k: {text}", "f")[0]["k"]
        assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r"),
        TEXT.rstrip(),
        "# note\n---\n---\n" + TEXT.replace("---", "...\n--- # next") + "---\n# nothing\n---",
        '{"a": "\\u00e9",\n\t"b": "one\\ntwo\\n"}\n---\n{"c": 1}',
    ],
)
def test_files_as_people_save_them(data):
    assert load_all(data, "f") == load_all_yaml11(data, "f") == DOCUMENTS


def test_aliases_are_independent_copies():
    [document] = load_all("a: &x {k: [1]}\nb: *x\nc: {<<: [*x, {k: 2, m: 3}], n: 4}", "f")
    document["a"]["k"].append(2)
    assert document == {"a": {"k": [1, 2]}, "b": {"k": [1]}, "c": {"k": [1], "m": 3, "n": 4}}


def test_yaml11_takes_the_last_duplicate_and_any_scalar_key():
    assert load_all_yaml11("a: 1\na: 2\n80: x\non: y2\n'on': z", "f") == [{"a": 2, "80": "x", "true": "y2", "on": "z"}]


def test_unquoted_variables_are_marked_on_request():
    document = reader.load_first_yaml11("a: ${X}\nb: '${X}'", "f", keep_unquoted=True)
    assert [type(value) for value in document.values()] == [Unquoted, str]


@pytest.mark.parametrize(
    ("data", "line", "problem"),
    [
        ("a: 1\n---\nb: 1\nb: hunter2", 4, "'b' is repeated"),
        ("a:\n  80: hunter2", 2, "not a string"),
        ("a: 1\n---\n\nb: hunter2: x", 4, "mapping values are not allowed"),
        ("a:\n\tb: hunter2", 2, "found a tab"),
        ("a: 1\n--- hunter2\n", 2, "only a comment"),
        ("a: &x\n  b: *x", 2, "not defined"),
        ("a: 1\nb: {<<: hunter2}", 2, "takes a mapping"),
        ("[hunter2]: 1", 1, "must be a scalar"),
        ("a: !!int hunter2", 1, "type int"),
        (b"a: 1\nb: hunter2\xe9\n\n", 2, "UTF-8"),
        ("a: " + "[" * 100_000, 1, "nesting depth|limit of 200 levels"),
        ("- " * 100_000, 1, "limit of 200 levels"),
        ("a: &a " + "[" * 150 + "]" * 150 + "\nb: " + "[" * 150 + "*a" + "]" * 150, 2, "limit of 200 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(30)), 7, "aliases expand"),
        (f"a: &a {'x' * 2**20}\nb: [{'*a,' * 100}]", 2, "aliases expand"),
    ],
    ids=range(15),
)
def test_errors_name_the_line_and_never_a_value(data, line, problem):
    with pytest.raises(YamlError, match=rf"^f\.yaml:{line}: .*({problem})") as caught:
        load_all(data, "f.yaml")
    assert "hunter2" not in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_size_limit():
    with pytest.raises(YamlError, match="limit of 64 MiB"):
        load_all(bytes(reader.MAX_BYTES + 1), "f")


@pytest.mark.parametrize(
    ("trail", "line"), [(("b",), 4), (("B", 1), 6), (("b", 1, "d"), 7), (("b", 9), 4), (("z",), 1)]
)
def test_line_of(trail, line):
    assert line_of(b"a:\n  b: [1,\n    2]\nb:\n- x\n- c: 1\n  d: 2\n", trail) == line
