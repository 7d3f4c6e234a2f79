"""The dashboard's queries and the alert rules, in a real Prometheus that scrapes the controller."""

import json
import os
import re
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from kustos.api.change_log import change_log
from kustos.diagnose.reader import as_kustomization
from kustos.localcluster.process import Child, free_port
from tests.cluster.cli.conftest import Kustos
from tests.cluster.preflight.helpers import as_if_applied
from tests.support.controller import Controller
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import config_map, secret
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[3]
RULES = ROOT / "monitoring" / "alerts.yaml"
PANELS = json.loads((ROOT / "monitoring" / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
OF_THE_SHADOW = [query for query in QUERIES if "kustos_shadow" in query]


class Prometheus:
    def __init__(self, folder, controller, rules, labels):
        self.rules = yaml.safe_load(rules.read_text())["groups"][0]["rules"]
        target = {"targets": [f"127.0.0.1:{controller.metrics_port}"], "labels": labels}
        scrape = {"job_name": "kustos", "static_configs": [target]}
        every = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config = folder / "prometheus.json"
        config.write_text(json.dumps({"global": every, "rule_files": [str(rules)], "scrape_configs": [scrape]}))
        self._address = f"127.0.0.1:{free_port()}"
        flags = [
            f"--config.file={config}",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self._address}",
        ]
        self.child = Child("Prometheus", ["prometheus", *flags], folder / "prometheus.log", dict(os.environ))

    def get(self, route, **parameters):
        try:
            with build_opener(ProxyHandler({})).open(
                f"http://{self._address}/api/v1/{route}?{urlencode(parameters)}"
            ) as reply:
                return json.load(reply)["data"]
        except OSError as error:
            raise AssertionError(f"{route} {parameters}: {error}") from None

    def query(self, expression):
        return self.get("query", query=expression.replace("$__rate_interval", "1m"))["result"]

    def alerts(self, *expected):
        """Waits for these alerts to be pending or firing, and returns the summaries of all that are."""

        def active():
            rules = self.get("rules")["groups"][0]["rules"]
            assert [rule["health"] for rule in rules] == ["ok"] * len(self.rules)
            summaries = {rule["name"]: alert["annotations"]["summary"] for rule in rules for alert in rule["alerts"]}
            assert set(expected) <= summaries.keys()
            return summaries

        return eventually(active)

    def check(self, queries):
        """Each query must find data, and each metric that a rule reads must exist."""
        metrics = [name for rule in self.rules for name in re.findall(r"\b(?:kustos|workqueue)_\w+", rule["expr"])]
        for query in [*queries, *metrics]:
            eventually(lambda query=query: self.query(query), what=query)

    def close(self):
        self.child.stop(0)


@pytest.fixture
def proxy(plane, tmp_path_factory):
    with FaultProxy(plane, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def prometheus(flux, proxy, receiver, tmp_path):
    controller = flux.start_controller(
        f"--events-addr={receiver.url}", "--audit-interval=2s", kubeconfig=proxy.kubeconfig
    )
    # As Flux's PodMonitor does, which moves the Kustomization's namespace to `exported_namespace`.
    with closing(Prometheus(tmp_path, controller, RULES, {"namespace": "flux-system"})) as prometheus:
        yield prometheus


def test_every_query_finds_data_and_the_rules_notice_trouble(flux, api, proxy, receiver, prometheus):
    guarded = flux.deploy(
        {"a.yaml": config_map("a"), "b.yaml": config_map("b")}, annotations={"kustos/prune-limit": "0"}
    )
    guarded.source.update({"b.yaml": None})
    pinned = flux.deploy({"d.yaml": config_map("d")}, name="pinned", annotations={"kustos/keep-revisions": "2"})
    pinned.annotate({"kustos/pin": change_log(as_kustomization(pinned.get())).newest.kept})
    reporting = flux.deploy(
        {"c.yaml": config_map("c", {"key": "a"})}, name="reporting", annotations={"kustos/drift": "report"}
    )
    eventually(lambda: prometheus.query('kustos_audit_repairs_total{kind="ConfigMap"} == 0'))
    with proxy.lose_events(plural="configmaps"):
        api.patch("ConfigMap", "c", {"data": {"key": "by hand"}})
        eventually(lambda: prometheus.query("kustos_audit_repairs_total > 0"), what="an audit to repair the watch")
    receiver.statuses.append(400)  # The very first loss must raise the alert.
    reporting.reconcile()

    prometheus.check(query for query in QUERIES if query not in OF_THE_SHADOW)
    summaries = prometheus.alerts(
        "KustosPruneAwaitsApproval", "KustosStillPinned", "KustosObjectsDrifted", "KustosEventsDropped"
    )
    assert f"Kustomization {flux.namespace}/app holds 1 " in summaries["KustosPruneAwaitsApproval"]
    assert not {"KustosEventLoopStalled", "KustosDriftContested"} & summaries.keys()
    (pins,) = (query for query in QUERIES if "kustos_pinned" in query)
    assert [each["metric"] for each in prometheus.query(pins)] == [{"namespace": flux.namespace, "name": "pinned"}]
    pinned.annotate({"kustos/pin": None})
    eventually(lambda: not prometheus.query(pins))


def test_the_shadows_queries_and_rules(flux, api, plane, shared_controller, tmp_path):
    shared_controller.kill()
    installed = yaml.safe_load_all(Kustos(plane.kubeconfig)("install", "--shadow").stdout)
    rules = tmp_path / "rules.json"
    rules.write_text(json.dumps(next(each["spec"] for each in installed if each["kind"] == "PrometheusRule")))
    source = flux.source({"a.yaml": config_map("a", {"key": "ours"})})
    api.create(flux.manifest(source))
    as_if_applied(api, "app", source.revision, [config_map("a", {"key": "theirs"})])
    sealed = flux.source(
        {"a.yaml": encrypt_manifest(secret("a", {"a": "b"}), age=AgeKey.generate().recipient)}, name="b"
    )
    api.create(flux.manifest(sealed, name="keyless", decryption={"provider": "sops"}))
    as_if_applied(api, "keyless", sealed.revision)

    shadow = Controller(tmp_path / "shadow", plane.controller_kubeconfig, ["--shadow"])
    with closing(Prometheus(tmp_path, shadow, rules, {})) as prometheus, ExitStack() as stack:
        stack.callback(shadow.start().kill)
        eventually(lambda: prometheus.query("kustos_shadow_comparisons_total >= 2"))
        # A difference counts once another reconciliation has left it in place.
        revision = source.update({})
        as_if_applied(api, "app", revision, [config_map("a", {"key": "theirs"})])
        as_if_applied(api, "keyless", sealed.update({}))
        prometheus.check(OF_THE_SHADOW)
        summaries = prometheus.alerts("KustosShadowDisagrees", "KustosShadowCannotCheck")
        assert f"{flux.namespace}/app" in summaries["KustosShadowDisagrees"]
