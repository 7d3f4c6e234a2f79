"""`kustos/limit-to-namespace`."""

from tests.cluster.extensions.helpers import maps, present
from tests.support.kustomization import Kustomization
from tests.support.manifests import config_map, namespace
from tests.support.waiting import eventually

KEY = "kustos/limit-to-namespace"
LIMITED = {KEY: "true"}
FLUX = "kustomize.toolkit.fluxcd.io"


def limit_of(ks):
    return ks.get()["metadata"].get("annotations", {}).get(KEY)


def test_everything_outside_is_refused_by_name_however_it_is_written(flux, api, shown):
    other = flux.new_namespace("other")
    outside = [
        config_map("b", namespace=other),
        {"apiVersion": "v1", "kind": "List", "items": [config_map("c", namespace=other)]},
        config_map("d", namespace="${where}"),
        config_map("e", namespace=other, annotations={f"{FLUX}/force": "enabled", f"{FLUX}/ssa": "IfNotPresent"}),
        namespace(flux.unique("new"), namespace=flux.namespace),
    ]
    source = flux.source({**maps("a"), **{f"outside-{n}.yaml": each for n, each in enumerate(outside)}})
    app = flux.kustomization(
        source, annotations=LIMITED, targetNamespace=None, postBuild={"substitute": {"where": other}}
    )
    message = app.wait_reason("ReconciliationFailed", KEY)["message"]
    for name in "bcde":
        assert f"ConfigMap/{other}/{name} is refused: it is in another namespace" in message
    assert f"{flux.unique('new')} is refused: it is cluster-scoped" in message
    assert present(api) + present(api, other) == ""
    shown(app, f"ConfigMap/{other}/b is refused", f"Confined to the namespace {flux.namespace}")

    source.commit({**maps("a"), "twin.yaml": config_map("${twin:=a}", namespace=flux.namespace)})
    app.wait_reason("ReconciliationFailed", "it is there twice")
    source.commit(maps("a"))
    app.wait_ready()
    assert present(api) == "a"


def test_the_target_namespace_is_the_limit(flux, api):
    other = flux.new_namespace("other")
    flux.deploy({"a.yaml": config_map("a", namespace=flux.namespace)}, annotations=LIMITED, targetNamespace=other)
    assert (present(api), present(api, other)) == ("", "a")


def test_nested_kustomizations_inherit_the_limit_and_cannot_shed_it(flux, api):
    other, source = flux.new_namespace("other"), flux.source()

    def nested(name, **options):
        return flux.manifest(source, **{"name": name, "path": f"./{name}", "targetNamespace": None, **options})

    source.commit(
        {
            "app/child.yaml": nested("child"),
            "child/grandchild.yaml": nested("grandchild"),
            "grandchild/a.yaml": config_map("a", namespace=other),
        }
    )
    app = flux.kustomization(source, path="./app", annotations=LIMITED)
    Kustomization(api, "grandchild").wait_reason("ReconciliationFailed", f"ConfigMap/{other}/a is refused")

    attempts = [
        nested("off", annotations={KEY: "false"}),
        nested("away", targetNamespace=other),
        nested("app", annotations={KEY: "false"}),
    ]
    source.update({"app/attempts.yaml": attempts})
    message = app.wait_reason("ReconciliationFailed", "off is refused: it turns the limit off")["message"]
    assert "away is refused: its targetNamespace" in message and "app is refused" in message
    assert present(api, other) == ""


def test_turning_it_on_reaches_children_that_exist_whatever_shields_them(flux, api):
    source = flux.source()
    ignored = flux.manifest(source, name="ignored", suspend=True)
    once = flux.manifest(source, name="once", suspend=True, annotations={f"{FLUX}/ssa": "IfNotPresent"})
    source.commit({"children.yaml": [ignored, once]})
    ignore = [{"paths": ["/metadata/annotations"], "target": {"name": "ignored"}}]
    app = flux.kustomization(source, ignore=ignore, annotations={"kustos/drift": "report"})
    app.wait_ready()
    app.annotate(LIMITED)
    app.wait_reason("ReconciliationFailed", "once is refused: it exists without the limit")
    Kustomization(api, "once").annotate(LIMITED)
    app.reconcile()
    assert (app.condition()["status"], limit_of(Kustomization(api, "ignored"))) == ("True", "true")


def test_nothing_outside_is_pruned_and_that_does_not_hold_up_a_deletion(flux, api):
    other = flux.new_namespace("other")
    files = {"a.yaml": config_map("a", namespace=flux.namespace), "b.yaml": config_map("b", namespace=other)}
    app = flux.deploy(files, targetNamespace=None)
    app.annotate(LIMITED)
    app.wait_reason("ReconciliationFailed", "b is refused")
    app.source.update({"b.yaml": None})
    app.wait_event(f"ConfigMap/{other}/b is not pruned yet: it is outside", reason="PruneDeferred")
    app.delete()
    eventually(lambda: (present(api), present(api, other)) == ("", "b"))
