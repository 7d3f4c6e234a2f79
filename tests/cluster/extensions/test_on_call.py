"""The guards must not stand in the way of a fix."""

from tests.cluster.extensions.helpers import maps, present, shut, value_of
from tests.support.manifests import config_map, deployment, secret

WINDOWS = "kustos/windows"


def test_a_shut_window_holds_only_what_changes_and_lets_one_revision_through(flux, api, kustos):
    source = flux.source({"infra/a.yaml": config_map("a"), "shop/b.yaml": config_map("b")})
    infra = flux.kustomization(source, name="infra", path="infra")
    shop = flux.kustomization(source, name="shop", path="shop", dependsOn=[{"name": "infra"}])
    shop.wait_ready()
    infra.annotate({WINDOWS: shut()})
    source.update({"shop/b.yaml": config_map("b", {"key": "fixed"})})
    shop.wait_ready()

    source.update({"infra/a.yaml": config_map("a", {"key": "urgent"})})
    assert "--ignore-window" in kustos.error("reconcile", "infra")
    kustos("reconcile", "infra", "--ignore-window")
    assert "kustos/ignore-window" not in infra.get()["metadata"]["annotations"]
    source.update({"infra/a.yaml": config_map("a", {"key": "later"})})
    infra.wait_reason("OutsideWindow", source.revision)
    assert value_of(api, "a") == "urgent"


def test_a_commit_mends_the_annotation_of_a_root_that_applies_itself(flux, api):
    source = flux.source()

    def commit(annotations, names):
        source.commit({"self.yaml": flux.manifest(source, annotations=annotations), **maps(names)})

    commit({}, "a")
    root = flux.kustomization(source)
    root.wait_ready()
    commit({"kustos/prune-limit": "0 %"}, "a")
    root.wait_reason("InvalidAnnotation", "0 %")
    commit({"kustos/prune-limt": "0"}, "b")
    root.reconcile()
    assert (present(api), "0 %" in root.condition()["message"]) == ("a", True)
    commit({"kustos/prune-limit": "0"}, "b")
    root.wait_reason("PruneFailed", "the prune limit is 0")
    assert present(api) == "ab"


def test_a_reported_drift_does_not_swallow_a_return_to_the_last_good_revision(flux, api):
    app = flux.deploy(maps("a", "good"), annotations={"kustos/drift": "report"}, wait=True)
    good = app.source.revision
    app.source.commit({**maps("a", "bad"), "web.yaml": deployment("web")})
    app.wait_reason("Progressing", "health checks", condition="Reconciling")
    app.source.commit(maps("a", "good"), revision=good)
    app.wait_ready()
    assert (value_of(api, "a"), api.find("Deployment", "web")) == ("good", None)


def test_a_protected_kind_waits_and_can_be_kept_while_a_generated_object_rotates_freely(flux, api, kustos):
    def release(value, *resources):
        generator = {"resources": list(resources), "configMapGenerator": [{"name": "c", "literals": [f"key={value}"]}]}
        return {"kustomization.yaml": generator, "s.yaml": secret("s", {"key": "value"}), **maps("a")}

    guards = {"kustos/protect": "Secret", "kustos/prune-limit": "25%"}
    app = flux.deploy(release(1, "s.yaml", "a.yaml"), annotations=guards)
    app.source.commit(release(2, "s.yaml", "a.yaml"))
    app.wait_ready()
    app.annotate({"kustos/prune-limit": None})
    app.source.commit(release(2))
    app.wait_reason("PruneFailed", "kustos/protect covers Secret")
    assert present(api) == ""
    kustos("approve", "app", "--keep")
    assert (len(app.inventory), api.names("Secret")) == (1, {"s"})
    assert api.get("Secret", "s")["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
    app.source.commit(release(2, "s.yaml"))
    app.wait_ready()
    assert "kustomize.toolkit.fluxcd.io/prune" not in api.get("Secret", "s")["metadata"]["labels"]
    app.annotate({"kustos/protect": "Secrets"})
    app.wait_reason("InvalidAnnotation", "kustos/protect names Secrets")
