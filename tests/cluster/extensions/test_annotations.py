"""What holds for every `kustos/` annotation, and for a stage with several invalid objects."""

from tests.cluster.extensions.helpers import maps, present
from tests.support.manifests import config_map, deployment, service

BAD = {
    "kustos/drift": "Watch",
    "kustos/plan": "yes",
    "kustos/prune-limit": "ten",
    "kustos/depends-on": "ConfigMap/a",
    "kustos/wait-for": "deployments",
    "kustos/windows": "0 9 * * * 1h Mars/Olympus",
    "kustos/substitute": "strict",
    "kustos/limit-to-namespace": "True",
    "kustos/prune-limt": "1",
}


def test_a_bad_value_or_key_stops_it_until_it_is_mended(flux, api, shown):
    app = flux.deploy(maps("a"))
    bystander = flux.deploy(maps("z"), name="bystander")
    previous = {}
    for number, (key, value) in enumerate(BAD.items()):
        app.annotate(previous | {key: value})
        app.wait_reason("InvalidAnnotation", f"annotation {key}", condition="Stalled")
        app.source.commit(maps("b", str(number)))
        previous = {key: None}
    assert app.reconcile()["status"]["lastAppliedRevision"] != app.source.revision
    bystander.source.commit(maps("y"))
    bystander.wait_ready()
    assert present(api) == "ay"
    shown(app, "did you mean kustos/prune-limit?")

    app.annotate(previous)
    app.wait_ready()
    assert (present(api), app.condition("Stalled")) == ("by", {})


def test_a_bad_annotation_stops_a_finalization(flux, api, shown):
    app = flux.deploy(maps("ab"))
    app.annotate({"kustos/prune-limit": "1 object"})
    app.wait_reason("InvalidAnnotation")
    app.delete(wait=False)
    app.wait_reason("InvalidAnnotation")
    shown(app, "Failed", "1 object")
    assert present(api) == "ab"
    app.annotate({"kustos/prune-limit": "2"})
    api.wait_gone("Kustomization.kustomize.toolkit.fluxcd.io", "app")
    assert present(api) == ""


def test_an_edit_does_not_wait_for_a_health_check(flux):
    app = flux.kustomization(
        flux.source({"web.yaml": deployment("web")}), annotations={"kustos/wait-for": "Deployment"}
    )
    app.wait_reason("Progressing", condition="Healthy")
    app.annotate({"kustos/wait-for": None})
    app.wait_ready()


def test_all_invalid_objects_of_a_stage_are_reported_at_once(flux, api, shown):
    bad = [config_map("bad-key", {"a b": "c"}), service("bad-port", 70000), deployment("bad-count", replicas=-1)]
    app = flux.kustomization(flux.source({"bad.yaml": bad, **maps("a")}))
    lines = app.wait_reason("ReconciliationFailed")["message"].splitlines()
    names = [f"{each['kind']}/{flux.namespace}/{each['metadata']['name']}" for each in bad]
    assert [line.split()[0] for line in lines] == sorted(names)
    assert present(api) == ""
    shown(app, *names)
