"""`dependsOn` and `readyExpr`."""

import pytest

from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment

parity = pytest.mark.parity
WAITING = "DependencyNotReady"


def on(*names, **fields):
    return [{"name": name, **fields} for name in names]


def create(flux, name, **spec):
    """A Kustomization of one ConfigMap of its own name, from a source of its own."""
    return flux.kustomization(flux.source({"a.yaml": config_map(name)}, name=name), name=name, **spec)


@parity
def test_a_chain_runs_in_order_whatever_the_order_of_creation(flux, api):
    last = create(flux, "last", dependsOn=on("first", "middle"))
    last.wait_reason(WAITING, f"dependency '{flux.namespace}/first' not found")
    middle = create(flux, "middle", dependsOn=on("first"))
    flux.kustomization(flux.source({"web.yaml": deployment("web")}), name="first", wait=True)
    middle.wait_reason(WAITING, f"dependency '{flux.namespace}/first' is not ready")
    assert middle.condition()["status"] == "False"
    assert not api.names("ConfigMap") & {"middle", "last"}

    api.roll_out("web")
    last.wait_ready()
    versions = [int(api.get("ConfigMap", name)["metadata"]["resourceVersion"]) for name in ("middle", "last")]
    assert versions == sorted(versions)


@parity
def test_a_dependency_on_the_same_source_must_reach_the_revision_first(flux, api):
    """A suspended dependency stays Ready, at its old revision."""
    source = flux.source({"base/a.yaml": config_map("base"), "app/a.yaml": config_map("app", {"key": "old"})})
    base = flux.kustomization(source, name="base", path="base")
    app = flux.kustomization(source, path="app", dependsOn=on("base"))
    app.wait_ready()
    base.patch(suspend=True)
    base.wait_ready()

    source.update({"app/a.yaml": config_map("app", {"key": "new"})})
    app.wait_reason(WAITING, "revision is not up to date")
    assert api.get("ConfigMap", "app")["data"] == {"key": "old"}
    create(flux, "other-source", dependsOn=on("base")).wait_ready()

    base.patch(suspend=False)
    app.wait_ready()


@parity
def test_a_dependency_that_fails_holds_back_the_next_revision(flux, api):
    base = create(flux, "base")
    app = create(flux, "app", dependsOn=on("base"))
    app.wait_ready()
    base.source.update({"bad.yaml": "a: ["})
    base.wait_reason("BuildFailed")
    app.source.commit({"b.yaml": config_map("b")})
    app.wait_reason(WAITING, "base")
    assert app.inventory_names == {"ConfigMap/app"}
    base.source.update({"bad.yaml": None})
    app.wait_ready()


@parity
def test_a_dependency_in_another_namespace(flux):
    other = flux.new_namespace("other")
    create(flux, "base").wait_ready()
    app = create(flux, "app", dependsOn=on("base", namespace=other))
    app.wait_reason(WAITING, f"{other}/base")
    flux.kustomization(app.source, name="base", namespace=other)
    app.wait_ready()


@parity
def test_a_ready_expression_replaces_the_built_in_check(flux, api):
    base = create(flux, "base", path="absent")
    base.wait_reason("ArtifactFailed")
    expr = "dep.metadata.labels.version == self.metadata.labels.version && dep.status.conditions.size() > 0"
    app = create(flux, "app", labels={"version": "2"}, dependsOn=on("base", readyExpr=expr))
    app.wait_reason(WAITING, "labels")
    api.patch(KIND, "base", {"metadata": {"labels": {"version": "1"}}})
    app.wait_reason(WAITING, "not ready according to readyExpr")
    api.patch(KIND, "base", {"metadata": {"labels": {"version": "2"}}})
    app.wait_ready()


@parity
def test_a_ready_expression_sees_the_objects_as_the_api_spells_them(flux):
    create(flux, "base", namePrefix="x-")
    expr = (
        "dep.spec.namePrefix == 'x-' && !has(self.spec.namePrefix)"
        " && dep.spec.sourceRef.name == 'base' && dep.metadata.generation == dep.status.observedGeneration"
        " && has(dep.status.lastAppliedRevision) && dep.status.inventory.entries[0].id.endsWith('ConfigMap')"
        " && dep.status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration == 1)"
        " && timestamp(dep.metadata.creationTimestamp) <= timestamp(self.metadata.creationTimestamp)"
    )
    create(flux, "app", dependsOn=on("base", readyExpr=expr)).wait_ready()


@parity
@pytest.mark.parametrize("expr", ["dep.", "dep.spec.prune"])
def test_an_invalid_ready_expression_stalls(flux, api, expr):
    create(flux, "base").wait_ready()
    app = create(flux, "app", dependsOn=on("base", readyExpr=expr))
    app.wait_reason("InvalidCELExpression", condition="Stalled")
    assert api.find("ConfigMap", "app") is None
    app.patch(dependsOn=on("base"))
    app.wait_ready()


@parity
def test_an_additive_ready_expression_needs_the_built_in_check_too(flux):
    flux.start_controller("--feature-gates=AdditiveCELDependencyCheck=true")
    base = create(flux, "base", path="absent")
    app = create(flux, "app", dependsOn=on("base", readyExpr="true"))
    app.wait_reason(WAITING, "is not ready")
    base.patch(path="./")
    app.wait_ready()


def test_waits_hold_no_worker_and_end_without_polling(flux, api):
    flux.start_controller("--concurrent=1", "--requeue-dependency=1h")
    source = flux.source({f"{name}/a.yaml": deployment(name) for name in ("one", "two")})
    for name in ("one", "two"):
        flux.kustomization(source, name=name, path=name, wait=True).wait_reason("Progressing", condition="Healthy")
    app = create(flux, "app", dependsOn=on("one", "two"))
    app.wait_reason(WAITING)
    create(flux, "free").wait_ready()
    api.roll_out("one")
    api.roll_out("two")
    app.wait_ready()


def test_a_cycle_is_reported_with_its_members(flux, api):
    ring = [
        create(flux, name, dependsOn=on(next_))
        for name, next_ in (("red", "green"), ("green", "blue"), ("blue", "red"))
    ]
    outsider = create(flux, "outsider", dependsOn=on("red"))
    for ks in ring:
        message = ks.wait_reason(WAITING, "dependency cycle")["message"]
        assert [name for name in ("red", "green", "blue", "outsider") if f"/{name}" in message] == [
            "red",
            "green",
            "blue",
        ]
    create(flux, "selfish", dependsOn=on("selfish")).wait_reason(WAITING, "dependency cycle")
    outsider.wait_reason(WAITING)
    assert not api.names("ConfigMap") & {"red", "green", "blue", "outsider"}

    ring[2].patch(dependsOn=None)
    for ks in (*ring, outsider):
        ks.wait_ready()
