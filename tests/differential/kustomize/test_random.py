"""Generated trees and YAML beside the real kustomize. KUSTOS_TEST_SEEDS=START:STOP runs other seeds."""

from random import Random

import pytest

from tests.support import random_yaml
from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same, seeds
from tests.support.random_overlays import Overlays

JSON_PATCH = 'patches: [{target: {kind: Widget}, patch: "- {op: add, path: /x, value: 1}"}]\n'


@pytest.mark.parametrize("seed", seeds(250))
def test_overlays(tmp_path, seed):
    assert_same(write_files(tmp_path, Overlays(seed).tree()), "top")


@pytest.mark.parametrize("seed", seeds(40))
def test_a_copy_of_the_annotations_has_kustomizes_own_notes(tmp_path, seed):
    copy = "- {op: copy, from: /metadata/annotations, path: /copied}"
    copier = {"copier/kustomization.yaml": f"resources: [../top]\npatches: [{{target: {{}}, patch: '{copy}'}}]"}
    assert_same(write_files(tmp_path, Overlays(seed).tree() | copier), "copier")


@pytest.mark.parametrize("seed", seeds(40))
def test_scalars_are_typed_and_printed_alike(tmp_path, seed):
    random = Random(seed)
    text = "---\n".join(random_yaml.scalars_document(random, f"w{number}") for number in range(8))
    files = {"a.yaml": text, "kustomization.yaml": "resources: [a.yaml]\n" + JSON_PATCH * (seed % 2)}
    assert assert_same(write_files(tmp_path, files))


@pytest.mark.parametrize("seed", seeds(120))
def test_damaged_yaml_is_read_or_refused_alike(tmp_path, seed):
    text = random_yaml.mutated(Random(seed), random_yaml.HEADER.format("a") + random_yaml.STRUCTURED)
    assert_same(write_files(tmp_path, {"a.yaml": text, "kustomization.yaml": "resources: [a.yaml]\n"}))
