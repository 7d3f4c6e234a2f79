"""`kustos/drift`, and `kustos/plan`."""

import json

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.extensions.helpers import edit, maps, present, value_of
from tests.support.manifests import config_map, manifest
from tests.support.waiting import eventually

WATCH, REPORT, PLAN = {"kustos/drift": "watch"}, {"kustos/drift": "report"}, {"kustos/plan": "true"}


def test_watch_undoes_edits_and_deletions_against_what_was_last_applied(flux, api, shown):
    app = flux.deploy(maps("abc"))
    edit(api, "c")
    app.annotate(WATCH)
    eventually(lambda: value_of(api, "c") == "value")
    app.wait_ready()
    shown(app, "kustos/drift", "watch")

    app.source.commit({**maps("abc", "newer"), "broken.yaml": "a: ["})
    app.wait_reason("BuildFailed")
    edit(api, "a")
    api.delete("ConfigMap", "b")
    eventually(lambda: (value_of(api, "a"), value_of(api, "b")) == ("value", "value"))
    app.wait_event(f"ConfigMap/{flux.namespace}/b created", reason="DriftCorrected")


def test_watch_leaves_what_is_pruned_opted_out_ignored_or_suspended(flux, api):
    ignore = [{"paths": ["/data/key"], "target": {"name": "c"}}]
    app = flux.deploy(maps("abcde"), annotations=WATCH, ignore=ignore)
    app.source.commit(maps("abcd"))
    app.wait_ready()
    opt_out = {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}
    api.patch("ConfigMap", "b", {"metadata": opt_out, "data": {"key": "edited"}})
    edit(api, "c")
    edit(api, "d")
    eventually(lambda: value_of(api, "d") == "value")
    assert (present(api), value_of(api, "b"), value_of(api, "c")) == ("abcd", "edited", "edited")

    app.patch(suspend=True)
    app.wait_event(reason="Suspended")
    flux.deploy(maps("w"), name="witness", annotations=WATCH)
    edit(api, "a")
    edit(api, "w")
    eventually(lambda: value_of(api, "w") == "value")
    app.reconcile()
    assert value_of(api, "a") == "edited"


def test_watch_backs_off_from_a_rival_and_names_it(flux, api, shown):
    app = flux.deploy(maps("ab"), annotations=WATCH)
    for _ in range(3):
        edit(api, "a", manager="autoscaler")
        eventually(lambda: value_of(api, "a") == "value")
    app.wait_event("field manager autoscaler", reason="DriftContested")
    edit(api, "a", manager="autoscaler")
    edit(api, "b")
    eventually(lambda: value_of(api, "b") == "value")
    shown(app, "autoscaler")
    eventually(lambda: value_of(api, "a") == "value", what="a correction after the pause")


def test_report_tells_of_drift_and_leaves_it_until_a_new_revision(flux, api, shown):
    controller = flux.start_controller()
    app = flux.deploy(maps("ab"), annotations=REPORT)
    gauge = f'kustos_drifted_objects{{name="app",namespace="{flux.namespace}"}}'
    edit(api, "a")
    api.delete("ConfigMap", "b")
    controller.restart()
    app.wait_reason("DriftDetected", "a has drifted, changed by meddler", condition="Drifted")
    app.wait_event("b is missing", reason="DriftDetected")
    app.reconcile()
    assert (present(api), value_of(api, "a"), app.condition()["status"]) == ("a", "edited", "True")
    assert f"{gauge} 2.0" in controller.metrics()
    shown(app, "Drifted", "changed by meddler")

    app.source.commit(maps("abc"))
    app.wait_ready()
    assert (present(api), value_of(api, "a"), app.condition("Drifted")["status"]) == ("abc", "value", "False")
    assert f"{gauge} 0.0" in controller.metrics()

    app.patch(suspend=True)
    app.annotate({"kustos/drift": None})
    eventually(lambda: not app.condition("Drifted") and gauge not in controller.metrics())


def test_report_tells_of_objects_that_went_with_their_crd(flux, api):
    group = f"{flux.unique('x')}.example.com"
    files = {"all.yaml": [schemaless_crd("Widget", group), manifest(f"{group}/v1", "Widget", "w")]}
    app = flux.deploy(files, annotations=REPORT)
    api.delete("CustomResourceDefinition", f"widgets.{group}")
    api.wait_gone("CustomResourceDefinition", f"widgets.{group}")
    app.reconcile()
    assert f"Widget/{flux.namespace}/w is missing" in app.condition("Drifted")["message"]
    app.annotate({"kustos/drift": None})
    api.wait_for("CustomResourceDefinition", f"widgets.{group}")


def test_a_plan_for_each_revision_changes_nothing(flux, api, shown):
    def what_was_applied():
        # The change log counts the source's revisions even while none is applied. Its entries must stay.
        status = app.status
        metadata = status["history"][0]["metadata"]
        metadata["kustos/changes"] = json.loads(metadata["kustos/changes"])["entries"]
        return status | {"conditions": None}

    app = flux.deploy(maps("abc"))
    app.patch(suspend=True)
    app.annotate(PLAN)
    app.wait_reason("PlanSucceeded", "0 to create, 0 to change, 0 to prune", condition="Planned")
    before, status = api.list("ConfigMap"), what_was_applied()

    revision = app.source.commit(maps("a") | maps("bd", "newer"))
    headline, *lines = app.wait_reason("PlanSucceeded", revision, condition="Planned")["message"].splitlines()
    assert headline.endswith("1 to create, 1 to change, 1 to prune")
    outcomes = ("c would be deleted", "b would be configured", "d would be created")
    assert lines == [f"ConfigMap/{flux.namespace}/{each}" for each in outcomes]
    app.wait_event("d would be created", reason="PlanSucceeded")
    shown(app, "c would be deleted", "plan mode")
    app.annotate({"kustos/prune-limit": "0"})
    app.wait_reason("PlanSucceeded", "the prune would be held", condition="Planned")

    app.source.commit({"bad.yaml": config_map("bad", {"a b": "c"})})
    app.wait_reason("PlanFailed", "bad dry-run failed", condition="Planned")
    assert api.list("ConfigMap") == before
    assert what_was_applied() == status

    app.annotate({"kustos/plan": None})
    eventually(lambda: not app.condition("Planned"))


def test_a_plan_never_turns_into_an_apply(flux, api):
    app = flux.kustomization(flux.source(maps("a")), annotations=PLAN, suspend=True)
    app.wait_reason("PlanSucceeded", "1 to create", condition="Planned")
    app.patch(suspend=False)
    app.wait_reason("InvalidAnnotation", "needs spec.suspend")
    assert present(api) == ""
    app.annotate({"kustos/plan": None})
    app.wait_ready()
    assert (present(api), app.condition("Planned")) == ("a", {})
