"""The dashboard's queries and the alert rules, in a real Prometheus that scrapes the controller."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from kustos.localcluster.process import Child, free_port
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import config_map
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[3]
RULES = ROOT / "monitoring" / "alerts.yaml"
PANELS = json.loads((ROOT / "monitoring" / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
ALERTS = {rule["alert"]: rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}


class Prometheus:
    def __init__(self, folder, target_port):
        scrape = {"job_name": "kustos", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
        every = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config = folder / "prometheus.json"
        config.write_text(json.dumps({"global": every, "rule_files": [str(RULES)], "scrape_configs": [scrape]}))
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


@pytest.fixture
def proxy(plane, tmp_path_factory):
    with FaultProxy(plane, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture
def prometheus(flux, proxy, receiver, tmp_path):
    controller = flux.start_controller(
        f"--events-addr={receiver.url}", "--audit-interval=2s", kubeconfig=proxy.kubeconfig
    )
    prometheus = Prometheus(tmp_path, controller.metrics_port)
    yield prometheus
    prometheus.child.stop(0)


def test_every_query_finds_data_and_the_rules_notice_trouble(flux, api, proxy, receiver, prometheus):
    receiver.statuses += [400] * 100
    guarded = flux.deploy(
        {"a.yaml": config_map("a"), "b.yaml": config_map("b")}, annotations={"kustos/prune-limit": "0"}
    )
    guarded.source.update({"b.yaml": None})
    reporting = flux.deploy(
        {"c.yaml": config_map("c", {"key": "a"})}, name="reporting", annotations={"kustos/drift": "report"}
    )
    with proxy.lose_events(plural="configmaps"):
        api.patch("ConfigMap", "c", {"data": {"key": "by hand"}})
        eventually(lambda: prometheus.query("kustos_audit_repairs_total"), what="an audit to repair the watch")
    reporting.reconcile()

    for query in QUERIES:
        eventually(lambda query=query: prometheus.query(query), what=query)
    for name, expression in ALERTS.items():
        for metric in re.findall(r"\b(?:kustos|workqueue)_\w+", expression):
            assert prometheus.query(metric), f"{name} reads {metric}, which the controller does not export"

    def active():
        guarded.reconcile()  # Each reconciliation loses another event.
        rules = prometheus.get("rules")["groups"][0]["rules"]
        assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(ALERTS, "ok")
        summaries = {rule["name"]: alert["annotations"]["summary"] for rule in rules for alert in rule["alerts"]}
        assert {"KustosPruneAwaitsApproval", "KustosObjectsDrifted", "KustosEventsDropped"} <= summaries.keys()
        return summaries

    summaries = eventually(active)
    assert summaries["KustosPruneAwaitsApproval"] == "The prune limit of Kustomization app holds 1 objects."
    assert not {"KustosEventLoopStalled", "KustosDriftContested"} & summaries.keys()
