"""`get`, `graph` and `tree`, and the habits that all commands share."""

import os
import pty
import socket
import subprocess
import sys

import pytest
import yaml

from tests.support.manifests import config_map, deployment, manifest, service_account
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity

KUSTOS = [sys.executable, "-m", "kustos"]


def columns(text):
    return [line.split()[:3] for line in text.splitlines()]


def test_get_lists_by_namespace_label_and_name(flux, kustos):
    other = flux.new_namespace("other")
    app = flux.deploy({"a.yaml": config_map("a")}, labels={"tier": "web"})
    flux.kustomization(app.source, name="paused", namespace=other, suspend=True)
    revision = app.source.revision[: len("main@sha1:") + 8]

    assert columns(kustos("get").stdout) == [["NAME", "STATE", "REVISION"], ["app", "Ready", revision]]
    assert columns(kustos("get", "-n", other).stdout)[1:] == [["paused", "Suspended", "-"]]
    assert sorted(columns(kustos("get", "-A").stdout)[1:]) == [
        [flux.namespace, "app", "Ready"],
        [other, "paused", "Suspended"],
    ]
    name = kustos("get", "-A", "-l", "tier=web", "-o", "name").stdout.strip()
    assert name == "kustomization.kustomize.toolkit.fluxcd.io/app"
    assert f"GitRepository/{flux.namespace}/app" in kustos("get", name, "-o", "wide").stdout
    assert kustos.json("get", f"{other}/paused")["spec"]["suspend"] is True
    listed = yaml.safe_load(kustos("get", "-o", "yaml").stdout)
    assert listed["kind"] == "List"
    assert [item["status"]["lastAppliedRevision"] for item in listed["items"]] == [app.source.revision]

    empty = kustos("get", "-n", "default")
    assert (empty.stdout, empty.stderr) == ("", "No Kustomizations in namespace default; -A looks in all.\n")
    assert kustos.error("get", "paused").endswith(f"not found in namespace {flux.namespace}; try -n {other}")


def test_refusals_are_one_line(api, kustos, kustos_as):
    api.create(service_account("nobody"))
    nobody = kustos_as(api.service_account_token("nobody"))
    assert "is forbidden" in nobody.error("get")
    assert nobody.error("ui").endswith("name one namespace with -n")
    assert "does not accept your credentials" in kustos_as("wrong").error("why", "app")
    assert "there is no context 'absent'" in kustos.error("tree", "app", "--context", "absent")
    assert "invalid name" in kustos.error("why", "..")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in kustos.error("ui", "--port", taken.getsockname()[1])


def test_a_cluster_without_flux_is_named_as_such(kustos, remote_plane):
    assert "is Flux installed" in kustos.error("get", "--kubeconfig", remote_plane.kubeconfig)


def on_a_terminal(arguments, env):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with os.fdopen(ours, "rb", buffering=0) as screen:
        subprocess.run([*KUSTOS, *arguments], stdout=theirs, env=inherited | {"TERM": "xterm"} | env, check=True)
        os.close(theirs)
        return screen.read(65536)


def test_colour_needs_a_terminal_and_yields_to_no_color(flux, api, kustos):
    api.create(flux.manifest(flux.source(), suspend=True))
    env = {"KUBECONFIG": str(kustos.kubeconfig)}
    assert b"\x1b[36mSuspended" in on_a_terminal(["get"], env)
    assert b"\x1b" not in on_a_terminal(["get"], env | {"NO_COLOR": "1"})
    assert "\x1b" not in kustos("get").stdout


def test_completion_offers_names_namespaces_and_contexts(flux, api, kustos):
    source = flux.source()
    for name in ("apps", "infra"):
        api.create(flux.manifest(source, name=name, suspend=True))
    assert kustos.complete("why", "a") == ["apps"]
    assert kustos.complete("why", "-n", "default", "") == []
    assert kustos.complete("suspend", f"{flux.namespace}/i") == [f"{flux.namespace}/infra"]
    assert kustos.complete("get", "-n", "kube-s") == ["kube-system"]
    assert kustos.complete("get", "--context", "") == [yaml.safe_load(kustos.kubeconfig.read_text())["current-context"]]
    assert kustos.complete("why", "--context", "absent", "") == []


def test_watch_prints_each_change(flux, api, kustos, tmp_path):
    source, output = flux.source(), tmp_path / "output"
    api.create(flux.manifest(source, name="first", suspend=True))
    command = [*KUSTOS, "get", "-w", "--kubeconfig", kustos.kubeconfig]
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            eventually(lambda: "first" in output.read_text())
            second = flux.kustomization(source, name="second", suspend=True)
            eventually(lambda: ["second", "Suspended", "-"] in columns(output.read_text()))
            second.delete()
            eventually(lambda: ["second", "Deleted", "-"] in columns(output.read_text()))
        finally:
            process.terminate()


def test_graph_follows_dependencies_across_namespaces(flux, api, kustos):
    other, source, here = flux.new_namespace("other"), flux.source(), flux.namespace
    api.create(flux.manifest(source, name="infra", namespace=other, suspend=True))
    needs = [{"name": "infra", "namespace": other}, {"name": "typo"}]
    api.create(flux.manifest(source, name="apps", dependsOn=needs, suspend=True))
    api.create(flux.manifest(source, name="alone", suspend=True))

    assert {node["id"]: node["state"] for node in kustos.json("graph", "apps")["nodes"]} == {
        f"{other}/infra": "Suspended",
        f"{here}/apps": "Suspended",
        f"{here}/typo": "NotFound",
    }
    assert f'"{other}/infra" -> "{here}/apps";' in kustos("graph", "-o", "dot").stdout
    mermaid = kustos("graph").stdout
    assert mermaid.startswith("flowchart LR\n")
    assert f"{here}/alone" in mermaid
    assert mermaid.count("-->") == 2


def states(node):
    return {f"{each['kind']}/{each['name']}": each["state"] for each in node["objects"]}


def test_tree_shows_health_and_opens_nested_kustomizations(flux, api, kustos):
    inner = flux.source({"maps.yaml": [config_map(f"map-{index}") for index in range(25)]}, name="inner")
    outer = flux.source(name="outer")
    itself, nested = flux.manifest(outer, name="root"), flux.manifest(inner, name="nested")
    outer.commit({"all.yaml": [deployment("web"), deployment("db"), itself, nested]})
    flux.kustomization(outer, name="root").wait_ready()
    eventually(lambda: "Ready" in kustos("get", "nested").stdout)
    api.roll_out("db")
    api.delete("ConfigMap", "map-7")

    tree = kustos.json("tree", "root")
    assert states(tree) == {
        "Deployment/db": "Current",
        "Deployment/web": "InProgress",
        "Kustomization/nested": "Ready",
        "Kustomization/root": "Current",
    }
    maps = states(tree["objects"][2])
    assert maps.pop("ConfigMap/map-7") == "NotFound"
    assert list(maps.values()) == ["Current"] * 24
    assert f"│   └── ConfigMap/{flux.namespace}/map-9" in kustos("tree", "root").stdout


def test_tree_uses_the_kustomizations_own_health_rules(flux, api, kustos, kustos_as):
    rules = [{"apiVersion": "v1", "kind": "ConfigMap", "current": "data.key == 'done'"}]
    flux.deploy({"a.yaml": config_map("a")}, healthCheckExprs=rules)
    assert states(kustos.json("tree", "app")) == {"ConfigMap/a": "InProgress"}

    api.create(service_account("viewer"))
    rule = {"apiGroups": ["kustomize.toolkit.fluxcd.io"], "resources": ["kustomizations"], "verbs": ["get"]}
    api.create(manifest("rbac.authorization.k8s.io/v1", "Role", "viewer", {"rules": [rule]}))
    binding = {
        "roleRef": {"kind": "Role", "name": "viewer"},
        "subjects": [{"kind": "ServiceAccount", "name": "viewer", "namespace": flux.namespace}],
    }
    api.create(manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "viewer", binding))
    viewer = kustos_as(api.service_account_token("viewer"))
    assert eventually(lambda: states(viewer.json("tree", "app"))) == {"ConfigMap/a": "Unknown"}
    assert "is Ready" in viewer("why", "app").stdout


def test_tree_reads_a_remote_cluster_and_not_the_local_one(flux, api, remote_api, kustos):
    api.create(manifest("v1", "Secret", "remote", {"stringData": {"value": remote_api.plane.kubeconfig_text()}}))
    flux.deploy({"a.yaml": config_map("a")}, kubeConfig={"secretRef": {"name": "remote"}})
    assert states(kustos.json("tree", "app")) == {"ConfigMap/a": "Current"}
    api.delete("Secret", "remote")
    assert states(kustos.json("tree", "app")) == {"ConfigMap/a": "Unknown"}
