"""`kustos/substitute: typed`, `--allow-kustomize-plugin` and `--enable-helm`."""

import sys

from tests.support.manifests import config_map, manifest
from tests.support.waiting import TIMEOUT, eventually

TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: typed}
immutable: ${frozen}
data:
  number: "${number}"
  word: '${word}'
  lines: |
    ${lines}
  hostile: "${hostile}"
"""
VARIABLES = {"number": "004", "word": "yes", "lines": "one\n  two", "hostile": 'x", added: "y\nmore: z'}

FUNCTION = f"""#!{sys.executable}
import json, os, uuid
data = {{"run": uuid.uuid4().hex, "environment": " ".join(os.environ), "beside": open("beside.txt").read()}}
print(json.dumps({{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "made"}}, "data": data}}))
"""

CHART = {
    "kustomization.yaml": "helmCharts: [{name: hello, releaseName: greeting, valuesInline: {who: world}}]",
    "charts/hello/Chart.yaml": "{apiVersion: v2, name: hello, version: 1.0.0}",
    "charts/hello/values.yaml": "who: nobody",
    "charts/hello/templates/map.yaml": (
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n"
        "  namespace: {{ .Release.Namespace }}\n"
        "data:\n  who: {{ .Values.who }}\n  run: r{{ uuidv4 }}\n"
    ),
}


def calling(program):
    annotations = {"config.kubernetes.io/function": f"exec: {{path: {program}}}"}
    return {
        "kustomization.yaml": "generators: [function.yaml]",
        "function.yaml": manifest("example.com/v1", "Function", "function", annotations=annotations),
        "beside.txt": "from the source",
        "own": FUNCTION,
    }


def test_typed_substitution_keeps_quoted_variables_strings(flux, api, shown):
    api.create(config_map("variables", VARIABLES | {"frozen": "false"}))
    post_build = {"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]}
    app = flux.kustomization(flux.source({"typed.yaml": TEMPLATE}), postBuild=post_build)
    app.wait(lambda _: app.condition().get("status") == "False")
    app.annotate({"kustos/substitute": "typed"})
    app.wait_ready()
    applied = api.get("ConfigMap", "typed")
    assert (applied["data"], applied["immutable"]) == (VARIABLES | {"lines": "one\n  two\n"}, False)
    shown(app, "kustos/substitute", "typed")


def test_plugins_and_helm_are_off_by_default(flux, shown):
    plugin = flux.kustomization(flux.source(calling("listed"), name="plugin"), name="plugin")
    chart = flux.kustomization(flux.source(CHART, name="chart"), name="chart")
    for ks, flag in ((plugin, "--allow-kustomize-plugin"), (chart, "--enable-helm")):
        ks.wait_reason("BuildFailed", flag)
        shown(ks, flag)


def test_listed_plugins_and_helm_run_afresh_each_time_within_limits(flux, api, tmp_path):
    for name, text in (("listed", FUNCTION), ("slow", "#!/bin/sh\nexec sleep 600\n")):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    flags = [f"--allow-kustomize-plugin={name}={tmp_path / name}" for name in ("listed", "slow")]
    flux.start_controller(*flags, "--enable-helm", env={"CLOUD_TOKEN": "hunter2"})
    slow = flux.kustomization(flux.source(calling("slow"), name="slow"), name="slow", timeout="30s")
    plugin = flux.deploy(calling("listed"), name="plugin", interval="1s", timeout="1m")
    chart = flux.deploy(CHART, name="chart", interval="1s", timeout="1m")
    own = flux.kustomization(flux.source(calling("./own"), name="own"), name="own")

    made, greeting = (api.get("ConfigMap", name)["data"] for name in ("made", "greeting"))
    assert (made["beside"], greeting["who"]) == ("from the source", "world")
    assert "CLOUD_TOKEN" not in made["environment"]
    eventually(lambda: api.get("ConfigMap", "made")["data"]["run"] != made["run"])
    eventually(lambda: api.get("ConfigMap", "greeting")["data"]["run"] != greeting["run"])
    plugin.patch(suspend=True)
    chart.patch(suspend=True)
    own.wait_reason("BuildFailed", "the function ./own is not allowed")
    slow.wait_reason("BuildFailed", "30s", timeout=30 + TIMEOUT)
