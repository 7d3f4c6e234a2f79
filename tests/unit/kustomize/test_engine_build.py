"""The engine's own promises: confinement, errors, limits and options. Results are in tests/differential."""

import gc
import json

import pytest
from click.testing import CliRunner

from kustos.cli.commands.build import command
from kustos.kustomize import BuildError, build, context
from kustos.kustomize.engine import BuildOptions, build_tree
from kustos.tree import FileTree
from kustos.yamlio.nodes import Unquoted
from tests.support.archives import write_files
from tests.support.random_overlays import SCHEMA

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n"
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: %s}]}\n"
DEEP_PATCH = '[{"op": "add", "path": "/x", "value": ' + "[" * 300 + "]" * 300 + "}]"


@pytest.fixture
def run(tmp_path):
    def run(files, path=".", **options):
        return build_tree(FileTree(write_files(tmp_path / "root", files)), path, BuildOptions(**options))

    return run


def test_an_error_names_the_chain_the_file_and_the_line(run):
    files = {
        "prod/kustomization.yaml": "namespace: x\nresources:\n- ../base\n",
        "base/kustomization.yml": "resources:\n- a.yaml\n- b.yaml\n",
        "base/a.yaml": MAP,
        "base/b.yaml": MAP + "---\na: b: c\n",
    }
    with pytest.raises(BuildError) as caught:
        run(files, "prod")
    assert str(caught.value).startswith("prod/kustomization.yaml:3 -> base/kustomization.yml:3: base/b.yaml:6: mapping")


@pytest.mark.parametrize(
    ("kustomization", "message"),
    [
        ("resources: []\nnamePrefx: a", "yaml:2: namePrefx: unknown field; did you mean namePrefix?"),
        ("images:\n- name: a\n  newTag: 1.2", "yaml:3: images[0].newTag: expected a string, not a fraction; put it in"),
        ("resources: [b.yaml]", "yaml:1: b.yaml: no such file"),
        ("resources: [a.yaml, ./a.yaml]", "ConfigMap c (a.yaml:1) is already defined as ConfigMap c (a.yaml:1)"),
        ("resources: [.]", "cycle"),
        ("resources: [two]", "two: more than one kustomization file: kustomization.yaml and Kustomization"),
        ("resources: [../outside.yaml]", "outside the root"),
        ("resources: [link.yaml]", "outside the root"),
        ("configMapGenerator: [{name: a, files: [link.yaml]}]", "outside the root"),
        (
            "resources: ['https://me:hunter2@127.0.0.1/a.yaml']",
            "https://***@127.0.0.1/a.yaml: remote bases are turned off",
        ),
        ("components: ['git@127.0.0.1:a/b']", "remote bases are turned off"),
        ("helmCharts: [{name: app}]", "the chart app, is turned off; see --enable-helm"),
        ("transformers: [a.yaml]", "ConfigMap c (a.yaml:1) is turned off; see --allow-kustomize-plugin"),
        ("secretGenerator: [{name: a, literals: [hunter2]}]", "literal 1 of the generator a is not of the form"),
        ("resources: [a.yaml]\npatches: [{patch: '{kind: ConfigMap, metadata: {name: c}}'}]", "check its apiVersion"),
        ("resources: [a.yaml]\npatches: [{target: {name: '('}, path: a.yaml}]", "not a valid regular expression"),
        ('patches: [{target: {}, patch: "[\\n{},\\n]"}]', "inline patch:3: JSON is malformed: trailing comma"),
        (
            f"resources: [a.yaml]\npatches: [{{target: {{}}, patch: '{DEEP_PATCH}'}}]",
            "nested deeper than the limit of 200 levels",
        ),
        ("# nothing", "kustomization.yaml is empty"),
    ],
)
def test_refusals(run, tmp_path, kustomization, message):
    write_files(tmp_path, {"outside.yaml": MAP, "root": None})
    (tmp_path / "root/link.yaml").symlink_to("../outside.yaml")
    files = {"a.yaml": MAP, "two/kustomization.yaml": "", "two/Kustomization": ""}
    with pytest.raises(BuildError) as caught:
        run(files | {"kustomization.yaml": kustomization})
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)
    assert gc.isenabled()


def test_the_folder_must_be_under_the_root(tmp_path):
    write_files(tmp_path, {"a/kustomization.yaml": "resources: []", "b": None})
    assert build(tmp_path / "a", root=tmp_path) == []
    with pytest.raises(BuildError, match="outside the root"):
        build(tmp_path / "a", root=tmp_path / "b")


def chain(length, copies=1):
    files = {f"d{n}/kustomization.yaml": f"resources: {[f'../d{n + 1}'] * copies}" for n in range(length)}
    return files | {f"d{length}/kustomization.yaml": "resources: []"}


def test_the_limit_on_depth(run):
    assert run(chain(context.MAX_INCLUDE_DEPTH), "d0") == []
    with pytest.raises(BuildError, match="deeper than the limit of 100"):
        run(chain(context.MAX_INCLUDE_DEPTH + 1), "d0")


def test_includes_that_double_are_stopped(run, monkeypatch):
    monkeypatch.setattr(context, "MAX_INCLUDES", 500)
    with pytest.raises(BuildError, match="limit of 500 kustomizations"):
        run(chain(60, copies=2), "d0")


@pytest.mark.parametrize(
    "more",
    [
        {
            "patches": [
                {
                    "target": {},
                    "patch": json.dumps([{"op": "copy", "from": "/x", "path": f"/x/{n}"} for n in range(60)]),
                }
            ]
        },
        {
            "replacements": [
                {
                    "source": {"fieldPath": "x.text"},
                    "targets": [
                        {"select": {}, "fieldPaths": ["x.text"] * 60, "options": {"delimiter": "-", "index": -1}}
                    ],
                }
            ]
        },
    ],
)
@pytest.mark.parametrize("limit", ["MAX_BUILD_BYTES", "MAX_COPY_BYTES"])
def test_copies_that_double_are_stopped(run, monkeypatch, more, limit):
    monkeypatch.setattr(context, limit, 1 << 20)
    with pytest.raises(BuildError, match="than the limit of 1 MiB"):
        run({"a.yaml": MAP + "x: {text: a}", "kustomization.yaml": json.dumps({"resources": ["a.yaml"]} | more)})


def test_a_schema_holds_for_one_build_and_may_keep_the_builtin_one(run):
    def containers(openapi, **options):
        kustomization = f"resources: [a.yaml]\npatches: [path: p.yaml]\nopenapi: {openapi}"
        files = {"a.yaml": POD % "a", "p.yaml": POD % "b", "s.json": json.dumps(SCHEMA)}
        [pod] = run(files | {"kustomization.yaml": kustomization}, **options)
        return [each["name"] for each in pod["spec"]["containers"]]

    assert containers("{}") == ["b", "a"]
    assert containers("{path: s.json}") == ["b"]
    assert containers("{path: s.json}", keep_builtin_schema=True) == ["b", "a"]
    assert containers("{}") == ["b", "a"]


def test_the_order_of_the_input_can_be_kept(run):
    files = {"a.yaml": POD % "a" + "---\n" + MAP, "kustomization.yaml": "resources: [a.yaml]"}
    assert [each["kind"] for each in run(files)] == ["ConfigMap", "Pod"]
    assert [each["kind"] for each in run(files, legacy_order=False)] == ["Pod", "ConfigMap"]


def test_only_the_inputs_of_secrets_and_patches_are_offered_for_decryption(run):
    kustomization = """
        configMapGenerator: [{name: c, files: [f], envs: [e]}]
        secretGenerator: [{name: s, files: [f, k=f], envs: [e]}]
        patches: [{path: p}]
    """
    seen = []

    def read_input(path, data, role):
        if not role:
            return data
        seen.append((path, role))
        return data.replace(b"locked", b"open")

    files = {"d/kustomization.yaml": kustomization, "d/f": "locked", "d/e": "a=locked", "d/p": MAP}
    config_map, secret = run(files, "d", read_input=read_input)
    assert seen == [("d/e", "env"), ("d/f", "file"), ("d/f", "file:k"), ("d/p", "patch")]
    assert set(config_map["data"].values()) == {"locked"}
    assert set(secret["data"].values()) == {"b3Blbg=="}


def test_unquoted_variables_keep_their_mark_through_patches(run):
    files = {
        "a.yaml": MAP + "x:\n  plain: ${A}\n  quoted: '${A}'\n  patched: 1\n",
        "merge.yaml": MAP + "x:\n  patched: ${A}\n",
        "json.yaml": "- op: add\n  path: /x/added\n  value: ${A}\n",
        "kustomization.yaml": "resources: [a.yaml]\npatches: [path: merge.yaml, {path: json.yaml, target: {}}]",
    }
    marked = run(files, keep_unquoted=True)[0]["x"]
    assert {key for key, value in marked.items() if type(value) is Unquoted} == {"plain", "patched", "added"}
    assert {type(value) for value in run(files)[0]["x"].values()} == {str}


def test_files_from_powershell(run):
    files = {
        "kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: e, envs: [e]}]\n"
        "patches: [{path: p, target: {}}]",
        "a.yaml": MAP + "---\n" + POD % "a",
        "e": "a=é\n",
        "p": '[{"op": "add", "path": "/x", "value": 1}]',
    }
    saved = {name: text.replace("\n", "\r\n").encode("utf-16") for name, text in files.items()}
    assert run(saved) == run(files) != []


def test_the_command(tmp_path):
    write_files(
        tmp_path,
        {".git": None, "a.yaml": MAP + "---\n" + MAP + "  namespace: x", "d/Kustomization": "bases: [../a.yaml]"},
    )
    folder = str(tmp_path / "d")
    assert CliRunner().invoke(command, [folder]).output == MAP + "  namespace: x\n---\n" + MAP
    assert json.loads(CliRunner().invoke(command, [folder, "-o", "json"]).output) == build(
        tmp_path / "d", root=tmp_path
    )
    refused = CliRunner().invoke(command, [folder, "--root", folder])
    assert refused.exit_code == 1
    assert refused.output == f"Error: Kustomization:1: ../a.yaml: is outside the root ({folder}); see --root\n"
    assert "NAME=PATH" in CliRunner().invoke(command, [folder, "--allow-kustomize-plugin", "x"]).output


@pytest.mark.parametrize(
    ("line_end", "encoding", "warns"), [("\r\n", "utf-16", True), ("\r", "utf-8", True), ("\r\n", "utf-8-sig", False)]
)
def test_every_document_is_read_with_a_warning_where_kustomize_reads_one(run, line_end, encoding, warns):
    heard = []
    text = f"{MAP}---\n{POD % 'a'}".replace("\n", line_end).encode(encoding)
    assert len(run({"kustomization.yaml": "resources: [a.yaml]", "a.yaml": text}, warn=heard.append)) == 2
    expected = "a.yaml: kustomize would read only the first document; save the file as UTF-8, with LF or CRLF"
    assert [each.message for each in heard] == [expected] * warns
