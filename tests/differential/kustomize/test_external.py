"""Exec functions, helm and remote bases, beside the real kustomize, helm and git."""

import shutil
import subprocess
import sys

import pytest

from kustos.kustomize import build
from kustos.kustomize.engine import build_folder
from kustos.kustomize.external import ExternalPlugins
from kustos.yamlio import load_all
from tests.support.archives import write_files
from tests.support.kustomize_oracle import assert_same, run_kustomize
from tests.support.remotes import commit, http_server

FUNCTION = """
import sys, yaml
request = yaml.safe_load(sys.stdin)
items = request["items"]
if sys.argv[1] == "generate":
    annotations = {"kustomize.config.k8s.io/needs-hash": "true", "kustomize.config.k8s.io/behavior": "merge"}
    metadata = {"name": "settings", "annotations": annotations}
    items.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"b": open("input").read()}})
else:
    items[:] = [item for item in reversed(items) if item["kind"] != "Dropped"]
    for item in items:
        item["seen"] = request["functionConfig"]["spec"]
        if item["kind"] == "ServiceAccount":
            item["metadata"]["name"] = "renamed"
yaml.safe_dump(request, sys.stdout)
"""
OBJECTS = """\
{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}
---
{apiVersion: v1, kind: Dropped, metadata: {name: app}}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec: {serviceAccountName: app, volumes: [{configMap: {name: settings}}]}
"""
CHART = {
    "Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    "values.yaml": "a: chart\nb: {c: chart, d: [1, 2]}\nflag: yes\nbig: 1000000\n",
    "crds/crd.yaml": "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: x.y.z}}",
    "templates/map.yaml": """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  values: {{ toJson .Values | quote }}
  namespace: {{ .Release.Namespace }}
  kube: {{ .Capabilities.KubeVersion.Version }}
  has: {{ .Capabilities.APIVersions.Has "x/v1" | quote }}
""",
    "templates/test.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: test, annotations: {helm.sh/hook: test}}\n",
}
INLINE = "valuesInline: {a: inline, b: {d: [3], e: null}}"


def function_config(program, mode):
    annotation = f"'exec: {{path: {program}, args: [{mode}]}}'"
    metadata = f"{{name: {mode}, annotations: {{config.kubernetes.io/function: {annotation}}}}}"
    return f"{{apiVersion: example.com/v1, kind: Function, metadata: {metadata}, spec: x}}"


@pytest.mark.parametrize("metadata", ["[]", "[originAnnotations, transformerAnnotations]"])
def test_functions(tmp_path, metadata):
    program = tmp_path / "function"
    program.write_text(f"#!{sys.executable}\n{FUNCTION}")
    program.chmod(0o755)
    kustomization = f"""
        resources: [objects.yaml]
        namePrefix: p-
        configMapGenerator: [{{name: settings, literals: [a=1]}}]
        generators: [generate.yaml]
        transformers: [transform.yaml]
        sortOptions: {{order: fifo}}
        buildMetadata: {metadata}
    """
    files = {f"{mode}.yaml": function_config(program, mode) for mode in ("generate", "transform")}
    root = write_files(
        tmp_path / "root", files | {"kustomization.yaml": kustomization, "objects.yaml": OBJECTS, "input": "2"}
    )
    plugins = ExternalPlugins({"function": str(program)}, helm=False, timeout=100)
    printed = assert_same(root, ".", "--enable-alpha-plugins", "--enable-exec", plugins=plugins)
    assert "serviceAccountName: renamed" in printed
    assert plugins.used


@pytest.mark.parametrize(
    "fields",
    [
        "skipTests: true",
        "releaseName: r, namespace: own, includeCRDs: true, kubeVersion: 1.30.1, apiVersions: [x/v1]",
        f"nameTemplate: made, skipHooks: true, {INLINE}",
        f"valuesMerge: merge, valuesFile: mine.yaml, {INLINE}",
        f"valuesMerge: replace, additionalValuesFiles: [mine.yaml], {INLINE}",
    ],
)
def test_local_charts(tmp_path, fields):
    files = {f"base/charts/app/{name}": text for name, text in CHART.items()} | {
        "base/mine.yaml": "a: file\nb: {c: file}",
        "base/kustomization.yaml": f"helmCharts: [{{name: app, {fields}}}]",
        "kustomization.yaml": "resources: [base]\nnamespace: outer\nnamePrefix: p-",
    }
    plugins = ExternalPlugins({}, helm=True, timeout=100)
    assert "ConfigMap" in assert_same(write_files(tmp_path, files), ".", "--enable-helm", plugins=plugins)
    assert plugins.used


def test_a_chart_is_pulled_without_touching_the_tree(tmp_path):
    served = write_files(tmp_path / "served", {"files": None})
    helm = {"env": {"HOME": str(tmp_path)}, "check": True, "capture_output": True, "cwd": served / "files"}
    subprocess.run([shutil.which("helm"), "package", write_files(tmp_path / "app", CHART)], **helm)
    subprocess.run([shutil.which("helm"), "repo", "index", "."], **helm)
    with http_server(served) as server:
        chart = f"{{name: app, version: 1.0.0, repo: '{server.url}/files', releaseName: r, {INLINE}}}"
        root = write_files(tmp_path / "root", {"kustomization.yaml": f"helmCharts: [{chart}]"})
        ours = build_folder(root, root, plugins=ExternalPlugins({}, helm=True, timeout=100))
        assert [path.name for path in root.iterdir()] == ["kustomization.yaml"]
        assert ours == load_all(run_kustomize(root, "--enable-helm").stdout, "kustomize") != []


def test_remote_bases_and_their_origins(tmp_path):
    served = write_files(
        tmp_path / "served", {"files/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}"}
    )
    repository = {
        "base/objects.yaml": OBJECTS,
        "base/kustomization.yaml": "resources: [objects.yaml]\nconfigMapGenerator: [{name: settings}]",
        "prod/kustomization.yaml": "resources: [../base]\nnamePrefix: p-",
    }
    commit(served / "org/repo.git", repository)
    with http_server(served) as server:
        urls = [f"{server.url}/org/repo.git//prod?ref=main", f"{server.url}/files/map.yaml"]
        kustomization = f"resources: {urls}\nbuildMetadata: [originAnnotations, transformerAnnotations]"
        root = write_files(tmp_path / "root", {"kustomization.yaml": kustomization})
        assert build(root, root=root) == load_all(run_kustomize(root).stdout, "kustomize") != []
