"""What upstream does to a build beyond kustomize, and a swap must not change."""

import pytest

from tests.support.rendering import config_map

pytestmark = pytest.mark.parity


def test_the_outermost_file_is_read_leniently(flux, api):
    own = "resources: [a.yaml]\nnote: unknown\nnameSuffix: 2\ncommonAnnotations: {ratio: 1.10, flag: yes}"
    flux.deploy({"kustomization.yaml": own, "a.yaml": config_map("a")})
    assert api.get("ConfigMap", "a2")["metadata"]["annotations"] == {"ratio": "1.1", "flag": "true"}


def test_a_file_with_no_resources_records_origins(flux, api):
    own = "configMapGenerator: [{name: a, options: {disableNameSuffixHash: true}}]"
    flux.deploy({"app/kustomization.yaml": own}, path="app")
    origin = "configuredIn: kustomization.yaml\nconfiguredBy:\n  apiVersion: builtin\n  kind: ConfigMapGenerator\n"
    assert api.get("ConfigMap", "a")["metadata"]["annotations"] == {"config.kubernetes.io/origin": origin}


def test_a_long_scalar_is_folded_before_its_variables_are_substituted(flux, api):
    text = "x" * 80 + " ${padded} ${absent:=" + "y" * 80 + " z}"
    flux.deploy({"a.yaml": config_map("a", text)}, postBuild={"substitute": {"padded": "  v  "}})
    assert api.get("ConfigMap", "a")["data"] == {"key": "x" * 80 + " v   " + "y" * 80 + " z"}
