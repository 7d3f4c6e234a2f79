"""Replacements that read kustomize's own annotations, reach into strings, or have an empty step in their path."""

import json

import pytest

from kustos.kustomize import build
from kustos.kustomize.engine import build_folder
from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same

WIDGET = {
    "apiVersion": "example.com/v1",
    "kind": "Widget",
    "metadata": {"name": "w", "annotations": {"team": "a"}},
    "spec": {
        "text": "http",
        "lines": "a\nb",
        "empty": "",
        "list": ["a", ""],
        "json": '{"port": 80, "on": true, "none": null, "name": "x"}',
        "yaml": "port: 80\n",
        "items": [{"json": '{"name": "x"}'}],
    },
}
RENAME = {"target": {"kind": "Widget"}, "patch": "{kind: Widget, metadata: {name: v}}"}


def tree(source, path, *, create=False, kind="Widget", **fields):
    target = {"select": {"kind": "Widget"}, "fieldPaths": [path], "options": {"create": create}}
    replacement = {"source": {"kind": kind, "fieldPath": source}, "targets": [target]}
    kustomization = {"resources": ["w.json"], "replacements": [replacement]} | fields
    return {"w.json": json.dumps(WIDGET), "kustomization.yaml": json.dumps(kustomization)}


def warnings_of(root):
    heard = []
    build_folder(root, root, warn=heard.append)
    return [each.message for each in heard]


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"namespace": "shop"}, "previousNamespaces: default"),
        ({"namePrefix": "a-", "nameSuffix": "-b"}, "previousNames: w,a-w"),
        ({"patches": [RENAME | {"options": {"allowNameChange": True}}]}, "allowNameChange: enabled"),
        ({"patches": [RENAME | {"options": {"allowKindChange": True}}]}, "allowKindChange: enabled"),
        ({"kind": "ConfigMap", "configMapGenerator": [{"name": "c"}]}, "generatorBehavior: unspecified"),
    ],
)
def test_copied_annotations_hold_kustomizes_notes(tmp_path, fields, note):
    files = tree("metadata.annotations", "spec.template.annotations", create=True, **fields)
    assert f"internal.config.kubernetes.io/{note}\n" in assert_same(write_files(tmp_path, files))


def test_a_note_can_be_the_source(tmp_path):
    source = "metadata.annotations.[internal.config.kubernetes.io/previousNames]"
    assert "text: w\n" in assert_same(write_files(tmp_path, tree(source, "spec.text", namePrefix="a-")))


def test_a_name_with_a_comma_is_still_followed(tmp_path):
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "a,b"}}
    binding = role | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "a,b"}}
    binding["roleRef"]["apiGroup"] = "rbac.authorization.k8s.io"
    files = {"a.json": json.dumps(role), "b.json": json.dumps(binding)}
    root = write_files(tmp_path, files | {"kustomization.yaml": "{namePrefix: p-, resources: [a.json, b.json]}"})
    assert build(root, root=root)[1]["roleRef"]["name"] == "p-a,b"


@pytest.mark.parametrize(
    ("path", "create"),
    [
        ("spec.json.port", False),
        ("spec.json.on", False),
        ("spec.json.none", True),
        ("spec.items.*.json.name", False),
        ("spec.text.", True),
        ("spec.text..a", True),
        ("spec.json.name.", True),
    ],
)
def test_a_write_that_kustomize_loses_gets_a_warning(tmp_path, path, create):
    root = write_files(tmp_path, tree("metadata.annotations.team", path, create=create))
    assert assert_same(root)
    [warning] = warnings_of(root)
    assert warning.startswith(f"Widget w (w.json:1): replacing {path}: kustomize finds the field but does not write")


@pytest.mark.parametrize(
    ("source", "path"),
    [("text", "spec.json.name"), ("lines", "spec.yaml.port"), ("text", "spec.list.1."), ("text", ".spec.empty")],
)
def test_a_write_that_arrives_gets_none(tmp_path, source, path):
    root = write_files(tmp_path, tree(f"spec.{source}", path))
    assert assert_same(root)
    assert warnings_of(root) == []


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("path", ["spec..new", "spec.", "spec.list..0", "spec.empty.", "spec.json..port", "spec.new."])
def test_an_empty_step_names_no_key(tmp_path, path, create):
    assert assert_same(write_files(tmp_path, tree("spec.text", path, create=create))) is None
