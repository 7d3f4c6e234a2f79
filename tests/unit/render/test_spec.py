import pytest

from kustos.api.errors import ArtifactError, BuildFailed, ReconcileError
from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE
from kustos.sops import Keyring
from tests.support.rendering import config_map, objects, rendered, widget
from tests.support.sops import AgeKey, encrypt

OWNER = {OWNER_NAME: "app", OWNER_NAMESPACE: "team"}
COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]\n"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  password: correct-horse\n"


def test_a_folder_is_scanned_down_to_the_folders_that_have_a_kustomization():
    files = {
        "app/a.yaml": config_map("a"),
        "app/deep/er/b.yml": config_map("b"),
        "app/Kustomization/c.yaml": config_map("c"),
        "app/github.com/x/y.yaml": config_map("y"),
        "app/base/kustomization.yml": "resources: [d.yaml]",
        "app/base/d.yaml": config_map("d"),
        "app/base/unlisted.yaml": "[",
        "app/e.json": "[",
        "outside.yaml": "[",
    }
    assert set(objects(files, {"path": "./app/"})) == {"a", "b", "c", "d", "y"}


def test_tool_files_are_skipped_but_never_a_manifest_that_merely_has_such_a_name():
    tools = [".sops.yaml", ".gitlab-ci.yml", ".github/workflows/ci.yaml", "sub/.flux.yaml", "cloudbuild.yaml"]
    files = dict.fromkeys(tools, "steps: []") | {"appveyor.yml": "[", "sub/cloudbuild.yaml": config_map("kept")}
    assert set(objects(files)) == {"kept"}


@pytest.mark.parametrize(
    "files", [{"app": None}, {"app/README.md": ""}, {"app/a.yaml": "# none\n"}, {"app/kustomization.yaml": ""}]
)
def test_an_empty_folder_renders_nothing(files):
    assert objects(files, {"path": "app", "targetNamespace": "t"}) == {}


@pytest.mark.parametrize("path", ["", ".", "./", "/", "../..", "x/.."])
def test_a_path_stops_at_the_root(path):
    assert set(objects({"a.yaml": config_map("a")}, {"path": path})) == {"a"}


BAD = {
    "broken YAML": ({"sub/a.yaml": "a: 1\nb: [\n"}, {}, r"failed: sub/a\.yaml:3: "),
    "no object": ({"a.yaml": config_map("a") + "---\nreplicas: 1\n"}, {}, r"a\.yaml:8: .*kind"),
    "no apiVersion": ({"a.yaml": "kind: X\nmetadata: {name: a}"}, {}, r"apiVersion of X/a is empty"),
    "leaves": ({"kustomization.yaml": "resources:\n- ../a.yaml"}, {}, r"kustomization\.yaml:2: .*outside the root"),
    "file as path": ({"a.yaml": config_map("a")}, {"path": "a.yaml"}, "is a file"),
    "two files": ({"kustomization.yaml": "", "Kustomization": ""}, {}, r"kustomization\.yaml and Kustomization"),
    "misspelt": ({"kustomization.yaml": "resource: [a.yaml]"}, {}, r"yaml:1: resource: .*did you mean resources"),
    "wrong type": ({"kustomization.yaml": "\nresources: a"}, {}, r"yaml:2: resources: expected a list"),
    "Flux's kind": ({"kustomization.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1"}, {}, "apiVersion: must be"),
    "patch": ({"a.yaml": config_map("a")}, {"patches": [{"patch": config_map("b")}]}, r"spec\.patches\[0\]: "),
    "component": ({}, {"components": ["absent"]}, r"spec\.components\[0\]: absent: no such"),
    "remote component": ({}, {"components": ["ssh://127.0.0.1:1/a/b"]}, "must be local and relative"),
    "remote base": ({"kustomization.yaml": "resources: ['http://127.0.0.1:1/a/b']"}, {}, "turned off"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_named(case):
    files, spec, problem = BAD[case]
    with pytest.raises(BuildFailed, match=problem):
        rendered(files, spec)


def test_a_missing_path_is_the_fault_of_the_artifact():
    with pytest.raises(ArtifactError, match=r"kustomization path not found: .*app"):
        rendered({}, {"path": "./app"})


def test_the_spec_replaces_names_and_appends_patches():
    def patch(value):
        return {"patch": f"- {{op: add, path: /data/key, value: {value}}}", "target": {"kind": "ConfigMap"}}

    own = f"resources: [a.yaml]\nnamespace: own\nnamePrefix: own-\nnameSuffix: -own\npatches: [{patch('own')}]"
    spec = {"targetNamespace": "t", "namePrefix": "p-", "patches": [patch("spec")]}
    result = objects({"kustomization.yaml": own, "a.yaml": config_map("a")}, spec)["p-a-own"]
    assert (result["metadata"]["namespace"], result["data"]) == ("t", {"key": "spec"})


@pytest.mark.parametrize(
    ("override", "image"),
    [
        ({"newName": "mirror"}, "mirror:1@sha256:0"),
        ({"newTag": "2"}, "own:2"),
        ({"digest": "sha256:1"}, "own@sha256:1"),
        ({"name": "own", "newTag": "3"}, "own:3"),
    ],
)
def test_images_merge_by_field(override, image):
    files = {
        "kustomization.yaml": "resources: [w.yaml]\nimages: [{name: app, newName: own, newTag: 1, digest: 'sha256:0'}]",
        "w.yaml": widget("containers: [{image: app}]"),
    }
    assert objects(files, {"images": [{"name": "app"} | override]})["w"]["spec"]["containers"] == [{"image": image}]


def test_components():
    files = {"app/a.yaml": config_map("a"), "c/kustomization.yaml": COMPONENT, "c/c.yaml": config_map("c")}
    spec = {"path": "app", "components": ["../c", "absent", "../../outside"], "ignoreMissingComponents": True}
    assert set(objects(files, spec)) == {"a", "c"}


def test_origins_are_recorded_on_request_and_where_a_file_has_no_resources():
    def origin(files, spec=None):
        (obj,) = objects(files, spec).values()
        return obj["metadata"].get("annotations", {}).get("config.kubernetes.io/origin")

    assert origin({"a.yaml": config_map("a")}) is None
    assert origin({"a.yaml": config_map("a")}, {"buildMetadata": ["originAnnotations"]}) == "path: a.yaml\n"
    assert "ConfigMapGenerator" in origin({"kustomization.yaml": "configMapGenerator: [{name: a}]"})


def test_unknown_fields_are_dropped_with_a_warning():
    result = rendered({"kustomization.yaml": "resources: [a.yaml]\nnote: x", "a.yaml": config_map("a") + "extra: 1"})
    assert result.warnings == [
        "kustomization.yaml:2: note: unknown field",
        "ConfigMap/a: unknown field extra was dropped",
    ]
    assert "extra" not in result.objects[0].decode()


def test_common_metadata_and_owner_labels():
    own = "  labels: {a: own, b: own, c: null}\n  annotations: {a: own}\n"
    spec = {"commonMetadata": {"labels": {"a": "common"}, "annotations": {"b": "common"}}}
    metadata = objects({"w.yaml": widget("a: 1", metadata=own)}, spec)["w"]["metadata"]
    assert metadata["labels"] == {"a": "common", "b": "own", "c": "", **OWNER}
    assert metadata["annotations"] == {"a": "own", "b": "common"}


def test_a_label_that_is_no_string_costs_the_object_its_labels_as_upstream():
    result = rendered({"w.yaml": widget("a: 1", metadata="  labels: {a: b, version: 1}\n")})
    assert result.objects[0].decode()["metadata"]["labels"] == OWNER
    assert "the value of version is not a string" in result.warnings[0]


def test_a_wrong_type_fails_unless_the_object_is_never_applied():
    wrong = "apiVersion: v1\nkind: ConfigMap\ndata: {key: 1}\nmetadata:\n  name: a\n"
    with pytest.raises(ReconcileError, match=r"ConfigMap/a .*data"):
        rendered({"a.yaml": wrong})
    assert objects({"a.yaml": wrong + "  labels: {kustomize.toolkit.fluxcd.io/ssa: ignore}"})["a"]["data"] == {"key": 1}


def test_ignore_rules_select_objects():
    files = {"a.yaml": config_map("a"), "b.yaml": config_map("b"), "w.yaml": widget("a: 1")}
    rules = [
        {"paths": ["/all"]},
        {"paths": ["/one", "/all"], "target": {"kind": "Config.*", "name": "a"}},
        {"paths": ["/owned"], "target": {"group": "example.com", "labelSelector": f"{OWNER_NAME}=app"}},
    ]
    found = {each.ref.name: each.ignored_paths for each in rendered(files, {"ignore": rules}).objects}
    assert found == {"a": ("/all", "/one"), "b": ("/all",), "w": ("/all", "/owned")}


@pytest.mark.parametrize("target", [{"name": "("}, {"kind": "Absent", "labelSelector": "a in"}])
def test_a_bad_ignore_target_is_named(target):
    with pytest.raises(ReconcileError, match=r"spec\.ignore\[0\]\.target"):
        rendered({"a.yaml": config_map("a")}, {"ignore": [{"paths": ["/a"], "target": target}]})


def test_the_digest_follows_the_objects_alone():
    digest = rendered({"a.yaml": config_map("a")}).digest
    assert rendered({"b.yaml": "# moved\n" + config_map("a")}).digest == digest
    assert rendered({"a.yaml": config_map("a", "2")}).digest != digest


def test_the_values_of_any_secret_are_masked():
    files = {"s.yaml": SECRET + "data: {token: YmF0dGVyeS1zdGFwbGU=}\n", "a.yaml": config_map("a", "public-value")}
    masker = rendered(files, secret_values=["from-the-cluster"]).masker
    text = "correct-horse battery-staple YmF0dGVyeS1zdGFwbGU= from-the-cluster public-value"
    assert masker.mask(text) == "*** *** *** *** public-value"


@pytest.mark.programs
def test_decryption_comes_before_substitution_and_keeps_its_secrets():
    key = AgeKey.generate()
    files = {
        "kustomization.yaml": "resources: [s.yaml]\nsecretGenerator: [{name: g, envs: [g.env]}]\n"
        "generatorOptions: {disableNameSuffixHash: true}",
        "s.yaml": encrypt(SECRET + "  other: pa${ssw}rd\n", age=key.recipient, encrypted_regex="^stringData$"),
        "g.env": encrypt("TOKEN=abc\n", "dotenv", age=key.recipient),
    }
    keys = Keyring(age=(key.identity,))
    result = objects(files, {"postBuild": {"substitute": {"ssw": "SSW"}}}, keys=keys)
    assert (result["s"]["data"]["other"], result["g"]["data"]) == ("cGFTU1dyZA==", {"TOKEN": "YWJj"})
    with pytest.raises(BuildFailed, match=r"in the decrypted stringData\.other") as failure:
        rendered(files, {"postBuild": {"substituteStrategy": "Always"}}, keys=keys)
    assert "ssw" not in str(failure.value)
    with pytest.raises(ReconcileError, match="Secret/s is SOPS encrypted"):
        rendered(files)
