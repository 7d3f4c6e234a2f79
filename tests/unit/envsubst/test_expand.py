import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kustos.envsubst import Expander, SubstitutionError, UnsetVariable

VARIABLES = {"v": "abcABC", "path": "/usr/lib/x.tar.gz", "empty": "", "n": "-2", "wide": "éß", "raw": "${v}"}

# Each is what `flux envsubst` prints.
AS_FLUX = {
    "$v $ ${v} $${v} $$${v} $$$$": "$v $ abcABC ${v} $abcABC $$",
    "${raw}": "${v}",
    "${#v} ${#wide} ${#empty}": "6 4 0",
    "${v^} ${v^^} ${v,,} ${wide^^} ${v,^}": "AbcABC ABCABC abcabc Éß abcABC",
    "${x=a} ${x:=a} ${x:-a} ${empty:-a} ${empty=a} ${v:-a} [${x:-}]": "a a a a a abcABC []",
    "${x:+a} ${v:+a} ${x:?a}": "a abcABC a",
    "${x:-<${y:-${v}}>} ${x:-$$}": "<abcABC> $$",
    "${v:2} ${v:2:2} ${v:9} ${v:4:9} ${v:${n}} ${v: -2} ${v:x}": "cABC cA  BC BC abcABC abcABC",
    "${path#*/} ${path##*/} ${path%.*} ${path%%.*}": "usr/lib/x.tar.gz x.tar.gz /usr/lib/x.tar /usr/lib/x",
    "${v#?} ${v#*} ${v##[a-c]*A} ${v#[^a]} ${v#[} ${v#\\a}": "bcABC bcABC BC abcABC abcABC bcABC",
    "${v%[A-C]}": "abcABC",
    "${path/\\//-} ${path//\\//-} ${v/b/} ${v/b*/x}": "-usr/lib/x.tar.gz -usr-lib-x.tar.gz acABC abcABC",
    "${v/#ab/x} ${v/%BC/x} ${v/#ab/} ${v/a/$$} ${v/a/${n}}": "xcABC abcAx abcABC $bcABC -2bcABC",
}


def expand(text, *, strict=True, **options):
    return Expander(VARIABLES, strict=strict, **options).expand(text)


@pytest.mark.parametrize(("text", "expected"), AS_FLUX.items())
def test_functions_mean_what_they_mean_in_flux(text, expected):
    assert expand(text) == expected


def test_a_negative_length_counts_from_the_end_as_in_bash():
    assert expand("${v:1:-2}") == "bcA"


@pytest.mark.parametrize(
    "text", ["${", "${}", "${v", "${v-a}", "${a.b}", "${ v }", "${v:}", "${v#}", "${v/a}", "${v#a${n}}", "${wide:1}"]
)
def test_malformed_expressions_are_refused(text):
    with pytest.raises(SubstitutionError):
        expand(text, strict=False)


@pytest.mark.parametrize("text", ["${x}", "${#x}", "${x^^}", "${x/a/b}", "${v:-${x}}"])
def test_strict_mode_names_the_unset_variable(text):
    with pytest.raises(UnsetVariable, match='"x"'):
        expand(text)
    assert expand(text, strict=False) in ("", "0", "abcABC")


def test_a_postponed_variable_leaves_its_whole_expression():
    text = "${v} ${x^^} ${y:-${x}} ${y:-z}"
    assert expand(text, postpone=lambda _, has_default: not has_default) == "abcABC ${x^^} ${y:-${x}} z"


def test_explosions_are_refused():
    with pytest.raises(SubstitutionError, match="nested"):
        expand("${x:-" * 5000)
    with pytest.raises(SubstitutionError, match="over the limit"):
        Expander({"a": "a" * 1000}, strict=True).expand("${a//a/" * 4 + "${a}" + "}" * 4)


def test_a_pattern_of_many_stars_ends():
    assert Expander({"a": "a" * 500}, strict=True).expand("${a##" + "*a" * 50 + "b}") == "a" * 500


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(["${", "${v", "${wide", "}", *"$:-=#%/^,\\[]*?1aé"])).map("".join))
def test_any_text_expands_or_is_refused_and_escaping_protects_it(text):
    with contextlib.suppress(SubstitutionError):
        assert isinstance(expand(text), str)
    assert expand(text.replace("$", "$$")) == text
