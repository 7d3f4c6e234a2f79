"""Variable substitution, and the Secrets and ConfigMaps that feed it."""

import pytest

from tests.support.manifests import config_map, deployment, secret
from tests.support.waiting import eventually

parity = pytest.mark.parity
SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"
WATCHED = {"reconcile.fluxcd.io/watch": "Enabled"}


def data(api, name="out"):
    return api.get("ConfigMap", name)["data"]


def reference(kind, name, **options):
    return {"kind": kind, "name": name, **options}


@parity
def test_later_references_win_and_inline_values_win_over_all(flux, api):
    api.create(config_map("vars", dict.fromkeys("ABC", "map") | {"LINES": "one\ntwo\n"}))
    api.create(secret("vars", dict.fromkeys("BC", "from-secret")))
    references = [
        reference("ConfigMap", "vars"),
        reference("Secret", "absent", optional=True),
        reference("Secret", "vars"),
    ]
    files = {"out.yaml": config_map("out", {name: f"${{{name}}}" for name in ("A", "B", "C", "LINES")})}
    flux.deploy(files, postBuild={"substitute": {"C": "inline"}, "substituteFrom": references})
    assert data(api) == {"A": "map", "B": "from-secret", "C": "inline", "LINES": "onetwo"}


@parity
def test_a_missing_reference_fails_unless_it_is_optional(flux, api):
    api.create(config_map("vars", {"A": "theirs"}, namespace=flux.new_namespace("other")))
    source = flux.source({"out.yaml": config_map("out", {"a": "${A}"})})
    ks = flux.kustomization(source, postBuild={"substituteFrom": [reference("ConfigMap", "vars")]})
    ks.wait_reason("BuildFailed", "vars")
    api.create(config_map("vars", {"A": "ours"}))
    ks.reconcile()
    assert data(api) == {"a": "ours"}


@parity
def test_string_functions(flux, api):
    expected = {
        "${UNSET:=default}": "default",
        "${UNSET:-default}": "default",
        "${UNSET=default}": "default",
        "${EMPTY:=default}": "default",
        "${UNSET:=${WORD}}": "hello",
        "${#WORD}": "5",
        "${WORD^}": "Hello",
        "${WORD^^}": "HELLO",
        "${LOUD,}": "hEY",
        "${LOUD,,}": "hey",
        "${WORD:2}": "llo",
        "${WORD:1:3}": "ell",
        "${FILE#*.}": "tar.gz",
        "${FILE##*.}": "gz",
        "${FILE%.*}": "app.tar",
        "${FILE%%.*}": "app",
        "${WORD/l/L}": "heLlo",
        "${WORD//l/L}": "heLLo",
        "${WORD/#he/je}": "jello",
        "${WORD/%lo/p}": "help",
        "$${WORD}": "${WORD}",
        "$WORD": "$WORD",
    }
    keys = {f"k{index}": text for index, text in enumerate(expected)}
    variables = {"WORD": "hello", "LOUD": "HEY", "FILE": "app.tar.gz", "EMPTY": ""}
    files = {"out.yaml": config_map("out", {key: f"is-{text}" for key, text in keys.items()})}
    flux.deploy(files, postBuild={"substitute": variables})
    assert {keys[key]: value.removeprefix("is-") for key, value in data(api).items()} == expected


@parity
def test_the_result_is_typed_as_yaml_whatever_quotes_the_file_had(flux, api):
    app = deployment("web", replicas="${COUNT}")
    app["spec"]["paused"] = "${PAUSED}"
    app["spec"]["template"]["spec"]["containers"][0]["args"] = "${ARGS}"
    out = "{apiVersion: v1, kind: ConfigMap, metadata: {name: out}, data: {count: '%s'}}"
    variables = {"COUNT": "3", "PAUSED": "yes", "ARGS": "[a, b]", "QUOTE": '"'}
    files = {"web.yaml": app, "out.yaml": out % "${QUOTE}${COUNT}${QUOTE}"}
    ks = flux.deploy(files, postBuild={"substitute": variables})
    spec = api.get("Deployment", "web")["spec"]
    assert (spec["replicas"], spec["paused"], spec["template"]["spec"]["containers"][0]["args"]) == (
        3,
        True,
        ["a", "b"],
    )
    assert data(api) == {"count": "3"}

    ks.source.update({"out.yaml": out % "${COUNT}"})
    ks.wait_reason("ReconciliationFailed", "data.count")


@parity
def test_an_unset_variable_or_a_bad_name_fails_the_build(flux, api):
    ks = flux.deploy({"out.yaml": config_map("out", {"a": "${A}"})}, postBuild={"substitute": {"A": "a"}})
    ks.source.commit({"new.yaml": config_map("new", {"a": "${TYPO}"})})
    assert "new" in ks.wait_reason("BuildFailed", "TYPO")["message"]
    ks.patch(postBuild={"substitute": {"TYPO": "a", "bad-name": "b"}})
    ks.wait_reason("BuildFailed", "bad-name")
    assert data(api) == {"a": "a"}


@parity
def test_without_variables_only_the_strategy_always_substitutes(flux, api):
    files = {"out.yaml": config_map("out", {"a": "${A:=default}"})}
    ks = flux.deploy(files, postBuild={"substituteFrom": [reference("ConfigMap", "absent", optional=True)]})
    assert data(api) == {"a": "${A:=default}"}
    ks.patch(postBuild={"substituteStrategy": "Always"})
    ks.wait_ready()
    assert data(api) == {"a": "default"}


@parity
def test_the_opt_out_is_a_label_or_an_annotation_in_lower_case(flux, api):
    objects = [
        config_map("label", {"a": "${A} ${UNSET}"}, labels={SUBSTITUTE: "disabled"}),
        config_map("annotation", {"a": "${A}"}, annotations={SUBSTITUTE: "disabled"}),
        config_map("capital", {"a": "${A}"}, annotations={SUBSTITUTE: "Disabled"}),
    ]
    flux.deploy({"all.yaml": objects}, postBuild={"substitute": {"A": "set"}})
    assert [data(api, name)["a"] for name in ("label", "annotation", "capital")] == ["${A} ${UNSET}", "${A}", "set"]


@parity
@pytest.mark.parametrize(("kind", "make"), [("ConfigMap", config_map), ("Secret", secret)])
def test_a_watched_reference_triggers_a_run(flux, api, kind, make):
    post_build = {"substitute": {"B": "b"}, "substituteFrom": [reference(kind, "vars", optional=True)]}
    flux.deploy({"out.yaml": config_map("out", {"a": "${A:=absent}"})}, postBuild=post_build)
    for value in ("created", "changed"):
        api.apply(make("vars", {"A": value}, labels=WATCHED))
        eventually(lambda value=value: data(api) == {"a": value})
    api.delete(kind, "vars")
    eventually(lambda: data(api) == {"a": "absent"})


@parity
def test_an_unwatched_reference_is_read_at_the_next_run(flux, api):
    api.apply(config_map("vars", {"A": "old"}))
    files = {"out.yaml": config_map("out", {"a": "${A}"})}
    ks = flux.deploy(files, postBuild={"substituteFrom": [reference("ConfigMap", "vars")]})
    api.apply(config_map("vars", {"A": "new"}))
    ks.source.commit(files)
    ks.wait_ready()
    assert data(api) == {"a": "new"}


@parity
def test_flags_choose_what_is_watched_and_turn_strictness_off(flux, api):
    flux.start_controller(
        "--watch-configs-label-selector=owner!=helm", "--feature-gates=StrictPostBuildSubstitutions=false"
    )
    api.apply(config_map("vars", {"A": "old"}))
    files = {"out.yaml": config_map("out", {"a": "${A}${UNSET}"})}
    flux.deploy(files, postBuild={"substituteFrom": [reference("ConfigMap", "vars")]})
    assert data(api) == {"a": "old"}
    api.apply(config_map("vars", {"A": "new"}))
    eventually(lambda: data(api) == {"a": "new"})
