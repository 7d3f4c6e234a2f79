import os
from pathlib import Path

import pytest
import yaml

from kustos.api.crd import kustomization_crd, kustomization_schema
from kustos.api.crd_fields import FIELDS


def walk(schema, path):
    yield path, schema
    for name, child in schema.get("properties", {}).items():
        yield from walk(child, f"{path}.{name}")
    if "items" in schema:
        yield from walk(schema["items"], f"{path}[]")


def fields():
    properties = kustomization_schema()["properties"]
    return dict(walk(properties["spec"], "spec")) | dict(walk(properties["status"], "status"))


def test_every_field_of_the_types_is_described():
    assert [path for path, schema in fields().items() if "description" not in schema and path[-2:] != "[]"] == []


def test_every_rule_belongs_to_a_field_of_the_types():
    known = fields()
    assert set(FIELDS) <= set(known)
    for path, schema in known.items():
        assert set(schema.get("required", ())) <= set(schema.get("properties", ())), path


def test_a_caller_may_change_its_copy():
    fields()["spec"]["required"].clear()
    assert fields()["spec"]["required"] == ["interval", "prune", "sourceRef"]


def test_same_as_the_crd_of_flux_but_for_descriptions():
    folder = os.environ.get("KUSTOS_TEST_FLUX_CRDS")
    if not folder:
        pytest.skip("KUSTOS_TEST_FLUX_CRDS does not name a folder with Flux's CRDs")
    theirs = yaml.safe_load((Path(folder) / "kustomize.toolkit.fluxcd.io_kustomizations.yaml").read_text())
    ours = kustomization_crd()
    for crd in (theirs, ours):
        for _, schema in walk(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""):
            schema.pop("description", None)
    assert ours["spec"] == theirs["spec"]
    assert ours["metadata"]["name"] == theirs["metadata"]["name"]
    assert ours["metadata"]["annotations"].items() <= theirs["metadata"]["annotations"].items()
