"""A new revision ends a health wait, but never an apply."""

from tests.cluster.guarantees.helpers import config_maps
from tests.support.manifests import deployment


def web(image):
    return {"web.yaml": deployment("web", image)}


def test_each_commit_ends_the_wait_and_the_last_runs_once(flux, api):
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
    flux.deploy(config_maps("witness"), name="witness").reconcile()
    assert app.status["history"][0]["totalReconciliations"] == 1
    assert api.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["image"] == "app:5"


def test_a_commit_during_an_apply_lets_it_finish_and_skips_the_wait(flux, api, proxy):
    with proxy.delay(plural="deployments", mutates=True) as fault:
        app = flux.kustomization(flux.source(web("app:0")), wait=True, timeout="10m")
        fault.wait_hit()
        app.source.commit(config_maps("a"))
    app.wait_ready()
    assert (api.names("Deployment"), app.inventory_names) == (set(), {"ConfigMap/a"})
    assert app.status["history"][0]["totalReconciliations"] == 1
