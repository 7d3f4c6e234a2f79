"""`--helm-releases` against what helm-controller installs. Skipped unless KUSTOS_TEST_HELM_CONTROLLER is its binary."""

import json
import os

import pytest

from kustos.localcluster.crds import install_crds, other_flux_crds, source_crds
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.process import Child, free_port
from kustos.localcluster.source import digest_of, publish
from kustos.yamlio import load_all
from tests.support.api import Api
from tests.support.charts import CRD, ChartRepository, chart_files, helm, helm_release, oci_registry
from tests.support.manifests import namespace
from tests.support.offline import holder, rendered, source
from tests.support.waiting import eventually

PROGRAM = os.environ.get("KUSTOS_TEST_HELM_CONTROLLER", "")
HOME = "flux-system"

pytestmark = pytest.mark.skipif(not PROGRAM, reason="KUSTOS_TEST_HELM_CONTROLLER is not set")

CHART = chart_files(
    more={
        "crds/cart.yaml": CRD,
        "values.yaml": "replicas: 1\ngone: here\nnested: {kept: 1}",
        "templates/cart.yaml": "{apiVersion: shop.test/v1, kind: Cart, metadata: {name: '{{ .Release.Name }}'}}",
        "templates/hook.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: "
        "{name: '{{ .Release.Name }}-hook', annotations: {helm.sh/hook: post-install}}}",
        "templates/facts.yaml": "apiVersion: v1\nkind: ConfigMap\n"
        "metadata: {name: '{{ .Release.Name }}-facts'}\ndata:\n"
        "  word: yes\n  namespace: '{{ .Release.Namespace }}'\n  minor: '{{ .Capabilities.KubeVersion.Minor }}'\n"
        "  kinds: '{{ .Capabilities.APIVersions.Has `apps/v1/Deployment` }}'\n  version: '{{ .Chart.Version }}'\n"
        "  large: '{{ .Values.large }}'",
    }
)
ENTRIES = {
    "values.yaml": "{nested: {a: 1, b: 1}, flag: on}",
    "n": "07",
    "m": "-3",
    "q": "'7'",
    "l": "{a,1}",
    "t": "a,{b}\\",
}
PATCH = {"patch": "- {op: add, path: /metadata/labels, value: {patched: here}}", "target": {"kind": "ConfigMap"}}
RENDERERS = [{"kustomize": {"patches": [PATCH], "images": [{"name": "shop", "newName": "mirror/shop"}]}}]
PATCHED = {"postRenderers": RENDERERS, "commonMetadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}
RELEASES = {
    "plain": {},
    "a-name-that-is-long-enough-to-be-cut-short-by-the-controller": {"targetNamespace": "web"},
    "values": {
        "releaseName": "renamed",
        "values": {"gone": None, "nested": {"b": 2}, "large": 12345678901, "n": "inline"},
        "valuesFrom": [
            {"kind": "ConfigMap", "name": "v"},
            *({"kind": "ConfigMap", "name": "v", "valuesKey": key, "targetPath": key} for key in "nmq"),
            {"kind": "ConfigMap", "name": "v", "valuesKey": "l", "targetPath": r"x\.y[1].z"},
            {"kind": "Secret", "name": "s"},
            {"kind": "Secret", "name": "absent", "optional": True},
        ],
    },
    "placeholders": {
        "values": {"auth": {"user": "inline", "password": "inline"}, "items": [{"a": "inline"}], "short": []},
        "valuesFrom": [
            {"kind": "ConfigMap", "name": "v", "valuesKey": "m", "targetPath": path}
            for path in ("auth.user", "auth.password", "auth.new", "items[0].a", "short[1]")
        ],
    },
    "patched": PATCHED,
}
LITERAL = {"kind": "ConfigMap", "name": "v", "valuesKey": "t", "targetPath": "t", "literal": True}
# Older releases know no `literal`, and never post-render a hook.
COMMON = {name: spec | {"postRenderStrategy": "nohooks"} for name, spec in RELEASES.items()}
SINCE_1_6 = {"patched": PATCHED, "literal": {"valuesFrom": [LITERAL]}}


@pytest.fixture
def cluster(tmp_path):
    (tmp_path / "plane").mkdir()
    with ControlPlane(tmp_path / "plane", controller_manager=False) as plane, Api(plane, HOME) as api:
        install_crds(api, [*source_crds(), *other_flux_crds()])
        api.create(namespace(HOME))
        command = [PROGRAM, "--metrics-addr=0", f"--health-addr=127.0.0.1:{free_port()}"]
        environment = {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        controller = Child("helm-controller", command, tmp_path / "helm-controller.log", environment)
        yield plane, api
        controller.stop()
        print(controller.log.read_text()[-3000:])


def identity(obj):
    return obj["kind"], obj["metadata"]["name"]


def content(obj):
    return {key: value for key, value in obj.items() if key != "metadata"}


@pytest.mark.parametrize("releases", [COMMON, SINCE_1_6], ids=["common", "since_1_6"])
def test_each_object_is_what_helm_controller_installs(cluster, tmp_path, releases):
    plane, api = cluster
    (tmp_path / "charts").mkdir()
    with ChartRepository(tmp_path / "charts") as repository, oci_registry(tmp_path / "registry") as registry:
        repository.add(CHART)
        archive = repository.folder / "shop-1.0.0.tgz"
        digest = helm("push", archive, f"oci://{registry}", "--plain-http").split()[-1]
        common = {"chartRef": {"kind": "OCIRepository", "name": "shop"}}
        common["install"] = {"disableWait": True, "createNamespace": True}
        documents = [
            source("OCIRepository", "shop", url=f"oci://{registry}/shop", ref={"tag": "1.0.0"}, insecure=True),
            json.dumps(holder("ConfigMap", "v", **ENTRIES)),
            json.dumps(holder("Secret", "s", **{"values.yaml": "nested: {b: 3}"})),
            *(helm_release(name, **common, **spec) for name, spec in releases.items()),
        ]
        version = api.request("GET", "/version")["gitVersion"].partition("-")[0]
        flags = ("--helm-releases", "--show-secrets", f"--kube-version={version}")
        result = rendered(tmp_path / "repository", {"cluster/all.yaml": "\n---\n".join(documents)}, *flags)
        assert result.stderr == ""

        chart_source, *others = map(json.loads, documents)
        url, checksum = f"{repository.url}/{archive.name}", digest_of(archive.read_bytes())
        publish(api, api.create(chart_source), url=url, digest=checksum, revision=f"1.0.0@{digest}")
        installed = {}
        for obj in others:
            api.create(obj)
            if obj["kind"] == "HelmRelease":
                release = eventually(lambda obj=obj: deployed(api, obj["metadata"]["name"]))
                where = (release["name"], f"--namespace={HOME}", f"--kubeconfig={plane.kubeconfig}")
                texts = (helm("get", part, *where) for part in ("manifest", "hooks"))
                installed |= {identity(each): each for text in texts for each in load_all(text, "helm")}

    ours = {identity(each): each for each in json.loads(result.stdout)["items"][len(documents) :]}
    namespaces = {("Namespace", each["targetNamespace"]) for each in releases.values() if "targetNamespace" in each}
    assert ours.keys() - installed.keys() == {("CustomResourceDefinition", "carts.shop.test"), *namespaces}
    for (kind, name), expected in installed.items():
        metadata = ours[kind, name]["metadata"]
        assert content(ours[kind, name]) == content(expected)
        live = api.get(kind, name, metadata.get("namespace"))["metadata"]
        for part in ("namespace", "labels", "annotations"):
            assert metadata.get(part) == live.get(part), (kind, name, part)


def deployed(api, name):
    status = api.get("HelmRelease", name)["status"]
    assert status.get("history") and status["history"][0]["status"] == "deployed", status
    return status["history"][0]
