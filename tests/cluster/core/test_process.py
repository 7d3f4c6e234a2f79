"""Starting the controller, and starting it again."""

import pytest

from tests.support.manifests import config_map
from tests.support.waiting import eventually

FILES = {"a.yaml": config_map("a")}


def test_the_kubeconfig_flag_outranks_the_variable(flux, tmp_path):
    flags = [f"--kubeconfig={flux.plane.kubeconfig}", "--concurrent=1", "--log-level=error"]
    controller = flux.start_controller(*flags, kubeconfig=tmp_path / "missing")
    flux.deploy(FILES)
    assert controller.logs(level="info") == []


@pytest.mark.parity
def test_the_probes_metrics_and_log_tell_of_a_run(flux):
    app = flux.deploy(FILES)
    controller = flux.controller
    assert (controller.probe("/healthz"), controller.probe("/readyz")) == (200, 200)
    eventually(lambda: f'name="app",namespace="{flux.namespace}"' in controller.metrics())
    eventually(lambda: controller.logs(level="info", name=app.name, namespace=app.namespace))


@pytest.mark.parity
def test_what_happened_while_it_was_down_is_caught_up_on(flux, api):
    changed = flux.deploy(FILES, name="changed")
    deleted = flux.deploy({"d.yaml": config_map("d")}, name="deleted")
    controller = flux.controller
    controller.kill()

    changed.source.commit({"b.yaml": config_map("b")})
    deleted.delete(wait=False)
    controller.start()
    changed.wait_ready()
    api.wait_gone("Kustomization", "deleted")
    assert api.names("ConfigMap") == {"b"}
