"""Cancelled health checks, new kinds, long messages and the pace of failures."""

import itertools
import time

from kustos.sandbox.crds import schemaless_crd
from tests.cluster.guarantees.helpers import child, config_maps, custom
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment
from tests.support.waiting import consistently, eventually


def web(image):
    return {"web.yaml": deployment("web", image)}


class Test03CancelledHealthChecks:
    def test_each_commit_ends_the_wait_and_the_last_runs_once(self, flux, api):
        app = flux.kustomization(flux.source(web("app:0")), wait=True, timeout="10m")
        for number in (1, 2):
            app.wait_reason("Progressing", app.source.revision, condition="Healthy")
            app.source.commit(web(f"app:{number}"))
        app.wait_reason("Progressing", app.source.revision, condition="Healthy")
        for number in (3, 4, 5):
            app.source.commit(web(f"app:{number}"))
        app.wait_reason("Progressing", app.source.revision, condition="Healthy")
        api.roll_out("web")
        app.wait_ready()
        app.wait_event("Health checks canceled")
        consistently(lambda: app.status["history"][0]["totalReconciliations"] == 1)
        assert api.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:5"

    def test_a_commit_during_an_apply_lets_it_finish_and_skips_the_wait(self, flux, api, proxy):
        with proxy.delay(plural="deployments", mutates=True) as fault:
            app = flux.kustomization(flux.source(web("app:0")), wait=True, timeout="10m")
            fault.wait_hit()
            app.source.commit(config_maps("a"))
        app.wait_ready()
        assert (api.names("Deployment"), app.inventory_names) == (set(), {"ConfigMap/a"})
        assert app.status["history"][0]["totalReconciliations"] == 1


class Test04NewKinds:
    def test_a_health_check_finds_a_kind_added_to_a_known_group(self, flux, api):
        group = f"{flux.namespace}.example.com"
        api.install_crd(schemaless_crd("Widget", group))
        checks = [{"apiVersion": f"{group}/v1", "kind": "Gadget", "name": "g", "namespace": flux.namespace}]
        files = {"w.yaml": custom(group, "Widget", "w")}
        app = flux.kustomization(flux.source(files), healthChecks=checks, timeout="10m", retryInterval="2s")
        app.wait(lambda obj: any(each["type"] == "Healthy" for each in obj["status"]["conditions"]))
        api.install_crd(schemaless_crd("Gadget", group))
        api.create(custom(group, "Gadget", "g"))
        app.wait_ready()

    def test_a_commit_adds_a_kind_to_a_known_group_and_waits_for_it(self, flux):
        group = f"{flux.namespace}.example.com"

        def files(kind):
            return {f"{kind}.yaml": [schemaless_crd(kind, group), custom(group, kind, "x")]}

        app = flux.deploy(files("Widget"), wait=True)
        app.source.update(files("Gadget"))
        app.wait_ready()
        assert {"Widget/x", "Gadget/x"} < app.inventory_names

    def test_many_objects_of_a_missing_kind_cost_few_discoveries(self, flux, proxy):
        flux.use_controller()
        start, objects = time.monotonic(), [custom("absent.example.com", "Widget", f"w{n}") for n in range(60)]
        flux.kustomization(flux.source({"w.yaml": objects})).wait_reason("ReconciliationFailed", "no matches for kind")
        assert len(proxy.seen(start, path="/apis")) <= 5


class Test05LongMessages:
    def test_a_huge_value_hides_neither_the_object_nor_the_cause(self, flux):
        app = flux.kustomization(flux.source({"a.yaml": config_map("a", labels={"big": "x" * 40_000})}))
        message = app.wait_reason("ReconciliationFailed")["message"]
        assert message.startswith(f"ConfigMap/{flux.namespace}/a dry-run failed")
        assert "must be no more than 63" in message
        assert len(message) <= 32_768

    def test_many_failures_in_wide_characters_are_cut(self, flux):
        objects = [config_map(f"c{number}", {"é" * 500: "x"}) for number in range(40)]
        app = flux.kustomization(flux.source({"a.yaml": objects}))
        message = app.wait_reason("ReconciliationFailed")["message"]
        assert "dry-run failed" in message[:100]
        assert len(message.encode()) <= 32_768

    def test_a_broken_connection_is_named(self, flux, proxy):
        proxy.lose_reply(plural="configmaps", name="a")
        app = flux.kustomization(flux.source(config_maps("a")))
        message = app.wait_reason("ReconciliationFailed")["message"]
        assert "/configmaps/a" in message
        assert not message.endswith((":", " "))


class Test06PaceOfFailures:
    def test_failures_of_every_step_wait_for_the_retry_interval(self, flux, proxy, alerts):
        pruning = flux.deploy(config_maps("a", "b"), name="prune")
        proxy.refuse(403, verb="delete", plural="configmaps")
        pruning.source.commit(config_maps("a"))
        failing = {
            "path": flux.kustomization(flux.source(config_maps("c"), name="path"), name="path", path="gone"),
            "build": flux.kustomization(flux.source({"a.yaml": "a: ["}, name="build"), name="build"),
            "apply": flux.kustomization(flux.source({"a.yaml": config_map("A_")}, name="apply"), name="apply"),
            "prune": pruning,
        }
        eventually(lambda: all(map(alerts, failing)), what="an alert from each")
        consistently(lambda: len(alerts()) == len(failing), 3)

    def test_retries_come_at_the_retry_interval(self, flux, proxy):
        flux.kustomization(flux.source({"a.yaml": config_map("a", {"?": ""})}), retryInterval="1s")
        eventually(lambda: len(proxy.seen(dry_run=True)) >= 3)
        assert all(b.at - a.at >= 0.9 for a, b in itertools.pairwise(proxy.seen(dry_run=True)))

    def test_early_retries_of_a_passing_fault_do_not_alert(self, flux, proxy, alerts):
        fault = proxy.refuse(504, plural="configmaps", dry_run=True, times=2)
        flux.deploy(config_maps("a"))
        eventually(alerts)
        assert (fault.hits, len(alerts())) == (2, 1)

    def test_a_folder_removed_with_its_kustomization_gives_no_error(self, flux, api, proxy, alerts):
        source = flux.source()
        kept = config_maps("kept", folder="fleet")
        files = {f"fleet/{name}.yaml": flux.manifest(source, name=name, path=name) for name in "ab"}
        source.commit(kept | files | config_maps("a", folder="a") | config_maps("b", folder="b"))
        parent = flux.kustomization(source, name="parent", path="fleet")
        for name in "ab":
            child(api, name, source).wait_ready()
        parent.wait_ready()
        # The children see the commit before the parent has deleted them.
        with proxy.delay(verb="delete", plural="kustomizations") as fault:
            source.commit(kept)
            fault.wait_hit()
            consistently(lambda: not alerts(), 1.5, "no alert")
        eventually(lambda: (api.names(KIND), api.names("ConfigMap")) == ({"parent"}, {"kept"}))
        assert alerts() == flux.controller.logs(level="error") == []
