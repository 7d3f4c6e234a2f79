"""From an artifact's files to objects, and what bad files do."""

import pytest

from tests.support.manifests import config_map

BROKEN_ON_LINE_5 = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  labels: a: b\n"


@pytest.mark.parity
def test_a_folder_is_scanned_down_to_the_kustomization_files(flux):
    app = flux.deploy(
        {
            "apps/a.yaml": [config_map("a"), config_map("b")],
            "apps/deep/er/c.yml": config_map("c"),
            "apps/empty.yaml": "# nothing yet\n",
            "apps/notes.txt": "not: [yaml",
            "apps/unscanned.json": config_map("json"),
            "apps/base/kustomization.yaml": {"resources": ["d.yaml"]},
            "apps/base/d.yaml": config_map("d"),
            "apps/base/unlisted.yaml": config_map("unlisted"),
            "elsewhere.yaml": config_map("elsewhere"),
        },
        path="./apps",
    )
    assert app.inventory_names == {f"ConfigMap/{name}" for name in "abcd"}


@pytest.mark.parity
def test_a_kustomization_file_says_what_is_built(flux):
    app = flux.deploy(
        {
            "overlay/kustomization.yaml": {"resources": ["../base", "b.yaml"]},
            "overlay/b.yaml": config_map("b"),
            "overlay/unlisted.yaml": "not: [yaml",
            "base/kustomization.yml": {"resources": ["nested/a.yaml"]},
            "base/nested/a.yaml": config_map("a"),
        },
        path="overlay",
    )
    assert app.inventory_names == {"ConfigMap/a", "ConfigMap/b"}


@pytest.mark.parity
def test_target_namespace_replaces_those_in_the_files(flux):
    files = {
        "kustomization.yaml": {"namespace": "from-the-file", "resources": ["a.yaml"]},
        "a.yaml": config_map("a", namespace="from-the-object"),
    }
    target = flux.new_namespace("target")
    assert flux.deploy(files, targetNamespace=target).inventory == {f"{target}_a__ConfigMap"}


@pytest.mark.parity
def test_without_a_target_namespace_objects_keep_their_own(flux):
    other = flux.new_namespace("other")
    app = flux.deploy({"a.yaml": config_map("a", namespace=other)}, targetNamespace=None, path=None)
    assert app.inventory == {f"{other}_a__ConfigMap"}


def test_tool_files_are_not_scanned(flux):
    tool_files = [".sops.yaml", "apps/.sops.yaml", ".gitlab-ci.yml", ".github/workflows/ci.yaml", ".travis.yml"]
    app = flux.deploy({"apps/a.yaml": config_map("a")} | dict.fromkeys(tool_files, "rules:\n  - when: always\n"))
    assert app.inventory_names == {"ConfigMap/a"}


@pytest.mark.parity
def test_a_folder_named_kustomization_is_a_folder(flux):
    app = flux.deploy({"Kustomization/a.yaml": config_map("a"), "apps/Kustomization/b.yaml": config_map("b")})
    assert app.inventory_names == {"ConfigMap/a", "ConfigMap/b"}


BAD_COMMITS = {
    "broken YAML": ({"app/bad.yaml": BROKEN_ON_LINE_5}, "BuildFailed", "bad.yaml"),
    "no Kubernetes object": ({"app/values.yaml": "replicas: 2\n"}, "BuildFailed", "values.yaml"),
    "missing path": ({"moved/a.yaml": config_map("a")}, "ArtifactFailed", "path not found"),
    "missing resource": ({"app/kustomization.yaml": {"resources": ["gone.yaml"]}}, "BuildFailed", "gone.yaml"),
    "unknown field": ({"app/base/kustomization.yaml": {"resourcez": ["a.yaml"]}}, "BuildFailed", "resourcez"),
    "duplicate": ({"app/x.yaml": config_map("twin"), "app/y.yaml": config_map("twin")}, "BuildFailed", "twin"),
}


@pytest.mark.parity
@pytest.mark.parametrize("case", BAD_COMMITS)
def test_a_bad_commit_is_named_and_prunes_nothing(flux, api, case):
    files, reason, culprit = BAD_COMMITS[case]
    good = {"app/a.yaml": config_map("a")}
    app = flux.deploy(good, path="./app")
    applied = app.source.revision

    app.source.commit(files)
    assert app.wait_reason(reason, culprit)["status"] == "False"
    assert app.wait_event(culprit, reason=reason)["type"] == "Warning"
    assert app.status["lastAppliedRevision"] == applied
    assert app.inventory_names == {"ConfigMap/a"}
    assert api.names("ConfigMap") == {"a"}

    app.source.commit(good)
    app.wait_ready()


@pytest.mark.parametrize(
    ("text", "line"),
    [(BROKEN_ON_LINE_5, 5), ("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\nreplicas: 2\n", 5)],
    ids=["broken YAML", "no Kubernetes object"],
)
def test_the_message_gives_the_path_in_the_repository_and_the_line(flux, text, line):
    app = flux.kustomization(flux.source({"apps/web/bad.yaml": text}), path="apps")
    message = app.wait_reason("BuildFailed")["message"]
    assert f"apps/web/bad.yaml:{line}" in message or ("apps/web/bad.yaml" in message and f"line {line}" in message)
    assert str(flux.controller.temp_folder) not in message


@pytest.mark.parity
@pytest.mark.parametrize("way", ["relative", "absolute"])
def test_a_reference_cannot_leave_the_artifact(flux, api, tmp_path, way):
    outside = tmp_path / "outside.yaml"
    outside.write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}}")
    reference = str(outside) if way == "absolute" else "../" * 20 + str(outside).lstrip("/")
    app = flux.deploy({"a.yaml": config_map("a")})

    app.source.commit({"kustomization.yaml": {"resources": [reference]}})
    app.wait_reason("BuildFailed", "outside.yaml")
    assert api.names("ConfigMap") == {"a"}


@pytest.mark.parity
def test_the_path_cannot_leave_the_artifact(flux, api, tmp_path):
    (tmp_path / "outside.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}}")
    app = flux.deploy({"a.yaml": config_map("a")})

    app.patch(path="../" * 20 + str(tmp_path).lstrip("/"))
    app.wait_reason("ArtifactFailed")
    assert api.names("ConfigMap") == {"a"}
