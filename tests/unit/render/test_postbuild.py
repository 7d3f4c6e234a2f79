import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kustos.api.errors import BuildFailed
from kustos.sops import Keyring
from kustos.yamlio import dump
from kustos.yamlio.reader import load_first_yaml11
from tests.support.manifests import secret
from tests.support.rendering import config_map, objects, rendered, widget
from tests.support.sops import AgeKey, encrypt

ALWAYS = {"postBuild": {"substituteStrategy": "Always"}}


def substituted(text, value, **options):
    return objects({"w.yaml": widget(text)}, {"postBuild": {}}, variables={"v": value}, **options)["w"]["spec"]


@pytest.mark.parametrize(
    ("written", "value", "upstream", "typed"),
    [
        ("${v}", "3", 3, 3),
        ("${v}", "yes", True, True),
        ("${v}", "", None, None),
        ("${v}", "[a, {b: 1}]", ["a", {"b": 1}], ["a", {"b": 1}]),
        ("${v}", "'004'", "004", "004"),
        ("${v}", "a\nb", "ab", "ab"),
        ("${absent:=1.5}", "", 1.5, 1.5),
        ("$${v} $$ $v", "1", "${v} $ $v", "${v} $ $v"),
        ('"${v}"', "004", 4, "004"),
        ("'${v}'", "yes", True, "yes"),
        ('"${v}"', "", None, ""),
        ('"${v}"', "{a: b}", {"a": "b"}, "{a: b}"),
        ('"x ${v}"', "# comment", "x", "x # comment"),
        ("|\n  <${v}>\n", "a\nb: c", "<ab: c>\n", "<a\nb: c>\n"),
        (">-\n  ${v}\n", "1", 1, "1"),
        ("'{${v}}'", "a: b", "{a: b}", "{a: b}"),
    ],
)
def test_the_type_of_the_result(written, value, upstream, typed):
    assert substituted(f"a: {written}", value) == {"a": upstream}
    assert substituted(f"a: {written}", value, typed_substitution=True) == {"a": typed}


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.text(st.sampled_from("a1 \n\r\t:#'\"{}[],-|>&*!$\\\u2028")))
def test_a_typed_variable_in_quotes_arrives_as_it_is(value):
    result = substituted('a: "${v}"\nb: |-\n  ${v}\n"k${v}": 1', value, typed_substitution=True)
    assert result == {"a": value, "b": value, f"k{value}": 1}


def warnings_for(written, value, **options):
    files = {"w.yaml": widget(f"a: {written}")}
    return rendered(files, {"postBuild": {}}, variables={"v": value, "user": "me"}, **options).warnings


@pytest.mark.parametrize(
    ("written", "value", "loss"),
    [
        *(('"${v}"', value, "empty") for value in ("#Sorrel", "&Sorrel", "!Sorrel", " #Sorrel", "|", ">5", "!!Sorrel")),
        *(("${v}", value, "cut short") for value in ("Sor #rel", "&Sor rel", "!Sor rel", "12 #Sorrel")),
        ("${user} ${v}", "#Sorrel", "cut short"),
        ("${v#x}", "x#Sorrel", "empty"),
        ("${v:=#Sorrel}", "", "empty"),
    ],
)
def test_a_value_that_yaml_takes_for_syntax_is_warned_of_and_the_remedy_works(written, value, loss):
    [warning] = warnings_for(written, value)
    assert warning.startswith(
        f"Widget/w: spec.a is {loss} after substitution, since YAML takes part of the value of ${{v}} "
    )
    assert "kustos/substitute: typed" in warning
    assert "Sor" not in warning
    for remedy, options in (({"v": f"'{value}'"}, {}), ({"v": value}, {"typed_substitution": True})):
        assert substituted('a: "${v}"', remedy["v"], **options) == {"a": value}
        assert warnings_for('"${v}"', remedy["v"], **options) == []


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *(("${v}", value) for value in ("", "a#b&c!", "null", "!!str 1", "[a, 'b #c']", "3")),
        ("x${v}", "#a"),
        ("'#${v}'", "a"),
        ("'a: ${v}'", "#a"),
        ("|\n  ${v}\n", "#a"),
    ],
)
def test_a_value_that_arrives_as_meant_is_not_warned_of(written, value):
    assert warnings_for(written, value) == []


def test_typed_substitution_warns_of_a_field_without_quotes():
    [warning] = warnings_for("${v}", "#a", typed_substitution=True)
    assert warning.endswith("; write the field in quotes")


def test_a_secrets_value_that_reads_as_null_is_warned_of():
    files = {"s.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: '${v}'}"}
    assert "Secret/s: stringData.a is empty" in rendered(files, ALWAYS, variables={"v": "~"}).warnings[0]


@pytest.mark.programs
@pytest.mark.parametrize("encrypted", [False, True])
def test_the_warning_about_a_secret_names_the_variable_and_no_value(encrypted):
    key, name = AgeKey.generate(), "${DATABASE_ROOT_PASSWORD}"
    text = dump(secret("db", {"password": name, "url": f"postgres://borage:{name}@db"}))
    if encrypted:
        text = encrypt(text, age=key.recipient, encrypted_regex="^stringData$")
    result = rendered({"a.yaml": text}, ALWAYS, variables={name[2:-1]: "#Sorrel88"}, keys=Keyring(age=(key.identity,)))
    [warning] = result.warnings
    assert f"stringData.password is empty after substitution, since YAML takes part of the value of {name}" in warning
    assert result.masker.mask("postgres://borage:#Sorrel88@db, postgres://borage:") == "***, ***"


def test_quoting_is_remembered_through_patches_and_bases():
    files = {
        "base/kustomization.yaml": "resources: [w.yaml]",
        "base/w.yaml": widget('plain: ${v}\nquoted: "${v}"\nreplaced: 0'),
    }
    operations = '- {op: add, path: /spec/addedQuoted, value: "${v}"}\n- op: add\n  path: /spec/added\n  value: ${v}'
    patches = [{"patch": widget('replaced: "${v}"\nmerged: ${v}')}, {"patch": operations, "target": {"name": "w"}}]
    spec = {"patches": patches, "postBuild": {"substitute": {"v": "1"}}}
    expected = {"plain": 1, "merged": 1, "added": 1, "quoted": "1", "replaced": "1", "addedQuoted": "1"}
    assert objects(files, spec, typed_substitution=True)["w"]["spec"] == expected


def test_inline_variables_win():
    spec = {"postBuild": {"substitute": {"a": "inline"}}}
    result = objects({"w.yaml": widget("k: ${a}-${b}")}, spec, variables={"a": "held", "b": "held"})
    assert result["w"]["spec"] == {"k": "inline-held"}


@pytest.mark.parametrize(("spec", "expected"), [({}, "${v:=d}"), ({"postBuild": {}}, "${v:=d}"), (ALWAYS, "d")])
def test_with_no_variables_the_strategy_decides(spec, expected):
    assert objects({"w.yaml": widget("a: ${v:=d}")}, spec)["w"]["spec"] == {"a": expected}


@pytest.mark.parametrize("part", ["labels", "annotations"])
@pytest.mark.parametrize(("word", "expected"), [("disabled", "${v:=d}"), ("Disabled", "d")])
def test_the_opt_out(part, word, expected):
    metadata = f"  {part}: {{kustomize.toolkit.fluxcd.io/substitute: {word}}}\n"
    assert objects({"w.yaml": widget("a: ${v:=d}", metadata=metadata)}, ALWAYS)["w"]["spec"] == {"a": expected}


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("text", "variables", "problem"),
    [
        (widget("a:\n- x${v}"), {}, r"'Widget.v1.example.com/w': .*strict mode\): \"v\", in spec\.a\[0\]"),
        (widget("a: ${v.x}"), {}, r"missing closing brace, in spec\.a"),
        (widget("a: 1"), {"a-b": ""}, "'a-b' var name is invalid"),
        (widget("a: ${v}"), {"v": "b: c"}, r"YAML is invalid once .* in spec\.a"),
        (widget("a: '${v}'"), {"v": "\udcff"}, "UTF-8|Unicode"),
        (widget("a: 1", "${v}"), {"v": ""}, r"metadata\.name of Widget is empty"),
        (widget("a: 1", "${v}"), {"v": "1"}, r"metadata\.name of Widget/1 is not a string"),
        (config_map("${v}") + "---\n" + config_map("a"), {"v": "a"}, "ConfigMap/a is rendered twice"),
    ],
    ids=lambda value: value[-12:] if isinstance(value, str) else "",
)
def test_failures_name_the_object_and_the_field(text, variables, problem, typed):
    with pytest.raises(BuildFailed, match=problem):
        rendered({"a.yaml": text}, ALWAYS, variables=variables, typed_substitution=typed)


def test_without_strict_mode_an_unset_variable_is_empty():
    assert substituted("a: x${absent}", "", strict=False) == {"a": "x"}


def test_secret_variables_and_their_parts_are_masked():
    secret = {"variables": {"v": "user:hunter22"}, "secret_values": ["user:hunter22"]}
    assert rendered({"w.yaml": widget("a: ${v#*:}")}, ALWAYS, **secret).masker.mask("hunter22") == "***"
    with pytest.raises(BuildFailed, match=r"ConfigMap/\*\*\* is rendered twice"):
        rendered({"a.yaml": config_map("${v}"), "b.yaml": config_map("${v,,}")}, ALWAYS, **secret)


WORDS = ["yes", "N", "~", "null", "010", "1e3", "1:30", "0x1f", "2001-01-01", "=", ".inf", "- a", "a: b", "x " * 50, ""]
TEXTS = st.sampled_from(WORDS) | st.text(st.sampled_from("a1 \n\t:#'\"{-$é\x85\u2028\U0001f600"))
LEAVES = TEXTS | st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES)
def test_printing_and_reading_back_changes_nothing_and_so_may_be_skipped(value):
    assert load_first_yaml11(dump({"spec": value}), "") == {"spec": value}


@pytest.mark.programs
def test_typed_substitution_of_an_encrypted_object():
    key = AgeKey.generate()
    plain = widget("secret: '${v}'\nplain: ${v}\nquoted: x${v}")
    files = {"w.yaml": encrypt(plain, age=key.recipient, encrypted_regex="^secret$")}
    options = {"keys": Keyring(age=(key.identity,)), "variables": {"v": "1"}, "typed_substitution": True}
    assert objects(files, ALWAYS, **options)["w"]["spec"] == {"secret": "1", "plain": 1, "quoted": "x1"}
